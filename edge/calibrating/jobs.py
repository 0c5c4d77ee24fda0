"""The three things that `gazed calibrate` does with pairs that were gathered beforehand."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from calibration import fit
from calibration.lens import Lens
from calibration.model import Calibration, Eye, MountedCamera, Quality, RigName
from calibration.pairs import Pairs
from calibration.placing import as_when_calibrated
from calibration.refusal import Refused
from calibration.verdict import judge
from edge.calibrating.recentring import check_believable
from edge.calibrating.remembering import Sketches, completed, remembering, seats_in
from edge.calibrating.seat import Seat, reseated

TOLERANCES_DEG: dict[RigName, float] = {"headset": fit.TOLERANCE_DEG, "webcam": 5.0}


class Evidence(NamedTuple):
    pairs: dict[Eye, Pairs]
    cameras: dict[Any, MountedCamera]
    rig: RigName
    sketches: Sketches = MappingProxyType({})  # none without video
    lenses: Sequence[Lens] = ()  # of the scene camera


class Result(NamedTuple):
    calibration: Calibration
    quality: Quality
    fault: Refused | None = None  # of a validation that could be scored, and failed


def make(evidence: Evidence, lens: Lens | None, tolerance_deg: float) -> Result:
    made = fit.calibrate(evidence.pairs, lens, evidence.cameras, tolerance_deg, rig=evidence.rig)
    assert made.quality is not None
    return Result(remembering(made, evidence.sketches, evidence.pairs), made.quality)


def validate(evidence: Evidence, earlier: Calibration, tolerance_deg: float) -> Result:
    calibration, seats = _as_worn(earlier, evidence)
    quality, fault = judge(calibration, evidence.pairs, tolerance_deg)
    if fault:
        return Result(calibration, quality, fault)
    remembered = remembering(calibration, evidence.sketches, evidence.pairs, seats)
    return Result(completed(calibration, remembered, quality) or earlier, quality)


def recentre(
    evidence: Evidence, earlier: Calibration, tolerance_deg: float, distance_mm: float | None = None
) -> Result:
    earlier, seats = _as_worn(earlier, evidence)
    pairs = as_when_calibrated(earlier, evidence.pairs, distance_mm)
    moved = fit.recentre(earlier, pairs, tolerance_deg=tolerance_deg)
    check_believable(earlier, seats, pairs, tolerance_deg)
    moved = remembering(moved, evidence.sketches, pairs, seats)
    note = "These figures are of the look itself; score other targets with --validate."
    quality = fit.validate(moved, evidence.pairs)
    return Result(moved, quality.model_copy(update={"notes": (note,)}))


def beyond_the_scene(evidence: Evidence) -> str:
    """A likelier cause of a refusal than the wearer."""
    furthest_px = np.max([rows.target_px.max(axis=0) for rows in evidence.pairs.values()], axis=0)
    scene = evidence.cameras.get("scene")
    if scene is None or (furthest_px <= scene.size).all():
        return ""
    return (
        ". But first check --scene-size or --intrinsics: targets reach {:.0f}, {:.0f} in a scene "
        "of {}×{}".format(*furthest_px, *scene.size)
    )


def _as_worn(earlier: Calibration, evidence: Evidence) -> tuple[Calibration, dict[Eye, Seat]]:
    adapted = earlier.adapted_to(evidence.cameras, evidence.rig, evidence.lenses)
    seats = seats_in(adapted, evidence.sketches)
    return reseated(adapted, seats), seats
