"""How the shipped methods learn: small networks of `Layer`s, under Adam and Muon."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from training.default.networks import folded
from training.method import Method
from training.muon import Muon
from training.saving import load_models


class CompactMethod(Method):
    """Each child module is a network, named after its role."""

    RATES: ClassVar[tuple[float, float]]  # Adam's, and Muon's
    FINE_TUNING_RATES: ClassVar[tuple[float, float]]
    FOR_INT8 = True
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

    @torch.no_grad()
    def network_inputs(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        fed: defaultdict[str, list[Tensor]] = defaultdict(list)

        def keep(role: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            fed[role].append(inputs[0])

        with ExitStack() as hooks:
            for role, network in self.named_children():
                first = next(each for each in network.modules() if not list(each.children()))
                hooks.enter_context(first.register_forward_pre_hook(partial(keep, role)))
            self.losses(images, labels)
        return {role: torch.cat(parts) for role, parts in fed.items()}

    def start_from(self, models: Path) -> None:
        self.prepare_fine_tuning()
        load_models(self, models)

    def prepare_fine_tuning(self) -> None:
        for role, network in list(self.named_children()):
            setattr(self, role, folded(network))
        self._fine_tuning = True
