"""Accuracy, precision, data loss and coverage, with no sample dropped for its error.

The definitions follow Holmqvist, Nyström and Mulvey 2012, "Eye tracker data quality".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibration.lens import angles_deg, directions_deg
from calibration.mapper import GazeMapper
from calibration.model import Calibration, Eye, Quality, TargetError
from calibration.pairs import Session, groups
from calibration.refusal import Refused, rarely_seen

FRESH_INTERVALS = 1.5  # a sample older than this many of its camera's intervals is a gap


class _Pupil(NamedTuple):
    x: float
    y: float
    confidence: float


def measure(session: Session, by_target: Sequence[Calibration]) -> Quality:
    """Scores the gaze that the daemon would stream, each target under its own calibration."""
    lens, known = by_target[0].lens, by_target[0].lens_known
    gaze_px = _replay(session, by_target)
    valid = np.isfinite(gaze_px[:, 0])
    if not valid.any():
        if any(rows.seen.any() for rows in session.pairs.values()):
            raise Refused("other_eye", "no pupil lies on the calibrated eye; check the camera")
        raise rarely_seen(" or ".join(by_target[0].eyes), "in no sample")
    rays = lens.rays(gaze_px)
    errors_deg = angles_deg(rays, session.rays)
    errors_px = np.linalg.norm(gaze_px - session.target_px, axis=1)

    def target_error(rows: np.ndarray) -> TargetError:
        target_px = session.target_px[rows[len(rows) // 2]]
        if not (rows := rows[valid[rows]]).size:
            return TargetError(target_px=target_px.tolist())
        offset_px = (gaze_px[rows] - session.target_px[rows]).mean(axis=0)
        return TargetError(
            target_px=target_px.tolist(),
            gaze_px=(target_px + offset_px).tolist(),
            error_deg=errors_deg[rows].mean() if known else None,
            error_px=errors_px[rows].mean(),
            samples=len(rows),
        )

    first, second = _steps(session, valid)

    def steps(gaze: np.ndarray, target: np.ndarray) -> np.ndarray:
        """In a sweep the eye rightly moves with the marker, so that part is taken out."""
        relative = gaze - target * session.swept[:, None]
        return np.linalg.norm(relative[second] - relative[first], axis=1)

    steps_deg, steps_px = np.degrees(steps(rays, session.rays)), steps(gaze_px, session.target_px)
    coverage_deg = np.ptp(directions_deg(session.rays[valid]), axis=0)
    return Quality(
        accuracy_deg=errors_deg[valid].mean() if known else None,
        accuracy_px=errors_px[valid].mean(),
        precision_deg=_rms(steps_deg) if known else None,
        precision_px=_rms(steps_px),
        data_loss=1 - valid.mean(),
        coverage_deg=coverage_deg.tolist() if known else None,
        coverage_px=np.ptp(session.target_px[valid], axis=0).tolist(),
        samples=valid.sum(),
        targets=tuple(map(target_error, groups(session.target))),
    )


def _replay(session: Session, by_target: Sequence[Calibration]) -> np.ndarray:
    gaze_px = np.full((len(session.time_s), 2), np.nan)
    left, right = _pupils(session, "left"), _pupils(session, "right")
    times_s = session.time_s.tolist()
    mapper = GazeMapper(by_target[0])
    for calibration, rows in zip(by_target, groups(session.target), strict=True):
        mapper = GazeMapper(calibration, mapper.discord_s)
        for row in rows.tolist():
            if gaze := mapper.look(left[row], right[row], times_s[row]):
                gaze_px[row] = gaze[:2]
    return gaze_px


def _pupils(session: Session, eye: Eye) -> list[_Pupil | None]:
    """The eye's newest pupil at each instant, if it is fresh and of the same target."""
    if eye not in session.pairs:
        return [None] * len(session.time_s)
    rows = session.pairs[eye]
    newest = np.searchsorted(rows.time_s, session.time_s, side="right") - 1
    age_s = session.time_s - rows.time_s[newest]
    usable = rows.seen[newest] & (newest >= 0) & (age_s <= _fresh_s(rows.time_s))
    usable &= session.target[np.searchsorted(session.time_s, rows.time_s[newest])] == session.target
    values = np.column_stack([rows.pupil_px, rows.confidence])[newest].tolist()
    return [_Pupil(*value) if use else None for value, use in zip(values, usable, strict=True)]


def _steps(session: Session, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Instants one frame of the busiest camera apart, within a target and across no gap."""
    time_s = max(session.pairs.values(), key=len).time_s
    instants = np.searchsorted(session.time_s, time_s)
    first, second = instants[:-1], instants[1:]
    joined = (np.diff(time_s) <= _fresh_s(time_s)) & (np.diff(session.target[instants]) == 0)
    joined &= valid[first] & valid[second]
    return first[joined], second[joined]


def _fresh_s(time_s: np.ndarray) -> float:
    return FRESH_INTERVALS * float(np.median(np.diff(time_s))) if len(time_s) > 1 else 0.0


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.size else 0.0
