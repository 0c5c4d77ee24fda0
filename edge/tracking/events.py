"""Blinks, long closures, fixations and saccades from gaze samples, live or stored."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from calibration.lens import Lens
from edge.tracking.blinks import BlinkDetector
from edge.tracking.events_movements import MS, Event, MovementDetector, Point
from firmware_bridge.sample import GazeSample

__all__ = ["Event", "EventDetector", "find_events"]

RECALIBRATING_NS = 150 * MS  # for a new calibration to reach the frame loop
_BATCH = 4096


class EventDetector:
    """The events do not depend on how the samples are cut into batches.

    Without a lens only the lids are watched. With an assumed one, angles are left out.
    """

    def __init__(self, lens: Lens | None, lens_known: bool = True) -> None:
        self.lens, self.lens_known = lens, lens_known
        self._blinks = BlinkDetector()
        self._movements = MovementDetector()
        self.recalibrated_ns: deque[int] = deque()  # gaze jumps then, though the eye does not

    def push(self, samples: Sequence[GazeSample]) -> list[Event]:
        gaze = [(sample.gaze_x, sample.gaze_y) for sample in samples if sample.valid]
        rays = np.degrees(self.lens.rays(np.array(gaze))).tolist() if gaze and self.lens else []
        directions, events = iter(rays), []
        for sample in samples:
            time_ns, x, y = sample.capture_ns, sample.gaze_x, sample.gaze_y
            events += self._blinks.push(sample)
            point = None
            if rays and x is not None and y is not None:
                point = Point(time_ns, next(directions), x, y, sample.confidence)
            if point and not (self.recalibrated_ns and self._recalibrating(time_ns)):
                events += self._movements.push(point)
            else:
                events += self._movements.lose(time_ns)
        return self._trusted(events)

    def _recalibrating(self, time_ns: int) -> bool:
        changes_ns = self.recalibrated_ns
        while changes_ns and time_ns > changes_ns[0] + RECALIBRATING_NS:
            changes_ns.popleft()
        return bool(changes_ns) and time_ns >= changes_ns[0]

    def finish(self) -> list[Event]:
        """The events still under way when the samples end."""
        return self._trusted(self._blinks.finish() + self._movements.finish())

    def _trusted(self, events: list[Event]) -> list[Event]:
        if self.lens_known:
            return events
        return [
            replace(event, dispersion_deg=None, amplitude_deg=None, peak_deg_s=None)
            for event in events
        ]


def batches(samples: Iterable[GazeSample]) -> Iterator[list[GazeSample]]:
    stream = iter(samples)
    return iter(lambda: list(islice(stream, _BATCH)), [])


def find_events(
    samples: Iterable[GazeSample],
    lens: Lens | None,
    lens_known: bool = True,
    recalibrated_ns: Iterable[int] = (),
) -> list[Event]:
    """Whole events in order of onset, without the early notices that a live listener gets."""
    detector = EventDetector(lens, lens_known)
    detector.recalibrated_ns.extend(recalibrated_ns)
    events = [event for batch in batches(samples) for event in detector.push(batch)]
    whole = [event for event in events + detector.finish() if not event.kind.endswith("_onset")]
    return sorted(whole, key=lambda event: event.onset_ns)
