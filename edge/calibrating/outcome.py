"""What a finished procedure comes to. This is the slow part, and touches no shared state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calibration import fit
from calibration.model import Calibration, MountedCamera, Quality
from calibration.pairing import pair_traces
from calibration.placing import as_when_calibrated, placed
from calibration.refusal import Refused, rarely_seen
from edge.calibrating.gathering import Gathering
from edge.calibrating.settings import CalibrationSettings


@dataclass(frozen=True)
class Outcome:
    message: str
    cause: str | None = None  # of a failure
    quality: Quality | None = None
    calibration: Calibration | None = None  # to put in force


def conclude(
    gathering: Gathering,
    current: Calibration | None,
    views: Mapping[Any, MountedCamera],
    settings: CalibrationSettings,
) -> Outcome:
    """Calibrates afresh if `current` is None; otherwise validates or recentres it."""
    swept = not gathering.points
    try:
        eyes, marker = gathering.traces()
        if not eyes:
            raise rarely_seen("left or right", "in no sample")
        pairs, delay_s = pair_traces(eyes, marker, gathering.lens, current, swept)
        distance_mm = gathering.distance_mm(settings.marker_mm)
        if current is None:
            made = fit.calibrate(
                pairs, gathering.lens if gathering.lens_known else None, views, swept=swept
            )
            made = made.model_copy(update={"scene_delay_s": delay_s})
            if distance_mm:
                made = placed(made, distance_mm, settings.eyes_mm, settings.ipd_mm)
            assert made.quality is not None
            return Outcome(made.quality.summary(), None, made.quality, made)
        if gathering.procedure == "recentre":
            pairs = as_when_calibrated(current, pairs, distance_mm)
            return Outcome("Recentred.", calibration=fit.recentre(current, pairs, in_use=views))
        quality = fit.validate(current, pairs, swept)
    except Refused as refusal:
        return Outcome(str(refusal), refusal.cause)
    if (quality.accuracy_deg or 0) > fit.TOLERANCE_DEG:
        return Outcome(f"{quality.summary()} Recentre, or calibrate again.", "inaccurate", quality)
    return Outcome(quality.summary(), None, quality)
