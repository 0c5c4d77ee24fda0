"""Trains three networks at once, so that the later ones learn on the first one's own mistakes."""

from pathlib import Path

import torch
from torch import Tensor, nn

from edge.models.manifest import read_manifest
from edge.tracking.eye import layout
from edge.tracking.eye.layout import CELL_PX, IRIS_PX, WINDOW_PX
from training import eyes
from training.augment import Dice, View, expose, product, random_turn, scaling
from training.compact import CompactMethod
from training.default import losses as pupil
from training.default.method import DefaultMethod
from training.default.networks import CLOSE_UP_PX, OVERVIEW_PX, Regressor, folded
from training.drawing import Examples
from training.losses import masked_mean
from training.method import Network
from training.whole_eye.losses import lid_losses
from training.whole_eye.networks import Classifier, Lids


class WholeEyeMethod(CompactMethod):
    BATCH = {"cpu": 96, "cuda": 512}  # noqa: RUF012
    RATES, FINE_TUNING_RATES = (3e-3, 0.008), (4e-4, 0.0025)
    REAL_SHARE = 0.34
    draw = staticmethod(eyes.draw_eye_in_a_rig)
    depth_points: Tensor

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.classifier, self.lids, self.regressor = Classifier(), Lids(), Regressor(32, 48)
        points = torch.tensor(layout.DEPTH_POINTS_PX).T.contiguous()
        self.register_buffer("depth_points", points, persistent=False)

    def examples(self, dataset: Path, leave_out: frozenset[str]) -> Examples:
        return eyes.read_eyes_in_rigs(dataset, leave_out, int(torch.randint(2**31, ())))

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        images = images.float()
        view = pupil.random_overview(labels)
        values = _run(self.classifier, expose(view.sample(images, OVERVIEW_PX, OVERVIEW_PX)))
        maps = values[:, 1:].view(len(values), layout.CLASSIFIER_MAPS, -1)
        anchor = _anchor(labels)
        losses, reach, located = pupil.classifier_losses(values[:, 0], maps, view, labels, anchor)
        size = (labels[:, eyes.IRIS_WIDTH] * view.zoom() / CELL_PX).log()
        error = ((maps[:, layout.IRIS_SIZE] - size.nan_to_num()[:, None]).abs() * reach).sum(1)
        losses["scale"] = masked_mean(error, located & size.isfinite())

        window = _window(maps.detach(), view, labels, anchor)
        frame = _frame(window, anchor)
        values = _run(self.lids, expose(window.sample(images, WINDOW_PX, WINDOW_PX, frame)))
        losses |= lid_losses(values, window, frame, labels, self.depth_points)
        return losses | pupil.regressor_losses(
            lambda close_ups: _run(self.regressor, close_ups), images, maps.detach(), view, labels
        )

    def optimizers(self) -> list[torch.optim.Optimizer]:
        hidden: list[Tensor] = [
            it for it in self.parameters() if it.ndim > 1 and len(it) > layout.LID_MAPS
        ]
        return self.adam_and_muon(hidden, adam_decay=0)

    def networks(self) -> dict[str, Network]:
        sides = {"classifier": OVERVIEW_PX, "lids": WINDOW_PX, "regressor": CLOSE_UP_PX}
        return {
            role: Network(folded(getattr(self, role)), (1, side, side))
            for role, side in sides.items()
        }

    def start_from(self, models: Path) -> None:
        """Models that see only the pupil become the core of the wider networks."""
        if read_manifest(models).method != "default":
            super().start_from(models)
            return
        (narrow := DefaultMethod("default")).start_from(models)
        self.prepare_fine_tuning()
        _grow(self.classifier, narrow.classifier)
        _grow(self.lids, narrow.classifier)
        _grow(self.regressor, narrow.regressor)


@torch.no_grad()
def _grow(network: nn.Module, narrow: nn.Module) -> None:
    """It then answers as `narrow` does, until training gives its new channels a say."""
    for weights in network.parameters():
        # Hidden layers without normalisation need more than PyTorch's start, and outputs less.
        weights.mul_(2 if len(weights) > layout.LID_MAPS else 0.1)
    for weights, learned in zip(network.parameters(), narrow.parameters(), strict=False):
        weights[: len(learned)] = 0
        weights[tuple(map(slice, learned.shape))] = learned


def _run(network: nn.Module, pixels: Tensor) -> Tensor:
    quicker = not pixels.is_cuda and torch.cpu._is_avx512_bf16_supported()
    with torch.autocast("cpu", torch.bfloat16, enabled=quicker):
        return network(pixels).float()


def _anchor(labels: Tensor) -> Tensor:
    """Where to look: at the pupil, or at the middle of what shows of shut lids."""
    outline = labels[:, eyes.OUTLINE].view(-1, eyes.OUTLINE_POINTS, 2)
    seen = outline.abs().amax(2, keepdim=True) < eyes.CANVAS_PX / 2
    middle = (outline * seen).sum(1) / seen.sum(1)
    return labels[:, eyes.CENTRE].where(labels[:, eyes.CLOSED, None] < 0.7, middle)


def _window(maps: Tensor, view: View, labels: Tensor, anchor: Tensor) -> View:
    """Mostly as when following an eye, and sometimes wherever the classifier points."""
    dice = Dice(labels)
    astray = dice.chance(0.2) & (anchor[:, 0].isfinite() | (labels[:, eyes.PRESENT] == 0))
    centre, cell = pupil.proposed_cell(maps, view, 2.0 * astray[:, None])
    centre = centre.where(astray[:, None] | anchor.isnan(), anchor)
    proposed = cell[:, layout.IRIS_SIZE].clamp(-0.5, 2.6).exp() * CELL_PX / view.zoom()
    width = labels[:, eyes.IRIS_WIDTH]
    step = proposed.where(astray | width.isnan(), width) / IRIS_PX
    step = step * dice.normal(0.15 + 0.12 * dice.chance(0.25)).exp()
    step = step * dice.between(-0.9, 0.7).exp().where(dice.chance(0.1), 1)
    stretch = dice.normal(0.09).exp()
    turn = product(random_turn(dice, 14, 0.1), scaling(step * stretch, step / stretch))
    miss_px = 2 + 4.0 * dice.chance(0.3)
    miss = torch.stack([dice.normal(miss_px), dice.normal(miss_px)], 1) * step[:, None]
    return View(product(pupil.true_proportions(labels), turn), centre + miss)


def _frame(window: View, anchor: Tensor) -> Tensor:
    """The canvas, or a crop that the eye fills, as it does from close by. See `View.sample`."""
    dice, edge = Dice(anchor, trailing=2), eyes.CANVAS_PX / 2
    irises = 0.6 + 1.0 * torch.rand(len(anchor), 2, 2, device=anchor.device)
    reach = (irises * IRIS_PX / window.zoom()[:, None, None]).where(dice.chance(0.12), torch.inf)
    middle = anchor.where(anchor.isfinite(), window.centre)
    return torch.stack([middle - reach[:, 0], middle + reach[:, 1]], 1).clamp(-edge, edge)
