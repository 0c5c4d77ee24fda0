"""What the lid network learns from a window on the eye. Lengths are in the window's pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from edge.simulator.lids import LID_POINTS
from edge.tracking.eye import layout
from edge.tracking.eye.layout import CELL_PX, IRIS_PX, WINDOW_PX
from training import eyes
from training.augment import View
from training.default.losses import cell_centres, ellipse_values, search_loss, true_proportions
from training.losses import binary_loss, masked_mean

CELLS = WINDOW_PX // CELL_PX
DEEPEST_OUTSIDE_PX = 6.0  # further from the lids than this, all points are alike


def lid_losses(
    values: Tensor, view: View, frame: Tensor, labels: Tensor, points: Tensor
) -> dict[str, Tensor]:
    """`frame` is what the canvas was cropped to, and `points` where the depths lie: (2, depths)."""
    maps = values[:, layout.LOGITS : -layout.DEPTHS].view(-1, layout.LID_MAPS, CELLS * CELLS)
    depths = values[:, -layout.DEPTHS :] * CELL_PX
    outline = labels[:, eyes.OUTLINE].view(-1, eyes.OUTLINE_POINTS, 2)
    outline = (outline - view.centre[:, None]) @ view.inverse().mT
    true_depths = depth_inside(outline.nan_to_num(), points)
    aperture, iris = _lengths_seen(view, labels)

    outlined, pupil = outline[:, 0, 0].isfinite(), view.point_seen(labels[:, eyes.CENTRE])
    middle = true_depths.where(points.square().sum(0) < 12**2, -torch.inf).amax(1)
    on_eye = (middle > -2).where(outlined, ~(pupil.norm(dim=1) > 18))
    on_eye &= labels[:, eyes.PRESENT] == 1
    off_eye = (middle < -12).where(outlined, pupil.norm(dim=1) > 48)
    off_eye |= labels[:, eyes.PRESENT] == 0
    present = on_eye.float().where(on_eye | off_eye, torch.nan)
    hidden = labels[:, eyes.CLOSED].where(on_eye, 1 - present)
    hidden = hidden.where(~(pupil.abs().amax(1) > 26) | (hidden == 1), torch.nan)
    shut = labels[:, eyes.SHUT].where(on_eye, torch.nan)

    in_frame = _within(frame, (view.matrix @ points + view.centre[..., None]).mT)
    aperture = aperture.where(frame.abs().amin((1, 2)) == eyes.CANVAS_PX / 2, torch.nan)
    fits = on_eye & ~((iris / IRIS_PX).log().abs() > 0.6)
    located = (pupil.abs().amax(1) < 28) & (labels[:, eyes.CLOSED] < 0.7)
    pupil_loss, reach = search_loss(maps, view, labels, pupil, located)
    return {
        "logits": binary_loss(values[:, layout.HIDDEN], hidden)
        + 2 * binary_loss(values[:, layout.SHUT], shut)
        + binary_loss(values[:, layout.PRESENT], present),
        "pupil": pupil_loss,
        "iris": _iris_loss(maps, view, labels, iris, reach, located),
        "corners": masked_mean(_corner_loss(maps, frame, labels, outline), fits & outlined),
        "depth": masked_mean(_depth_loss(depths, true_depths, in_frame), fits & outlined),
        "gap": _gap_loss(depths.where(in_frame, -DEEPEST_OUTSIDE_PX), labels, aperture, fits),
    }


def _within(frame: Tensor, points: Tensor, margin_px: float = 0) -> Tensor:
    """For (n, count, 2) points on the canvas."""
    return torch.minimum(points - frame[:, :1], frame[:, 1:] - points).amin(2) > margin_px


def _lengths_seen(view: View, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The gap and the iris's width, which a view stretches across the eye and along it."""
    corners = labels[:, eyes.OUTLINE].view(-1, eyes.OUTLINE_POINTS, 2)[:, :: LID_POINTS - 1]
    axis = corners[:, 1] - corners[:, 0]
    axis = axis.where(axis.isfinite(), torch.eye(2, device=axis.device)[0]) + view.centre
    unstretched = View(true_proportions(labels), view.centre)
    along = view.point_seen(axis).norm(dim=1) / unstretched.point_seen(axis).norm(dim=1)
    major = ellipse_values(view.shape_seen(labels[:, eyes.IRIS_SHAPE].view(-1, 2, 2)))[0]
    iris = major.where(major.isfinite(), labels[:, eyes.IRIS_WIDTH] * along)
    return labels[:, eyes.APERTURE] * view.zoom().square() / along, iris


@torch.no_grad()
def depth_inside(polygons: Tensor, points: Tensor) -> Tensor:
    """Signed distances from (n, corners, 2) polygons to (2, count) points; inside is positive."""
    sides = polygons.roll(-1, 1) - polygons + 1e-4  # so that each has a direction
    length = sides.norm(dim=2, keepdim=True)
    along = sides / length
    across = torch.stack([-along[..., 1], along[..., 0]], 2)
    middles = polygons + sides / 2
    beyond = (along @ points).sub_((along * middles).sum(2, keepdim=True))
    beyond = beyond.abs_().sub_(length / 2).relu_()
    aside = (across @ points).sub_((across * middles).sum(2, keepdim=True))
    distance = beyond.square_().addcmul_(aside, aside).amin(1).sqrt()
    # The winding number: a side that passes a point's height counts, by which hand it lies on.
    above = (polygons[..., 1:] - points[1]).sign_()
    winding = (above.roll(-1, 1) - above).abs_().mul_(aside.sign_()).sum(1)
    return distance.where(winding.abs() > 2, -distance)


def _depth_loss(depths: Tensor, truth: Tensor, in_frame: Tensor) -> Tensor:
    far = truth < -DEEPEST_OUTSIDE_PX
    errors = depths - truth.clamp_min(-DEEPEST_OUTSIDE_PX)
    errors = errors.relu().where(far, errors.abs())
    weights = in_frame * (1 - 0.8 * far)
    return 1.5 * (errors * weights).sum(1) / weights.sum(1).clamp_min(1)


def _gap_loss(depths: Tensor, labels: Tensor, truth: Tensor, fits: Tensor) -> Tensor:
    found = 2 * depths.amax(1)
    error = (found - truth.nan_to_num()).abs() / (truth.nan_to_num() + 6)
    # A shut eye with no other label still says that the gap is narrow.
    too_wide = (found / IRIS_PX - 0.25).relu() * (labels[:, eyes.SHUT] == 1)
    return 4 * masked_mean(error.where(truth.isfinite(), too_wide), fits)


def _iris_loss(
    maps: Tensor, view: View, labels: Tensor, width: Tensor, reach: Tensor, located: Tensor
) -> Tensor:
    size = (width / CELL_PX).log()
    size_error = (maps[:, layout.IRIS_SIZE] - size.nan_to_num()[:, None]).abs()
    centre = view.point_seen(labels[:, eyes.IRIS_CENTRE]) / CELL_PX
    offsets = centre.nan_to_num()[..., None] - cell_centres(CELLS, maps.device)
    stretch = ellipse_values(view.shape_seen(labels[:, eyes.IRIS_SHAPE].view(-1, 2, 2)))[1]
    error = (maps[:, layout.IRIS_OFFSET] - offsets).abs().sum(1)
    error = error + (maps[:, layout.IRIS_STRETCH] - stretch.nan_to_num()[..., None]).abs().sum(1)
    return 6 * masked_mean((size_error * reach).sum(1), located & size.isfinite()) + masked_mean(
        (error * reach).sum(1), located & centre[:, 0].isfinite()
    )


def _corner_loss(maps: Tensor, frame: Tensor, labels: Tensor, outline: Tensor) -> Tensor:
    """Each cell scores how near a corner is, and points to it. One outside the frame is unseen."""
    ends = slice(None, None, LID_POINTS - 1)
    on_canvas = labels[:, eyes.OUTLINE].view(-1, eyes.OUTLINE_POINTS, 2)[:, ends]
    seen = _within(frame, on_canvas, margin_px=3)
    corners = outline[:, ends].where(seen[..., None], 1e3) / CELL_PX
    offsets = corners[..., None] - cell_centres(CELLS, maps.device)
    distance, nearest = offsets.square().sum(2).min(1)
    offset = offsets[:, 0].where(nearest[:, None] == 0, offsets[:, 1])
    nearness = (-(distance / 1.5).clamp_max(20)).exp() * (distance < 9)
    scores = maps[:, layout.CORNER_SCORE]
    heat = functional.binary_cross_entropy_with_logits(scores, nearness, reduction="none")
    error = ((maps[:, layout.CORNER_OFFSET] - offset).abs().sum(1) * nearness).sum(1)
    return 3 * heat.mean(1) + 0.5 * error / (nearness.sum(1) + 1)
