"""Keeps fine-tuned eye networks from forgetting the real eyes that a user does not have.

What they learned from those shows in how they answer any image. So on rendered eyes they are held
to their starting answers (Li and Hoiem, 2016), while the user's images may change them freely.
"""

import copy
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.tracking.eye.layout import LOGITS
from training import eyes
from training.drawing import draw_examples
from training.losses import masked_mean
from training.method import Method
from training.quantizing import usual_spread

STRENGTH = 4.0
TYPICAL_IMAGES = 128
# These first values judge the whole input. They count apart, or the maps would drown them.
VERDICTS = {"classifier": 1, "lids": LOGITS, "regressor": None}


class Hold:
    """Of a method that has just been started from its models."""

    def __init__(self, method: Method, device: str) -> None:
        self._method = method
        examples = draw_examples(method.draw, (0,), TYPICAL_IMAGES)
        typical = method.network_inputs(*map(torch.from_numpy, examples))
        self._starts: dict[str, nn.Module] = {}
        self._spreads: dict[str, Tensor] = {}
        for role, network in method.named_children():
            start = copy.deepcopy(network).requires_grad_(False).eval()
            self._spreads[role] = usual_spread(start(typical[role])).to(device)
            self._starts[role] = start.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The method's own, and how far its answers have drifted."""
        rendered, drifts = labels[:, eyes.SLACK] == 0, []

        def compare(role: str, _: nn.Module, inputs: tuple[Tensor, ...], values: Tensor) -> None:
            change = (values.float() - self._starts[role](*inputs).float()) / self._spreads[role]
            none = torch.zeros_like(change)
            errors = functional.smooth_l1_loss(change, none, reduction="none", beta=0.1)
            drift = errors.mean(1) + errors[:, : VERDICTS[role]].mean(1)
            drifts.append(masked_mean(drift, rendered.repeat(len(values) // len(labels))))

        with ExitStack() as hooks:
            for role, network in self._method.named_children():
                hooks.enter_context(network.register_forward_hook(partial(compare, role)))
            losses = self._method.losses(images, labels)
        return losses | {"drift": STRENGTH * torch.stack(drifts).sum()}
