"""The state of an unfinished run, as plain arrays."""

import json
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge.files.atomic import replacing

CHECKPOINT = "checkpoint.npz"
FORMAT_VERSION = 1
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0


def method_in(path: Path) -> str | None:
    """None if there is no checkpoint, or a damaged one, which `restore` reports."""
    try:
        with np.load(path) as stored:
            return json.loads(str(stored["header"]))["run"]["method"]
    except (OSError, *_DAMAGE):
        return None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, Any]  # what must be the same for a run to go on from it
    method: torch.nn.Module
    optimizers: list[torch.optim.Optimizer]

    def save(self, progress: Progress) -> None:
        tensors = {f"weights/{name}": value for name, value in self.method.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
        arrays: dict[str, Any] = {name: value.cpu().numpy() for name, value in tensors.items()}
        header = {"format_version": FORMAT_VERSION, "run": self.run, "progress": vars(progress)}
        with replacing(self.path) as scratch:
            np.savez(scratch, header=json.dumps(header), **arrays)

    def restore(self) -> Progress:
        if not self.path.exists():
            return Progress()
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        try:
            with np.load(self.path) as stored:
                header = json.loads(str(stored["header"]))
                for key in set(stored.files) - {"header"}:
                    owner, _, name = key.partition("/")
                    parts[owner][name] = torch.from_numpy(stored[key])
            if (version := header["format_version"]) == FORMAT_VERSION:
                run, progress = header["run"], Progress(**header["progress"])
        except _DAMAGE as error:
            raise ValueError(f"{self.path} is damaged; delete it to start again") from error
        if version != FORMAT_VERSION:
            raise ValueError(f"{self.path} has format version {version}; upgrade gazed to read it")
        if run != self.run:
            raise ValueError(
                f"{self.path} belongs to another run, {json.dumps(run)}; "
                "repeat that run's options, or choose another --out"
            )
        self.method.load_state_dict(parts["weights"])
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            weights = [each for group in optimizer.param_groups for each in group["params"]]
            moments = parts[str(number)]
            if len({key.partition("/")[0] for key in moments}) > len(weights):
                continue  # another optimiser has taken over some weights; momentum soon returns
            for key, value in moments.items():
                index, _, name = key.partition("/")
                if value.ndim:  # fused optimisers assume the weights' own memory layout
                    value = torch.empty_like(weights[int(index)]).copy_(value)
                state[int(index)][name] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})
        return progress
