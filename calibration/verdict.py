"""Whether a validation passes. The daemon and `gazed calibrate --validate` judge alike."""

from collections.abc import Mapping

import numpy as np

from calibration.eyeball import residuals_deg
from calibration.fit import TOLERANCE_DEG, validate
from calibration.model import Calibration, Eye, Quality
from calibration.pairs import Pairs
from calibration.refusal import MIN_SEEN_SHARE, Refused, rarely_seen


def judge(
    calibration: Calibration,
    pairs: Mapping[Eye, Pairs],
    tolerance_deg: float = TOLERANCE_DEG,
    swept: bool = False,
) -> tuple[Quality, Refused | None]:
    """The figures, and why they fail if they do. Raises Refused if there is nothing to score.

    Without intrinsics, angles are those of the lens that the calibration assumed.
    """
    _check_sides(calibration, pairs, tolerance_deg)
    quality = validate(calibration, pairs, swept)
    if (error_deg := calibration.degrees_off(quality)) > tolerance_deg:
        about = "" if calibration.lens_known else "about "
        return quality, Refused(
            "inaccurate",
            f"gaze is {about}{error_deg:.1f}° off, and the limit is {tolerance_deg:g}°; recentre, "
            "or calibrate again",
        )
    if (share := 1 - quality.data_loss) >= MIN_SEEN_SHARE:
        return quality, None
    if all(pairs[eye].seen.mean() < MIN_SEEN_SHARE for eye in calibration.eyes if pairs.get(eye)):
        eyes = " or ".join(calibration.eyes)
        return quality, rarely_seen(eyes, f"in {share:.0%} of the samples")
    detail = f"only {share:.0%} of the samples have gaze; recentre, or calibrate again"
    return quality, Refused("inaccurate", detail)


def misses_deg(calibration: Calibration, eye: Eye, rows: Pairs) -> np.ndarray:
    """How far that eye's map puts each of these pupils from its target."""
    rays = calibration.lens.rays(rows.target_px)
    return residuals_deg(calibration.eyes[eye], rows.pupil_px, rays)


def usual_miss_deg(calibration: Calibration, eye: Eye, rows: Pairs) -> float:
    """NaN if no pupil was seen."""
    seen = rows[rows.seen]
    return float(np.median(misses_deg(calibration, eye, seen))) if seen else np.nan


def _check_sides(
    calibration: Calibration, pairs: Mapping[Eye, Pairs], tolerance_deg: float
) -> None:
    """Swapped eyes would otherwise be scored on the few samples that still give gaze."""

    def typical_deg(mapped: Eye, filmed: Eye) -> float:
        known = mapped in calibration.eyes and filmed in pairs
        return usual_miss_deg(calibration, mapped, pairs[filmed]) if known else np.nan

    sides: tuple[tuple[Eye, Eye], ...] = (("left", "right"), ("right", "left"))
    far_deg = 2 * tolerance_deg
    if all(typical_deg(eye, eye) > 2 * far_deg for eye, _ in sides) and any(
        typical_deg(eye, other) < far_deg for eye, other in sides
    ):
        raise Refused("swapped_eyes", "each eye fits the other's map; exchange left and right")
