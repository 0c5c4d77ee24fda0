"""Methods A and B, and the single network. Each network learns from its own states alone."""

from pathlib import Path

import torch
from torch import Tensor, nn

from edge.tracking.eye.chinsatit import CLASSES, STATES
from training import eyes
from training.augment import Dice, View, expose, product, random_turn, scaling
from training.chinsatit.networks import HEIGHT, WIDTH, Classifier, Regressor
from training.losses import masked_mean
from training.method import Method, Network
from training.muon import Muon
from training.pretrained import read_weights

DENSE_RATE = 2e-4  # at full width; narrower layers bear more
KERNEL_RATE, PRETRAINED_KERNEL_RATE = 0.015, 0.002
ALEXNET_LAYERS = (0, 3, 6, 8, 10)  # of its `features`, in torchvision's weights
CANDIDATES = 2  # images in a batch for each one that a network is given


class ChinsatitMethod(Method):
    BATCH = {"cpu": 64, "cuda": 256}  # noqa: RUF012
    REAL_SHARE = 0.5
    REPLAYABLE = True
    draw = staticmethod(eyes.draw_eye)
    examples = staticmethod(eyes.read_eyes)
    members: Tensor  # (classes, states): which states each class holds

    def __init__(self, name: str, narrowing: int = 1) -> None:
        """`narrowing` divides the width of every layer, for comparisons on a CPU."""
        super().__init__(name)
        self._classes, self._narrowing = CLASSES[name], narrowing
        self._kernel_rate = KERNEL_RATE
        roles = [each.regressor for each in self._classes if each.regressor]
        self.roles = nn.ModuleDict({role: Regressor(narrowing) for role in roles})
        if len(self._classes) > 1:
            self.roles["classifier"] = Classifier(len(self._classes), narrowing)
        members = [[state in each.states for state in STATES] for each in self._classes]
        self.register_buffer("members", torch.tensor(members), persistent=False)

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        closed, located = labels[:, eyes.CLOSED], labels[:, eyes.CENTRE][:, 0].isfinite()
        state = (labels[:, eyes.COVERED] > 0.5).long().where(closed <= 0.5, 2)
        in_class = self.members[:, state] & closed.isfinite()

        losses = {}
        for (_, role), belongs in zip(self._classes, in_class, strict=True):
            if role:
                rows = _pick((belongs & located).float())
                view, pixels = _random_views(images[rows], labels[rows])
                truth_px = view.point_seen(labels[rows, eyes.CENTRE].nan_to_num())
                distance_px = ((self.roles[role](pixels) - truth_px).square().sum(1) + 1e-6).sqrt()
                losses[role] = masked_mean(distance_px, (belongs & located)[rows])
        if "classifier" in self.roles:
            # Real and rendered eyes are balanced apart, or their look would give the class away.
            rendered = labels[:, eyes.SLACK] == 0
            kinds = torch.cat([in_class & rendered, in_class & ~rendered])
            balanced = (kinds / kinds.sum(1, keepdim=True).clamp_min(1)).sum(0)
            rows = _pick(balanced)
            chances = self.roles["classifier"](_random_views(images[rows], labels[rows])[1])
            squared = (chances - in_class.T[rows].float()).square().mean(1)
            losses["classifier"] = masked_mean(squared, balanced[rows] > 0)
        return losses

    def optimizers(self) -> list[torch.optim.Optimizer]:
        device = self.members.device
        kernels = [[layer.weight for layer in _convolutions(each)] for each in self.roles.values()]
        dense = [each for each in self.parameters() if each.ndim < 4]
        rate = torch.tensor(DENSE_RATE * self._narrowing**0.75, device=device)
        adam = torch.optim.Adam(dense, rate, (0.9, 0.99), fused=True)
        adam.param_groups[0]["capturable"] = rate.is_cuda
        # Muon pads its layers to one shape, so each depth gets its own.
        depths = zip(*kernels, strict=True)
        rates = (torch.tensor(self._kernel_rate, device=device) for _ in kernels[0])
        return [adam, *map(Muon, map(list, depths), rates)]

    def networks(self) -> dict[str, Network]:
        return {role: Network(module, (1, HEIGHT, WIDTH)) for role, module in self.roles.items()}

    @torch.no_grad()
    def start_from(self, models: Path) -> None:
        """`models` holds AlexNet's ImageNet weights, whose convolutions suit every network."""
        self._kernel_rate = PRETRAINED_KERNEL_RATE
        for network in self.roles.values():
            own = {
                f"features.{number}.{name}": tensor
                for number, layer in zip(ALEXNET_LAYERS, _convolutions(network), strict=True)
                for name, tensor in layer.named_parameters()
            }
            first = "features.0.weight"
            stored = read_weights(
                models, own | {first: own[first].expand(-1, 3, -1, -1)}, "AlexNet"
            )
            stored[first] = stored[first].sum(1, keepdim=True)  # grey is red, green and blue alike
            for name, tensor in own.items():
                tensor.copy_(stored[name])


def _convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]


def _pick(weights: Tensor) -> Tensor:
    """Rows drawn in proportion to their weights, without waiting for a GPU."""
    count, totals = max(1, len(weights) // CANDIDATES), weights.cumsum(0)
    evenly = (torch.arange(count, device=weights.device) + torch.rand_like(totals[:count])) / count
    return torch.searchsorted(totals, evenly * totals[-1], right=True).clamp_max(len(weights) - 1)


def _random_views(images: Tensor, labels: Tensor) -> tuple[View, Tensor]:
    dice = Dice(labels)
    zoom = eyes.CANVAS_PX * dice.between(-0.2, 0.1).exp()
    matrix = product(random_turn(dice, 8, 0), scaling(zoom / WIDTH, zoom / HEIGHT))
    centre = torch.stack([dice.normal(12), dice.normal(12)], 1)
    view = View(matrix, centre + 0.3 * labels[:, eyes.CENTRE].nan_to_num())
    return view, expose(view.sample(images.float(), WIDTH, HEIGHT))
