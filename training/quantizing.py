"""Training for INT8: a trained network teaches a twin that rounds as INT8 does.

A plain ReLU's rare peaks are 20 to 40 times its usual value, which leaves the usual values three
or four of INT8's steps. The twin learns a ceiling for each ReLU and how to do without the peaks.
It keeps those ceilings and its rounded weights in FP32 too, so an export only adds fine rounding.
"""

import copy
import math
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from edge.models.graph import INT8_MAX
from training.channels import LAYERS, Channels, channel_groups

LEVELS = 90  # coarser than INT8, which brings the ceilings lower than it alone would
WEIGHT_RATE, CEILING_RATE = 4e-5, 0.02
# After this share of the run the ceilings stand, and the weights settle with no rounding noise.
CEILINGS_SHARE = 0.5
MOST_LOG_SCALE = math.log(3)  # a channel that is quiet in training may not be on another camera


def _rounded(values: Tensor) -> Tensor:
    """The gradient passes straight through."""
    return values + (values.round() - values).detach()


class _Scales(nn.Module):
    """How far each channel's ceiling lies from its ReLU's. It ends up in the weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.zeros(channels))

    def forward(self, values: Tensor, axis: int = 1) -> Tensor:
        """Shaped to go along that `axis` of `values`, in which channels may lie flattened."""
        scales = self.log_scales.clamp(-MOST_LOG_SCALE, MOST_LOG_SCALE).exp()
        scales = scales.repeat_interleave(values.shape[axis] // len(scales))
        return scales.view(-1, *[1] * (values.ndim - axis - 1))


class _RoundedRelu(nn.Module):
    """Learned step size quantization (Esser et al., 2020)."""

    def __init__(self, ceiling: Tensor, scales: _Scales | None) -> None:
        super().__init__()
        self.log_ceiling = nn.Parameter(ceiling.clamp_min(1e-3).log())
        self.scales, self.rounding = scales, True

    def forward(self, features: Tensor) -> Tensor:
        step = self.log_ceiling.exp() / LEVELS * (self.scales(features) if self.scales else 1)
        step = step if self.rounding else step.detach()
        steps = functional.hardtanh(features / step, 0, LEVELS)
        return (_rounded(steps) if self.rounding else steps) * step


class _RoundedWeights(nn.Module):
    def __init__(self, scales: _Scales | None) -> None:
        super().__init__()
        self.scales = scales

    def forward(self, weights: Tensor) -> Tensor:
        with torch.no_grad():
            scales = self.scales(weights) if self.scales else 1
            largest = (weights * scales).abs().amax(tuple(range(1, weights.ndim)), keepdim=True)
            step = largest.clamp_min(1e-6) / INT8_MAX / scales
        return _rounded(weights / step) * step


class Twin:
    """Of a network with its batch normalisation folded away. `pixels` are typical inputs."""

    def __init__(self, network: nn.Module, pixels: Tensor) -> None:
        self._teacher = copy.deepcopy(network).requires_grad_(False).eval()
        self._student = student = copy.deepcopy(network).requires_grad_().eval()
        weights, groups = list(student.parameters()), channel_groups(student)
        feeding = {name for group in groups for name in group.writers}
        self._heads = [name for it in groups for name in it.readers if name not in feeding]
        self._spreads = [usual_spread(values) for values in self._answers(self._teacher, pixels)]
        relus = [name for group in groups for name in group.relus]
        peaks = _tapped(self._teacher, relus, pixels)

        self._scaled: list[tuple[Channels, _Scales]] = []
        self._relus: dict[str, _RoundedRelu] = {}
        for group in groups:
            scales = None
            if group.scalable:
                scales = _Scales(len(network.get_parameter(f"{group.writers[0]}.weight")))
                self._scaled.append((group, scales.to(pixels.device)))
            for name in group.relus:
                self._relus[name] = _RoundedRelu(peaks[name].max(), scales)
                student.set_submodule(name, self._relus[name])
            for name in feeding.intersection(group.readers):  # first and last layers stay float
                if isinstance(layer := student.get_submodule(name), LAYERS):
                    parametrize.register_parametrization(layer, "weight", _RoundedWeights(scales))
        ceilings = list(nn.ModuleList(self._relus.values()).parameters())
        groups_of_weights = [{"params": weights}, {"params": ceilings}]
        self.optimizer = torch.optim.Adam(groups_of_weights, WEIGHT_RATE, (0.9, 0.98))
        self.pace(0)

    def pace(self, done: float) -> None:
        """For the share of the run that is done."""
        weights, ceilings = self.optimizer.param_groups
        weights["lr"] = WEIGHT_RATE * (1 - done)
        ceilings["lr"] = CEILING_RATE * max(0, 1 - done / CEILINGS_SHARE)
        for relu in self._relus.values():
            relu.rounding = done < CEILINGS_SHARE

    def loss(self, pixels: Tensor) -> Tensor:
        found, taught = (self._answers(each, pixels) for each in (self._student, self._teacher))
        terms = [
            functional.smooth_l1_loss(values / spread, truth / spread, beta=0.03)
            for values, truth, spread in zip(found, taught, self._spreads, strict=True)
        ]
        return torch.stack(terms).mean()

    def _answers(self, network: nn.Module, pixels: Tensor) -> list[Tensor]:
        """Each last layer's counts too, or one logit would be lost among a map's many values."""
        return list(_tapped(network, ["", *self._heads], pixels).values())

    @torch.no_grad()
    def finished(self) -> nn.Module:
        """The teacher's plain layers, with what the student has learned."""
        network = copy.deepcopy(self._teacher)
        for name, weights in network.named_parameters():
            owner, _, part = name.rpartition(".")
            weights.copy_(getattr(self._student.get_submodule(owner), part))
        for group, scales in self._scaled:
            for name in group.writers:
                for weights in network.get_submodule(name).parameters():
                    weights.div_(scales(weights, axis=0))
            for weights in (network.get_parameter(f"{name}.weight") for name in group.readers):
                weights.mul_(scales(weights))
        for name, relu in self._relus.items():
            network.set_submodule(name, nn.Hardtanh(0, float(relu.log_ceiling.exp())))
        return network


def _tapped(network: nn.Module, names: list[str], pixels: Tensor) -> dict[str, Tensor]:
    """What the named modules give."""
    modules, results = {network.get_submodule(name): name for name in names}, {}

    def keep(module: nn.Module, _: object, result: Tensor) -> None:
        results[modules[module]] = result

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(keep))
        network(pixels)
    return results


def usual_spread(values: Tensor) -> Tensor:
    """How much each value usually varies from image to image."""
    spread = (values - values.quantile(0.5, 0)).abs().quantile(0.5, 0)
    return spread.clamp_min(0.1 * spread.median() + 1e-6)
