"""The views and losses that teach a search for the pupil, and its measurement in a close-up."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from edge.tracking.eye.layout import CELL_PX, PUPIL_OFFSET, PUPIL_PX, PUPIL_SIZE, SCORE
from training import eyes
from training.augment import Dice, View, expose, product, random_turn, scaling
from training.default.networks import CLOSE_UP_PX, OVERVIEW_PX
from training.losses import binary_loss, masked_mean


def random_overview(labels: Tensor) -> View:
    dice = Dice(labels)
    zoom = dice.between(-0.3, 0.12).exp() * (eyes.CANVAS_PX / OVERVIEW_PX)
    zoom = zoom * dice.between(0.55, 1).where(dice.chance(0.1), 1)
    # Frames reach the classifier squeezed; a real image is already as its camera gives it.
    log_squeeze = 0.07 + dice.normal(0.14 + 0.12 * dice.chance(0.2))
    squeeze = (log_squeeze * (labels[:, eyes.ASPECT] == 1)).exp()
    matrix = product(random_turn(dice, 8, 0.1), scaling(zoom * squeeze, zoom / squeeze))
    centre = torch.stack([dice.normal(12), dice.normal(12)], 1)
    return View(matrix, centre + 0.3 * labels[:, eyes.CENTRE].nan_to_num())


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """(2, cells²): x and y in cells from the middle of the map."""
    steps = torch.arange(cells, device=device) - (cells - 1) / 2
    return torch.stack([steps.repeat(cells), steps[:, None].expand(cells, cells).flatten()])


def classifier_losses(
    logit: Tensor, maps: Tensor, view: View, labels: Tensor, target: Tensor
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """`target` is the place on the canvas to point at, or NaN.

    Also gives each cell's share in pointing there, and which images have it in view.
    """
    closed, centre = labels[:, eyes.CLOSED], view.point_seen(target)
    outside = centre.abs().amax(1) > OVERVIEW_PX / 2
    located = centre[:, 0].isfinite() & ~outside
    search, reach = search_loss(maps, view, labels, centre, located)
    state = 2 * binary_loss(logit, closed.where(~outside | (closed == 1), torch.nan))
    return {"state": state, "search": search}, reach, located


def search_loss(
    maps: Tensor, view: View, labels: Tensor, centre_px: Tensor, located: Tensor
) -> tuple[Tensor, Tensor]:
    """Also gives each cell's share in pointing at the centre."""
    shape = view.shape_seen(labels[:, eyes.SHAPE].view(-1, 2, 2))
    extent = shape.diagonal(dim1=1, dim2=2).sqrt() / CELL_PX
    cells = cell_centres(math.isqrt(maps.shape[2]), maps.device)
    offsets = centre_px.nan_to_num()[..., None] / CELL_PX - cells
    distances = offsets.square().sum(1)
    distances = (distances - distances.amin(1, keepdim=True)).clamp_max(20)  # no subnormals
    nearness = (distances / -0.5).softmax(1)
    heat = functional.kl_div(maps[:, SCORE].log_softmax(1), nearness, reduction="none").sum(1)
    # Cells a little further out learn offsets too: on a large pupil, any of them may score best.
    reach = (distances / -1.2).softmax(1)
    offset = ((maps[:, PUPIL_OFFSET] - offsets).abs().sum(1) * reach).sum(1)
    size = (maps[:, PUPIL_SIZE] - extent.log().nan_to_num()[..., None]).abs().sum(1)
    shows = labels[:, eyes.CLOSED] < 0.7
    loss = masked_mean((heat + offset) * (0.25 + 0.75 * shows), located)
    sized = located & shows & extent[:, 0].isfinite()
    return loss + masked_mean((size * reach).sum(1), sized), reach


def regressor_losses(
    regressor: Callable[[Tensor], Tensor], images: Tensor, maps: Tensor, view: View, labels: Tensor
) -> dict[str, Tensor]:
    """On a close-up near each label, and on one at what the classifier's `maps` propose."""
    centre, cell = proposed_cell(maps, view, 1.3)
    extent = cell[:, PUPIL_SIZE].clamp(-2, 2.5).exp() * CELL_PX * view.matrix.norm(dim=1)
    proposal = centre, extent.amax(1).clamp(4, eyes.CANVAS_PX)
    views = [_close_up_near_label(labels, *proposal), _close_up_at_proposal(labels, *proposal)]
    close_ups = torch.cat([each.sample(images, CLOSE_UP_PX, CLOSE_UP_PX) for each in views])
    both = View(*map(torch.cat, zip(*views, strict=True)))
    values = regressor(expose(close_ups))
    losses = _close_up_losses(values, both, labels.repeat(2, 1))
    return losses | {"steadiness": _disagreement(values, both, labels)}


def true_proportions(labels: Tensor) -> Tensor:
    """From square pixels to the canvas, on which real images lie stretched."""
    root = labels[:, eyes.ASPECT].sqrt()
    return scaling(1 / root, root)


def _major(shape: Tensor) -> Tensor:
    xx, xy, _, yy = shape.flatten(1).unbind(1)
    return ((xx + yy) / 2 + torch.hypot((xx - yy) / 2, xy)).sqrt()


def ellipse_values(shape: Tensor) -> tuple[Tensor, Tensor]:
    """The major axis, and the stretch and shear: a vector as long as the log of the axes' ratio."""
    xx, xy, _, yy = shape.flatten(1).unbind(1)
    major = _major(shape)
    flatness = (major.square() / (xx * yy - xy * xy).sqrt()).log()
    direction = functional.normalize(torch.stack([xx - yy, 2 * xy], 1), eps=1e-6)
    return major, flatness[:, None] * direction


def proposed_cell(maps: Tensor, view: View, daring: Tensor | float) -> tuple[Tensor, Tensor]:
    """A centre on the canvas, and its cell's values. `daring` lets runners-up through."""
    noise = -torch.rand_like(maps[:, SCORE]).clamp_min(1e-9).log().neg().clamp_min(1e-9).log()
    best = (maps[:, SCORE] + daring * noise).argmax(1)
    cell = maps.gather(2, best[:, None, None].expand(-1, maps.shape[1], 1))[..., 0]
    centres = cell_centres(math.isqrt(maps.shape[2]), maps.device)
    centre = (centres.T[best] + cell[:, PUPIL_OFFSET].clamp(-3, 3)) * CELL_PX
    return view.point_on_canvas(centre), cell


def _close_up(labels: Tensor, centre: Tensor, major: Tensor, miss_px: Tensor) -> View:
    dice = Dice(labels)
    step, stretch = major / PUPIL_PX, dice.normal(0.07).exp()
    turn = product(random_turn(dice, 15, 0.15), scaling(step * stretch, step / stretch))
    miss = torch.stack([dice.normal(miss_px), dice.normal(miss_px)], 1) * step[:, None]
    return View(product(true_proportions(labels), turn), centre + miss)


def _close_up_near_label(labels: Tensor, proposed_centre: Tensor, proposed_major: Tensor) -> View:
    """As when following: mostly well centred, and sometimes after a saccade or into a blink."""
    dice = Dice(labels)
    centre = labels[:, eyes.CENTRE]
    shape = View(true_proportions(labels), centre).shape_seen(labels[:, eyes.SHAPE].view(-1, 2, 2))
    major = _major(shape)
    major = major.where(major.isfinite(), proposed_major)
    major = major * dice.normal(0.08 + 0.25 * dice.chance(0.2)).exp()
    major = major * dice.between(0.2, 0.6).where(dice.chance(0.05), 1)
    miss_px = 1.3 + 3.0 * dice.chance(0.25) + 16.0 * dice.chance(0.1)
    return _close_up(labels, centre.where(centre.isfinite(), proposed_centre), major, miss_px)


def _close_up_at_proposal(labels: Tensor, centre: Tensor, major: Tensor) -> View:
    return _close_up(labels, centre, major * Dice(labels).normal(0.1).exp(), torch.ones_like(major))


def _close_up_losses(values: Tensor, view: View, labels: Tensor) -> dict[str, Tensor]:
    closed = labels[:, eyes.CLOSED]
    centre = view.point_seen(labels[:, eyes.CENTRE])
    shape = view.shape_seen(labels[:, eyes.SHAPE].view(-1, 2, 2))
    major, stretch = ellipse_values(shape)
    log_size = (major / PUPIL_PX).log()
    outline = torch.cat([log_size[:, None], stretch], 1)

    distance = centre.norm(dim=1)
    reachable = (distance < 0.33 * CLOSE_UP_PX) & (log_size.nan_to_num().abs() < 1)
    # A speck inside the pupil, such as the middle of a ring of glints, is not the pupil.
    elsewhere = (distance > 0.45 * CLOSE_UP_PX) | (log_size > 1.1)
    absent = closed.where(reachable | (closed == 1), torch.nan).where(~elsewhere, 1)
    measurable = reachable & (closed < 0.7)

    error = ((values[:, :2] - centre.nan_to_num()).square().sum(1) + 1e-6).sqrt()
    slack = labels[:, eyes.SLACK] * view.inverse().norm(dim=(1, 2)) * 0.7
    # Clear pupils must be precise and hidden ones only near, so weigh by the expected error.
    weight = (values[:, 5].detach().clamp(-2.5, 1.5).exp() + slack).rsqrt()
    outline_error = (values[:, 2:5] - outline.nan_to_num()).abs().sum(1)
    spread = functional.smooth_l1_loss(values[:, 5], error.detach().log(), reduction="none")
    return {
        "centre": masked_mean((error - slack).relu() * weight, measurable),
        "outline": 3 * masked_mean(outline_error * weight, measurable & major.isfinite()),
        "spread": 0.3 * masked_mean(spread, measurable & (slack == 0)),
        "absent": 1.5 * binary_loss(values[:, 6], absent),
        "covered": 0.3
        * binary_loss(values[:, 7], labels[:, eyes.COVERED].where(measurable, torch.nan)),
    }


def _disagreement(values: Tensor, view: View, labels: Tensor) -> Tensor:
    """Between two close-ups of one pupil. This is jitter, and it needs no labelled centre."""
    first, second = view.point_on_canvas(values[:, :2]).chunk(2)
    step = view.matrix.norm(dim=(1, 2)).view(2, -1).mean(0) * 0.7
    distance = ((first - second).square().sum(1) + 1e-6).sqrt() / step
    clear = (values[:, :2].norm(dim=1) < 5) & (values[:, 5] < -0.3) & (values[:, 6] < -2)
    same_pupil = clear.view(2, -1).all(0) & (distance < 1.5) & (labels[:, eyes.CLOSED] == 0)
    return 4 * (distance * same_pupil).mean()
