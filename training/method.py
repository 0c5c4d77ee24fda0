"""What the training loop needs of a method."""

import importlib
import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from edge.models.manifest import EYE_MODELS
from training.catalogue import METHODS
from training.drawing import Draw, Examples


class Network(NamedTuple):
    module: nn.Module  # from (n, channels, height, width) pixels, 0 to 255, to (n, values)
    input_shape: tuple[int, int, int]


class Method(nn.Module, ABC):
    BATCH: ClassVar[dict[str, int]]  # by device type
    REAL_SHARE: ClassVar[float] = 0.25  # of each batch, when there are labelled folders
    # Whether a step has fixed shapes and never waits for the GPU, so that it can be replayed.
    REPLAYABLE: ClassVar[bool] = False
    FOR_INT8: ClassVar[bool] = False  # whether training ends with `quantizing`
    SHIPPED: ClassVar[Path] = EYE_MODELS  # what fine-tuning starts from

    # Renders one image and its label. It runs in other processes, which should not need torch.
    draw: Draw

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @abstractmethod
    def examples(self, dataset: Path, leave_out: frozenset[str]) -> Examples:
        """A labelled folder in the form that `draw` gives, less the subjects left out."""

    @abstractmethod
    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The terms to minimise, for a batch that has not been augmented yet."""

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]: ...

    @abstractmethod
    def networks(self) -> dict[str, Network]:
        """By role, ready to export."""

    def pace(self, progress: float) -> float:
        """The factor on the learning rates, from start (0) to end (1). May also freeze layers."""
        return min(1.0, 0.02 + progress / 0.02) * (1 + math.cos(math.pi * progress)) / 2

    def network_inputs(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """What `losses` feeds each role, for a method that is trained for INT8."""
        raise NotImplementedError

    def start_from(self, models: Path) -> None:
        raise ValueError(f"{self.name} models cannot be fine-tuned; train them from the start")


def make_method(name: str, **options: object) -> Method:
    module, _, method = METHODS[name].rpartition(".")
    return getattr(importlib.import_module(module), method)(name, **options)
