"""What a finished procedure comes to. This is the slow part, and touches no shared state."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibration import fit
from calibration.model import Calibration, Eye, Quality
from calibration.pairs import Pairs, Session
from calibration.placing import as_when_calibrated, placed
from calibration.refusal import Refused, layout_fault
from calibration.verdict import judge
from edge.calibrating.gathering import Gathering
from edge.calibrating.recentring import check_believable
from edge.calibrating.remembering import completed, remembering
from edge.calibrating.seat import Worn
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


def conclude(gathering: Gathering, worn: Worn, settings: CalibrationSettings) -> Outcome:
    """Calibrates afresh if no calibration is worn; otherwise validates or recentres it."""
    try:
        current = worn.calibration or gathering.starting_point(worn.cameras)
        pairs, delay_s = gathering.pairs(current)
        distance_mm = gathering.distance_mm(settings.marker_mm)
        if current is None:
            lens = gathering.lens if gathering.lens_known else None
            made = fit.calibrate(pairs, lens, worn.cameras, swept=gathering.swept)
            made = made.model_copy(update={"scene_delay_s": delay_s})
            if distance_mm:
                made = placed(made, distance_mm, *gathering.eyes_place(settings))
            made = remembering(made, worn.sketches, pairs)
            assert made.quality is not None
            return Outcome(made.quality.summary(), None, made.quality, made)
        if gathering.procedure == "recentre":
            pairs = as_when_calibrated(current, pairs, distance_mm)
            message = FROM_ONE_LOOK if gathering.afresh else "Recentred."
            return Outcome(message, calibration=_recentred(current, worn, pairs))
        return _validated(current, worn, pairs, gathering.swept)
    except Refused as refusal:
        return Outcome(str(refusal), refusal.cause)


def _recentred(current: Calibration, worn: Worn, pairs: Mapping[Eye, Pairs]) -> Calibration:
    if max(np.ptp(rows.time_s) for rows in pairs.values()) < MIN_LOOK_S:
        raise Refused("too_brief", "keep looking at the marker's dot until the look is over")
    moved = fit.recentre(current, pairs, worn.cameras, LOOK_DEG, LOOK_SHARE)
    check_believable(current, worn.seats, pairs)
    return remembering(moved, worn.sketches, pairs, worn.seats)


def _validated(
    current: Calibration, worn: Worn, pairs: Mapping[Eye, Pairs], swept: bool
) -> Outcome:
    quality, fault = judge(current, pairs, swept=swept)
    # Gaze that is right at one place may be far off at the others.
    fault = fault or layout_fault(Session(pairs, current.lens, swept).target_rays(), swept)
    if fault:
        return Outcome(f"{fault}. {quality.summary()}", fault.cause, quality)
    remembered = remembering(current, worn.sketches, pairs, worn.seats)
    return Outcome(quality.summary(), None, quality, completed(current, remembered, quality))
