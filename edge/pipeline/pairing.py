"""Pairs the eyes by capture time, and waits for a partner only when one is due."""

from operator import attrgetter
from typing import NamedTuple

from firmware_bridge.sample import Eye, EyeSample

# Over half a frame, so that cameras half a frame apart do not keep changing partners.
PARTNER_FRAMES = 0.6
OVERDUE_FRAMES = 2.5
BEFORE_ALL_NS = -(2**63)  # a file's times may be zero or negative


class Sighting(NamedTuple):
    eye: Eye
    found: EyeSample
    capture_ns: int
    arrival_ns: int
    period_ns: int  # of its camera


class Pairer:
    """Uses each sighting at most once, in groups of one or two whose times only ever increase."""

    def __init__(self, eyes: int) -> None:
        self.last_ns = BEFORE_ALL_NS
        self.late = 0
        self._binocular = eyes == 2
        self._newest: dict[Eye, Sighting] = {}
        self.waiting: Sighting | None = None

    @property
    def deadline_ns(self) -> int | None:
        """When `pair` must next be called, even with nothing new."""
        return self.waiting.arrival_ns + self.waiting.period_ns if self.waiting else None

    def pair(self, sightings: list[Sighting], now_ns: int) -> list[tuple[Sighting, ...]]:
        """The groups that are complete. A group's time is that of its last sighting."""
        self._newest.update((sighting.eye, sighting) for sighting in sightings)
        queue = [self.waiting, *sightings] if self.waiting else [*sightings]
        queue.sort(key=attrgetter("capture_ns"))
        self.waiting = None
        groups: list[tuple[Sighting, ...]] = []
        while queue:
            first = queue.pop(0)
            if first.capture_ns <= self.last_ns:
                self.late += 1
            elif not queue and self._partner_is_due(first, now_ns):
                self.waiting = first
            else:
                paired = queue and _belong_together(first, queue[0])
                groups.append((first, queue.pop(0)) if paired else (first,))
                self.last_ns = groups[-1][-1].capture_ns
        return groups

    def _partner_is_due(self, first: Sighting, now_ns: int) -> bool:
        if not self._binocular or now_ns >= first.arrival_ns + first.period_ns:
            return False
        other = self._newest.get("left" if first.eye == "right" else "right")
        if other is None:
            return self.last_ns == BEFORE_ALL_NS
        since_ns = first.capture_ns - other.capture_ns
        return (
            other.period_ns - _tolerance_ns(first, other)
            <= since_ns
            <= other.period_ns * OVERDUE_FRAMES
        )


def _belong_together(first: Sighting, second: Sighting) -> bool:
    apart_ns = second.capture_ns - first.capture_ns
    return first.eye != second.eye and apart_ns <= _tolerance_ns(first, second)


def _tolerance_ns(first: Sighting, second: Sighting) -> float:
    return PARTNER_FRAMES * min(first.period_ns, second.period_ns)
