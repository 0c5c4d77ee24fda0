"""New looks for a portrait: other skin, the iris moved or repainted, and the lids lowered."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.simulator import paint
from edge.simulator.paint import Ellipse, bell, blend, ramp
from edge.tracking.face.sample import BY_EYE, eye_centres
from training.face.portraits import Lids, Portrait
from training.face.strips import COLUMNS, HEIGHT, IRIS_PX, ROWS, WIDTH, Strip

PUPIL_PX = 0.5 * IRIS_PX  # its radius, indoors


class Glance(NamedTuple):
    """What both eyes do. Lengths are in iris radii."""

    right: float
    down: float
    closing: float  # 0 as photographed, 1 shut
    squint: float  # the share of the opening that the lower lid rises by
    seed: int  # of the painted eyeball


def borrow_skin(strip: Strip, own: Portrait, other: Portrait, light: np.ndarray) -> None:
    """Stretches the other person's `light` to meet these lids, so that few faces make many."""
    corners = (np.r_[0, each.points_px[2:, 0], WIDTH - 1] for each in (own, other))
    source_x = np.interp(COLUMNS, *corners).astype(np.float32)
    (upper, lower), (top, bottom) = own.lids_at(COLUMNS), other.lids_at(source_x)
    from_lids = np.maximum(upper - ROWS, ROWS - lower)
    below = ramp(ROWS - (upper + lower) / 2, 4)
    stretch = (top - upper) * (1 - below) + (bottom - lower) * below
    source = np.tile(source_x, (HEIGHT, 1)), ROWS + stretch * bell(from_lids, 14)
    skin = cv2.remap(light, *source, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
    beside = np.all([np.abs(lids.across) == 1 for lids in own.lids], axis=0)
    opacity = np.maximum(ramp(from_lids - 1, 2), beside)
    blend(strip.light, skin * (strip.light.mean() / (skin.mean() + 1e-3)), opacity)


def change_eye(strip: Strip, eye: int, lids: Lids, glance: Glance, repaint: bool) -> None:
    """Without `repaint`, the photographed iris slides sideways."""
    pupil, left, right = strip.points_px[BY_EYE[eye]]
    columns = slice(max(int(left[0]), 0), max(int(right[0]), int(left[0]), 0) + 2)
    rows = slice(HEIGHT // 2 - 36, HEIGHT // 2 + 24)
    across, upper, lower = (part[columns] for part in lids)
    y, x = (
        np.ascontiguousarray(each) for each in np.broadcast_arrays(ROWS[rows], COLUMNS[columns])
    )
    raised = lower - glance.squint * (lower - upper)
    lowered = upper + glance.closing * (raised - upper)
    rng = np.random.default_rng(glance.seed)

    if repaint:
        moved = pupil + IRIS_PX * np.array([glance.right, glance.down])
        whites = strip.light[rows, columns][(y > upper) & (y < lower)]
        white = float(np.percentile(whites, 88)) if whites.size else 0.7
        eyeball = white * _eyeball(x.shape, moved - (x[0, 0], y[0, 0]), glance, rng)
        eyeball *= 1 - rng.uniform(0.1, 0.7) * across**2
    else:
        moved = pupil + np.array([IRIS_PX * glance.right, 0])
        edges = np.array([-1.1, 1.1]) * IRIS_PX
        knots = np.maximum.accumulate([left[0], *(moved[0] + edges), right[0]])
        source = np.interp(x, knots, [left[0], *(pupil[0] + edges), right[0]]).astype(np.float32)
        # Rows follow the lids' arch, or the iris would drag skin along with it.
        top, bottom = (np.interp(source[0], COLUMNS, lid).astype(np.float32) for lid in lids[1:])
        near_iris = bell(x - float(moved[0]), 1.3 * IRIS_PX)
        source_y = np.clip(y, top + 0.5, np.maximum(bottom - 1, top + 0.5))
        source_y += (y - source_y) * near_iris * (y > top)
        eyeball = cv2.remap(strip.light, source, source_y, cv2.INTER_CUBIC)
        if rng.random() < 0.8:
            _relight(eyeball, moved - (x[0, 0], y[0, 0]), glance, rng)
    eyeball *= 1 - rng.uniform(0, 0.75) * bell(y - lowered, rng.uniform(1.5, 7))

    source_y = y - _dragged(lowered - y, lowered - upper) + _dragged(y - raised, lower - raised)
    skin = cv2.remap(strip.light, x, source_y, cv2.INTER_CUBIC)
    blend(skin, eyeball, np.clip(np.minimum(y - lowered, raised - y) + 0.3, 0, 1))
    lashes = bell(y - lowered - rng.uniform(0, 1.5), rng.uniform(1, 2.8)) * (1 - across**4)
    lashes *= 1 + 0.2 * rng.standard_normal(len(across), np.float32)
    darkness = rng.uniform(0.2, 0.8) * max(glance.closing, rng.random() ** 2)
    skin *= 1 - np.clip(lashes * darkness, 0, 0.95)
    strip.light[rows, columns] = skin
    label_pupil(strip, eye, moved, *(np.interp(moved[0], x[0], lid) for lid in (lowered, raised)))


def _dragged(from_margin: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """How far skin moves with a lid: its margin as one, while the skin behind it unfolds."""
    unfolded = np.clip((from_margin - 2) / (7 + np.abs(moved)), 0, 1)
    return moved * (1 - unfolded) * (from_margin > -1)


def label_pupil(strip: Strip, eye: int, pupil_px: np.ndarray, upper: float, lower: float) -> None:
    """Marks the middle of what shows of it, between the lids' rows `upper` and `lower`."""
    top, bottom = np.clip(pupil_px[1] + np.array([-PUPIL_PX, PUPIL_PX]), upper, lower)
    opening = (lower - upper) / IRIS_PX
    # Shut lids hide where the eye looks, so the mark goes to their middle.
    x = np.interp(opening, (0.1, 0.3), (eye_centres(strip.points_px)[eye, 0], pupil_px[0]))
    strip.points_px[eye] = x, (top + bottom) / 2
    strip.closed[eye] = np.interp(opening, (0.25, 0.55), (1, 0))
    strip.covered[eye] = np.interp((pupil_px[1] - upper) / IRIS_PX, (0.1, 0.4), (1, 0))


def _eyeball(
    shape: tuple[int, ...], pupil_px: np.ndarray, glance: Glance, rng: np.random.Generator
) -> np.ndarray:
    eyeball = np.full(shape, rng.uniform(0.65, 1.4), np.float32)
    across = 2 * IRIS_PX * rng.uniform(0.86, 1.1)
    iris = Ellipse(pupil_px[0], pupil_px[1], across, across * (1 - 0.13 * glance.right**2), 90)
    radius = np.hypot(*paint.unit_disc(iris, (slice(0, shape[0]), slice(0, shape[1]))))
    tone = rng.uniform(0.25, 0.85) ** 2 * (1 + 0.12 * paint.smooth_noise(rng, shape, 2.5))
    tone *= 1 - rng.uniform(0, 0.5) * bell(radius - 0.9, 0.2)
    tone *= 1 - rng.uniform(0.4, 0.9) * ramp(rng.uniform(0.25, 0.55) - radius, 0.15)
    blend(eyeball, tone, ramp(1 - radius, rng.uniform(0.12, 0.3)))
    _add_glints(eyeball, pupil_px, glance, rng)
    return eyeball


def _relight(
    eyeball: np.ndarray, pupil_px: np.ndarray, glance: Glance, rng: np.random.Generator
) -> None:
    """The studio's flash marks every pupil alike and whitens every eye; a room does neither."""
    height, width = eyeball.shape
    from_pupil = np.hypot(COLUMNS[:width] - float(pupil_px[0]), ROWS[:height] - float(pupil_px[1]))
    matt = cv2.morphologyEx(eyeball, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    blend(eyeball, matt, ramp(0.75 * IRIS_PX - from_pupil, 2))
    eyeball *= rng.uniform(0.6, 1.3)
    _add_glints(eyeball, pupil_px, glance, rng)


def _add_glints(
    eyeball: np.ndarray, pupil_px: np.ndarray, glance: Glance, rng: np.random.Generator
) -> None:
    """Lamps hang overhead, and windows and screens leave wide marks."""
    for _ in range(rng.choice(3, p=(0.35, 0.4, 0.25))):
        x, y = pupil_px + IRIS_PX * (rng.normal(0, (0.4, 0.3)) - (0.4 * glance.right, 0.22))
        size = rng.uniform(1.1, 2.9) ** 2
        glint = Ellipse(x, y, size, min(size, rng.uniform(1, 3.5)), rng.normal(0, 25))
        paint.spot(eyeball, glint, 1.4, 1.5, rng.uniform(0.2, 1))
