"""Follows known AprilTags through a video, at a fraction of the cost of searching each frame.

A tag's picture is matched near where it is expected, and then aligned by the inverse
compositional method of Baker and Matthews (2004), doi:10.1023/B:VISI.0000011205.11775.fd.
All of its edges place the corners, so blur and glare, which round them, do not move them.
"""

from collections.abc import Collection
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from calibration.lens import unit
from calibration.surface import CELLS, SQUARE, Tags, is_convex, transformed
from edge.calibrating.markers import MAX_SEARCH_PX, MarkerFinder, tag_cells

BLACK = CELLS - 2  # cells across the black square
FINE, COARSE = 4, 2  # pixels a cell, for aligning and for matching
RIM = 0.5  # cells of the white margin that are looked at
REACH = 10  # cells that a tag may be from where it was expected
SIDE = round((BLACK + 2 * RIM) * FINE)
CODE = (slice(round((RIM + 1) * FINE), -round((RIM + 1) * FINE)),) * 2
MIN_MATCH = 0.4  # of the correlation, before aligning
MAX_MISFIT, MAX_CODE_MISFIT = 0.2, 0.15  # of the variance, after it
_WAYS = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 8])
SMEARS = np.array([(0, 0), *1.5 * _WAYS[::2], *2.5 * _WAYS, *3.5 * _WAYS])  # in cells
MIN_SIDE_PX = 12
STEPS, SETTLED = 8, 0.15  # in fine pixels
_FROM_PATCH = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class _Pattern(NamedTuple):
    coarse: np.ndarray
    pictures: np.ndarray  # one for each smear
    outlines: np.ndarray  # the same as rows, ready to correlate


def search(pixels: np.ndarray, ids: Collection[int] | None = None) -> dict[int, np.ndarray]:
    """Every tag in the frame, or those of `ids`. Of two alike, the smaller is a picture of it."""
    scale = min(MAX_SEARCH_PX / max(pixels.shape), 1)
    small = pixels
    if scale < 1:
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    found: dict[int, np.ndarray] = {}
    for id_, rough in sorted(MarkerFinder().tags(small), key=lambda it: cv2.contourArea(it[1])):
        if ids is None or id_ in ids:
            corners = _aligned(pixels, id_, (rough + 0.5) / scale - 0.5)
            found |= {} if corners is None else {id_: corners}
    return found


def follow(pixels: np.ndarray, expected: Tags) -> dict[int, np.ndarray]:
    """Those of the tags that are at or near their expected corners."""
    found, shift, size = {}, np.zeros(2), pixels.shape[1::-1]
    for id_, corners in expected.items():
        near = corners + shift  # the head has moved them all alike
        if not (_is_plausible(near) and (near > 0).all(1).any() and (near < size).all(1).any()):
            continue
        matched = _matched(pixels, id_, near)
        if matched is not None and (aligned := _aligned(pixels, id_, matched)) is not None:
            found[id_], shift = aligned, (aligned - corners).mean(axis=0)
    return found


def _is_plausible(corners: np.ndarray) -> bool:
    return cv2.contourArea(corners.astype(np.float32)) > MIN_SIDE_PX**2 and is_convex(corners)


def _black_square(scale: int, rim: float) -> np.ndarray:
    return ((rim + BLACK * SQUARE) * scale - 0.5).astype(np.float32)


@cache
def _to_affine() -> np.ndarray:
    return np.linalg.pinv(np.column_stack([_black_square(COARSE, RIM + REACH), np.ones(4)]))


def _patch(pixels: np.ndarray, to_frame: np.ndarray, side: int) -> np.ndarray:
    patch = cv2.warpPerspective(
        pixels, to_frame, (side, side), flags=_FROM_PATCH, borderMode=cv2.BORDER_REPLICATE
    )
    return patch if patch.ndim == 2 else cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY)


def _matched(pixels: np.ndarray, id_: int, corners: np.ndarray) -> np.ndarray | None:
    # A small tag's perspective is too uncertain to carry this far.
    to_frame = np.vstack([(_to_affine() @ corners).T, (0, 0, 1)])
    patch = _patch(pixels, to_frame, round((BLACK + 2 * (RIM + REACH)) * COARSE))
    scores = cv2.matchTemplate(patch, _pattern(id_).coarse, cv2.TM_CCOEFF_NORMED)
    _, best, _, place = cv2.minMaxLoc(scores)
    shift = to_frame[:2, :2] @ np.subtract(place, REACH * COARSE)
    return corners + shift if best > MIN_MATCH else None


def _aligned(pixels: np.ndarray, id_: int, corners: np.ndarray) -> np.ndarray | None:
    """The exact corners, if this is indeed that tag and all of it is in the frame."""
    # A large tag is sampled finer and averaged, or its edges would fall between the samples.
    finer = min(max(round(np.ptp(corners, axis=0).max() / (BLACK * FINE)), 1), 4)
    square = _black_square(FINE * finer, RIM)
    for _ in range(STEPS):
        to_frame = cv2.getPerspectiveTransform(square, corners.astype(np.float32))
        patch: np.ndarray = _patch(pixels, to_frame, SIDE * finer).astype(np.float32)
        if finer > 1:
            patch = cv2.resize(patch, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        values = _softened(patch).ravel()
        solve, looks = _solver(id_, int((_pattern(id_).outlines @ values).argmax()))
        weights = solve @ values
        if (contrast := weights[8]) < 1:
            return None
        shifts = (weights[:8] / contrast).reshape(4, 2)
        corners = transformed(to_frame, square + finer * shifts.clip(-FINE, FINE))
        if abs(shifts).max() < SETTLED:
            break
    misses = (values - looks @ weights[8:]).reshape(SIDE, SIDE)
    # Every tag has the same border, so only the code tells them apart.
    sound = misses.var() < MAX_MISFIT * values.var()
    sound &= misses[CODE].var() < MAX_CODE_MISFIT * values.reshape(SIDE, SIDE)[CODE].var()
    inside = ((corners > 0) & (corners < pixels.shape[1::-1])).all()
    return corners if sound and inside and _is_plausible(corners) else None


def _softened(patch: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(patch, (5, 5), 0.9, borderType=cv2.BORDER_REPLICATE)


def smeared(picture: np.ndarray, step_px: np.ndarray) -> np.ndarray:
    """As if it had moved this far, rightwards and downwards, during the exposure."""
    reach = int(abs(step_px).max() / 2) + 1
    path = np.linspace(-0.5, 0.5, 8 * reach)[:, None, None] * step_px
    across, down = np.maximum(1 - abs(np.arange(-reach, reach + 1)[:, None] - path), 0).T
    return cv2.filter2D(picture, -1, down @ across.T / len(path), borderType=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=128)
def _pattern(id_: int) -> _Pattern:
    def drawn(scale: int) -> np.ndarray:
        cut = round((1 - RIM) * scale)
        return tag_cells(id_).repeat(scale, axis=0).repeat(scale, axis=1)[cut:-cut, cut:-cut]

    sharp = _softened(_softened(drawn(FINE).astype(np.float32) / 255))
    pictures = np.array([smeared(sharp, FINE * smear) for smear in SMEARS])
    outlines = pictures.reshape(len(SMEARS), -1)
    return _Pattern(drawn(COARSE), pictures, unit(outlines - outlines.mean(1, keepdims=True)))


@lru_cache(maxsize=256)
def _solver(id_: int, smear: int) -> tuple[np.ndarray, np.ndarray]:
    """The first takes a patch to its corners' shifts, and then to weights of the second."""
    picture = _pattern(id_).pictures[smear]
    dy, dx = np.gradient(picture)
    (dyy, dxy), dxx = np.gradient(dy), np.gradient(dx, axis=1)
    y, x = np.indices(picture.shape)
    points, square = np.column_stack([x.ravel(), y.ravel()]), _black_square(FINE, RIM)
    shifts = []
    for nudge in np.eye(8, dtype=np.float32).reshape(8, 4, 2):
        moved = transformed(cv2.getPerspectiveTransform(square, square + nudge / 8), points)
        right, down = 8 * (moved - points).T
        shifts.append(-right * dx.ravel() - down * dy.ravel())
    # Contrast, uneven light, more blur in any direction, and white that bleeds into black.
    light = [np.ones_like(picture), x - x.mean(), y - y.mean()]
    looks = [*(it * picture for it in light), *light, dxx, dxy, dyy, np.hypot(dx, dy)]
    rest = np.column_stack([look.ravel() for look in looks])
    # A long smear hides the tag's shape, which is then kept as it was expected.
    ways = np.eye(8) if np.hypot(*SMEARS[smear]) < 2 else np.tile(np.eye(2), (4, 1))
    columns = np.column_stack([np.transpose(shifts) @ ways, rest])
    solve = np.linalg.solve(columns.T @ columns, columns.T)
    solve = np.vstack([ways @ solve[: -len(looks)], solve[-len(looks) :]])
    return solve.astype(np.float32), rest.astype(np.float32)
