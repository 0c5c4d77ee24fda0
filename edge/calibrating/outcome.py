"""What a finished procedure comes to. This is the slow part, and touches no shared state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibration import fit
from calibration.model import Calibration, Eye, MountedCamera, Quality
from calibration.pairs import Pairs, Session
from calibration.placing import as_when_calibrated, placed
from calibration.refusal import Refused, layout_fault
from calibration.verdict import judge
from edge.calibrating.gathering import Gathering
from edge.calibrating.settings import CalibrationSettings

# An eye that looks about rests for under a second, and must not pass for one on the marker.
MIN_LOOK_S, LOOK_DEG, LOOK_SHARE = 1.5, 1.5, 0.8
FROM_ONE_LOOK = "Gaze rests on this one look and the eye model, and may be a few degrees off."


@dataclass(frozen=True)
class Outcome:
    message: str
    cause: str | None = None  # of a failure
    quality: Quality | None = None
    calibration: Calibration | None = None  # to put in force


def interrupted(why: str) -> Outcome:
    return Outcome(f"interrupted: {why} meanwhile; try again", "interrupted")


def conclude(
    gathering: Gathering,
    current: Calibration | None,
    views: Mapping[Any, MountedCamera],
    settings: CalibrationSettings,
) -> Outcome:
    """Calibrates afresh if `current` is None; otherwise validates or recentres it."""
    swept, one_look = gathering.swept, gathering.procedure == "recentre"
    try:
        current = current or gathering.starting_point(views)
        pairs, delay_s = gathering.pairs(current)
        distance_mm = gathering.distance_mm(settings.marker_mm)
        if current is None:
            made = fit.calibrate(
                pairs, gathering.lens if gathering.lens_known else None, views, swept=swept
            )
            made = made.model_copy(update={"scene_delay_s": delay_s})
            if distance_mm:
                made = placed(made, distance_mm, *gathering.eyes_place(settings))
            assert made.quality is not None
            return Outcome(made.quality.summary(), None, made.quality, made)
        if one_look:
            pairs = as_when_calibrated(current, pairs, distance_mm)
            message = FROM_ONE_LOOK if gathering.afresh else "Recentred."
            return Outcome(message, calibration=_recentred(current, pairs, views))
        return _validated(current, pairs, swept)
    except Refused as refusal:
        return Outcome(str(refusal), refusal.cause)


def _recentred(
    current: Calibration, pairs: Mapping[Eye, Pairs], views: Mapping[Any, MountedCamera]
) -> Calibration:
    if max(np.ptp(rows.time_s) for rows in pairs.values()) < MIN_LOOK_S:
        raise Refused("too_brief", "keep looking at the marker's dot until the look is over")
    return fit.recentre(current, pairs, views, LOOK_DEG, LOOK_SHARE)


def _validated(current: Calibration, pairs: Mapping[Eye, Pairs], swept: bool) -> Outcome:
    quality, fault = judge(current, pairs, swept=swept)
    # Gaze that is right at one place may be far off at the others.
    fault = fault or layout_fault(Session(pairs, current.lens, swept).target_rays(), swept)
    if fault:
        return Outcome(f"{fault}. {quality.summary()}", fault.cause, quality)
    return Outcome(quality.summary(), None, quality)
