"""Other people's ImageNet weights, as safetensors files: nothing is unpickled."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor


def download_weights(repository: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise OSError(
            f"cannot fetch huggingface.co/{repository}; download its model.safetensors "
            "elsewhere, and name that file with --models"
        ) from error


def read_weights(path: Path, like: dict[str, Tensor], network: str) -> dict[str, Tensor]:
    """The tensors that `like` names, each checked against its shape."""
    problem = f"name a safetensors file of {network}'s ImageNet weights with --models"
    if not path.is_file():
        raise ValueError(f"this method cannot start from {path}; {problem}")
    try:
        stored = load(path.read_bytes())
    except SafetensorError as error:
        raise ValueError(f"{path} cannot be read ({error}); {problem}") from error
    for name, tensor in like.items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise ValueError(f"{path} has no {name} of shape {tuple(tensor.shape)}; {problem}")
    return {name: stored[name] for name in like}
