"""The three networks. `edge.tracking.eye.layout` says what their values mean."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.tracking.eye import layout
from training.default.networks import OVERVIEW_PX, Layer, Normalise


class _Searcher(nn.Module):
    """Maps of fine detail that know the coarse picture, and logits for the whole of it."""

    def __init__(self, side_px: int, finest: int, maps: int, logits: int) -> None:
        super().__init__()
        self._cells = side_px // 16
        self.finest = nn.Sequential(Normalise(), Layer(1, finest, 6, 4), Layer(finest, finest))
        self.fine = nn.Sequential(Layer(finest, 48, stride=2), Layer(48, 48))
        self.coarse = nn.Sequential(Layer(48, 64, stride=2), Layer(64, 64), Layer(64, 64))
        self.context = Layer(64, 48, 1)
        self.merge = Layer(48, 48, 1)
        self.maps = nn.Conv2d(48, maps, 1)
        self.evidence = Layer(64, 64, 1)
        self.state = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, logits))

    def search(self, pixels: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """The logits and maps, and the features of every 4 and every 8 pixels."""
        finest = self.finest(pixels)
        fine = self.fine(finest)
        coarse = self.coarse(fine)
        merged = self.merge(fine + _doubled(self.context(coarse)))
        maps = self.maps(merged)
        strongest = functional.max_pool2d(self.evidence(coarse), self._cells)
        return [self.state(strongest.flatten(1)), maps.flatten(1)], finest, merged


class Classifier(_Searcher):
    def __init__(self) -> None:
        super().__init__(OVERVIEW_PX, 16, layout.CLASSIFIER_MAPS, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat(self.search(pixels)[0], 1)


class Lids(_Searcher):
    def __init__(self) -> None:
        super().__init__(layout.WINDOW_PX, 32, layout.LID_MAPS, layout.LOGITS)
        self.opening = Layer(48, 32)
        self.margins = Layer(32, 16)
        self.depths = nn.Conv2d(16, 4, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        values, finest, merged = self.search(pixels)
        depths = self.depths(self.margins(finest + _doubled(self.opening(merged))))
        return torch.cat([*values, depths.flatten(1)], 1)


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
