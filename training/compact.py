"""How the two shipped methods learn: small networks of `Layer`s, under Adam and Muon."""

from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from training.default.networks import folded
from training.method import Method
from training.muon import Muon
from training.saving import load_models


class CompactMethod(Method):
    """Each child module is a network, named after its role."""

    RATES: ClassVar[tuple[float, float]]  # Adam's, and Muon's
    FINE_TUNING_RATES: ClassVar[tuple[float, float]]
    _fine_tuning = False

    def adam_and_muon(self, hidden: list[Tensor], adam_decay: float) -> list[torch.optim.Optimizer]:
        """Muon takes the `hidden` weights, and Adam all others."""
        others = [each for each in self.parameters() if all(each is not one for one in hidden)]
        rates = self.FINE_TUNING_RATES if self._fine_tuning else self.RATES
        rate, matrix_rate = (torch.tensor(each, device=hidden[0].device) for each in rates)
        adam = torch.optim.AdamW(others, rate, (0.9, 0.98), weight_decay=adam_decay, fused=True)
        adam.param_groups[0]["capturable"] = rate.is_cuda
        return [adam, Muon(hidden, matrix_rate)]

    def pace(self, progress: float) -> float:
        return min(0.05 + progress / 0.02, 1 - progress)

    def start_from(self, models: Path) -> None:
        for role, network in list(self.named_children()):
            setattr(self, role, folded(network))
        load_models(self, models)
        self._fine_tuning = True
