"""Trained networks to and from a folder of models."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn

from edge.files.atomic import replacing
from edge.models.graph import LAYERS, stored_tensors
from edge.models.manifest import network_path, read_manifest, write_manifest
from export.graphs import ceilings
from training.channels import ACTIVATIONS
from training.method import Method, Network

OPSET = 17  # the newest that every supported TensorRT reads


class _FromBytes(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels.float())


def save_models(
    method: Method,
    out: Path,
    provenance: dict[str, Any],
    networks: dict[str, Network] | None = None,
) -> None:
    """Its own networks, unless their twins are given."""
    networks = networks or method.eval().networks()
    for role, (module, input_shape) in networks.items():
        with replacing(network_path(out, role)) as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the newer exporter cannot write this opset
            torch.onnx.export(
                _FromBytes(module).cpu().eval(),
                (torch.zeros(1, *input_shape, dtype=torch.uint8),),
                str(scratch),
                input_names=["pixels"],
                output_names=["values"],
                dynamic_axes={"pixels": {0: "count"}, "values": {0: "count"}},
                opset_version=OPSET,
                dynamo=False,
            )
    write_manifest(out, method.name, list(networks), "fp32", provenance)


@torch.no_grad()
def load_models(method: Method, models: Path) -> None:
    """Into its child networks, which are folded and declare their layers in running order."""
    manifest = read_manifest(models)
    if (manifest.method, manifest.precision) != (method.name, "fp32"):
        raise ValueError(f"{models} does not hold {method.name} models in fp32")
    for role, network in method.named_children():
        model = onnx.load(network_path(models, role))
        named = stored_tensors(model.graph)
        layers = (node for node in model.graph.node if node.op_type in LAYERS)
        stored = [to_array(named[name]) for layer in layers for name in layer.input[1:]]
        fits = [each.shape for each in stored] == [each.shape for each in network.parameters()]
        relus = [name for name, each in network.named_modules() if isinstance(each, ACTIVATIONS)]
        bounds = ceilings(model).values()
        if not fits or len(bounds) not in (0, len(relus)):
            raise ValueError(f"{models} has other layers than this gazed trains; train anew")
        for weights, values in zip(network.parameters(), stored, strict=True):
            weights.copy_(torch.tensor(values))
        for name, ceiling in zip(relus, bounds, strict=False):
            network.set_submodule(name, nn.Hardtanh(0, ceiling))
