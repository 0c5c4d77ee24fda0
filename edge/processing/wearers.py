"""Where a recording changes wearer."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from calibration.model import Calibration
from edge.core.notices import NOUNS
from edge.recording import layout
from edge.recording.contents import Recording

SETTLING_S = 2.0  # a change that comes so soon after the start, or a procedure, is part of it


class Sitting(NamedTuple):
    """One wearer's turn."""

    start_s: float
    end_s: float
    wearer: object  # a name or a calibration, which is equal in the same wearer's other turns


def sittings(recording: Recording) -> list[Sitting]:
    starts = list(_by_name(recording) if "wearer" in recording.info else _by_calibration(recording))
    ends_s = [*(start_s for start_s, _ in starts[1:]), math.inf]
    return [Sitting(first, last, it) for (first, it), last in zip(starts, ends_s, strict=True)]


def procedure_times_s(recording: Recording, *events: str) -> list[float]:
    """When a calibration, validation or recentring had `started`, or was `successful`."""
    subjects = {f"{noun}.{event}" for noun in NOUNS.values() for event in events}
    return [recording.seconds(it.time_ns) for it in recording.notices() if it.subject in subjects]


def calibrating_spans_s(recording: Recording) -> list[tuple[float, float]]:
    """The start and end of each live calibration that succeeded."""
    spans_s, started_s = [], -math.inf
    for notice in recording.notices():
        if notice.subject == "calibration.started":
            started_s = recording.seconds(notice.time_ns)
        elif notice.subject == "calibration.successful":
            spans_s.append((started_s, recording.seconds(notice.time_ns)))
    return spans_s


def _by_name(recording: Recording) -> Iterator[tuple[float, object]]:
    """A new wearer's name comes only once their calibration has succeeded."""
    yield (last_s := -math.inf), recording.info["wearer"]
    started_s, made_s = (procedure_times_s(recording, it) for it in ("started", "successful"))
    for notice in recording.notices():
        if notice.subject == layout.WEARER_CHANGED:
            time_s = recording.seconds(notice.time_ns)
            begun_s = max((it for it in started_s if last_s < it <= time_s), default=time_s)
            last_s = begun_s if _is_near(time_s, made_s) else time_s
            yield last_s, notice.details.get("wearer")


def _by_calibration(recording: Recording) -> Iterator[tuple[float, object]]:
    """Older recordings name nobody, so a change that no procedure has made stands for it."""
    changes, made_s = recording.calibration_changes(), procedure_times_s(recording, "successful")
    from_the_start = bool(changes) and recording.seconds(changes[0][0]) < SETTLING_S
    before: Calibration | None = changes[0][1] if from_the_start else None
    yield -math.inf, before or object()
    for time_ns, now in changes[from_the_start:]:
        only_resized = before and now and before.eyes == now.eyes and before != now
        if not (only_resized or _is_near(time_s := recording.seconds(time_ns), made_s)):
            yield time_s, now or object()
        before = now


def _is_near(time_s: float, others_s: list[float]) -> bool:
    return any(abs(time_s - it) <= SETTLING_S for it in others_s)
