"""Tells a calibration how far away its marker was, and where the eyes are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from calibration.depth import USUAL_EYES_MM, USUAL_IPD_MM
from calibration.eyeball import FARTHEST_MM, NEAREST_MM, Placement
from calibration.lens import Lens, unit
from calibration.model import Calibration, Eye
from calibration.pairs import Pairs
from calibration.stored import Row

USUAL_ERROR_DEG = 1.0


def square_distance_mm(corners_px: np.ndarray, lens: Lens, side_mm: float) -> float:
    """The median over (n, 4, 2) sightings. However a square is tilted, one way it stays whole."""
    a, b, c, d = lens.rays(corners_px.reshape(-1, 2)).reshape(-1, 4, 3).transpose(1, 0, 2)
    sides = np.stack([b - a + c - d, d - a + c - b], axis=1) / 2
    return side_mm / float(np.median(np.linalg.svd(sides, compute_uv=False)[:, 0]))


def placed(
    calibration: Calibration,
    distance_mm: float,
    eyes_mm: Row = USUAL_EYES_MM,
    ipd_mm: float = USUAL_IPD_MM,
) -> Calibration:
    """The same calibration, now able to give rays and depth. Its maps do not change."""
    (x, y, z), quality = eyes_mm, calibration.quality
    error_deg = quality.accuracy_deg if quality else None
    eyes = {}
    for name, eye in calibration.eyes.items():
        placement = Placement(
            origin_mm=(x + ipd_mm / 2 * (1 if name == "right" else -1), y, z),
            distance_mm=min(max(distance_mm, NEAREST_MM), FARTHEST_MM),
            error_deg=USUAL_ERROR_DEG if error_deg is None else error_deg,
        )
        eyes[name] = eye.model_copy(update={"placement": placement})
    return calibration.model_copy(update={"eyes": eyes})


def as_when_calibrated(
    calibration: Calibration, pairs: Mapping[Eye, Pairs], distance_mm: float | None
) -> dict[Eye, Pairs]:
    """Moves targets seen at this distance along each line of sight, to the calibration's."""
    moved, lens = dict(pairs), calibration.lens
    for name, eye in calibration.eyes.items():
        if distance_mm and name in pairs and (placement := eye.placement):
            points_mm = lens.rays(pairs[name].target_px) * distance_mm
            points_mm = seen_at_distance(points_mm, placement.origin_mm, placement.distance_mm)
            target_px = lens.pixels(unit(points_mm))
            moved[name] = replace(pairs[name], target_px=target_px)
    return moved


def seen_at_distance(points_mm: np.ndarray, eye_mm: Any, distance_mm: float) -> np.ndarray:
    """Where the eye's lines of sight through (n, 3) points are this far from the camera."""
    origin_mm = np.array(eye_mm)
    sights = unit(points_mm - origin_mm)
    along = sights @ origin_mm
    reach = np.sqrt(along**2 + distance_mm**2 - origin_mm @ origin_mm) - along
    return origin_mm + reach[:, None] * sights
