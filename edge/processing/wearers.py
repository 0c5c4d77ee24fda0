"""Where a recording changes wearer. It tells that only by changing its calibration."""

import math
from typing import NamedTuple

from calibration.model import Calibration
from edge.core.notices import NOUNS
from edge.recording.contents import Recording

SETTLING_S = 2.0  # a calibration that comes so soon after the start, or a procedure, is part of it
_SUCCESSES = {f"{noun}.successful" for noun in NOUNS.values()}
_ENDS = {f"{noun}.{end}" for noun in NOUNS.values() for end in ("started", "stopped")}


class Sitting(NamedTuple):
    """One wearer's turn, and the calibration that it began with."""

    start_s: float
    end_s: float
    calibration: Calibration | None


def sittings(recording: Recording) -> list[Sitting]:
    made_s = [recording.seconds(it.time_ns) for it in recording.notices() if it[0] in _SUCCESSES]
    starts: list[tuple[float, Calibration | None]] = [(-math.inf, None)]
    before: Calibration | None = None
    for number, (time_ns, calibration) in enumerate(recording.calibration_changes()):
        time_s = recording.seconds(time_ns)
        adapted = before and calibration and before.eyes == calibration.eyes
        adapted = adapted and before != calibration  # only to a camera's size
        if number == 0 and time_s < SETTLING_S:
            starts[0] = -math.inf, calibration
        elif not adapted and all(abs(time_s - it) > SETTLING_S for it in made_s):
            starts.append((time_s, calibration))
        before = calibration
    ends_s = [*(start_s for start_s, _ in starts[1:]), math.inf]
    return [
        Sitting(start_s, end_s, it) for (start_s, it), end_s in zip(starts, ends_s, strict=True)
    ]


def procedure_edges_s(recording: Recording) -> list[float]:
    """When each calibration, validation or recentring began and ended."""
    return [recording.seconds(it.time_ns) for it in recording.notices() if it.subject in _ENDS]
