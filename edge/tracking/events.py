"""Blinks, long closures, fixations and saccades from gaze samples, live or stored."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from calibration.lens import Lens
from edge.tracking.events_movements import MS, Event, MovementDetector, Point
from firmware_bridge.sample import EyeState, GazeSample

__all__ = ["Event", "EventDetector", "eyes_closed", "find_events"]

MIN_BLINK_NS = 20 * MS
MAX_BLINK_NS = 500 * MS
MAX_FLICKER_NS = 30 * MS  # a pupil glimpsed for less does not split a blink in two
MAX_SILENCE_NS = 250 * MS  # with no samples for longer, nothing is known of the lids
RECALIBRATING_NS = 150 * MS  # for a new calibration to reach the frame loop
_BATCH = 4096


def eyes_closed(sample: GazeSample) -> bool:
    """Every eye that has a frame is closed, so a wink is not a blink."""
    left, right = sample.left or sample.right, sample.right or sample.left
    return bool(left and right and left.state is right.state is EyeState.CLOSED)


class BlinkDetector:
    def __init__(self) -> None:
        self._last_ns = 0
        self._onset_ns: int | None = None
        self._opened_ns: int | None = None
        self._onsets_told = 0

    def push(self, time_ns: int, closed: bool) -> list[Event]:
        silence = not 0 <= time_ns - self._last_ns <= MAX_SILENCE_NS
        reopened = self._opened_ns is not None and time_ns - self._opened_ns > MAX_FLICKER_NS
        events = self.finish() if silence or reopened else []
        self._last_ns = time_ns
        if closed:
            self._opened_ns = None
            self._onset_ns = time_ns if self._onset_ns is None else self._onset_ns
        if self._onset_ns is None or self._opened_ns is not None:
            return events
        closed_ns = time_ns - self._onset_ns
        if self._onsets_told == 0 and closed_ns >= MIN_BLINK_NS:
            events.append(Event("blink_onset", self._onset_ns, closed_ns))
            self._onsets_told = 1
        if self._onsets_told == 1 and closed_ns > MAX_BLINK_NS:
            events.append(Event("closure_onset", self._onset_ns, closed_ns))
            self._onsets_told = 2
        if not closed:
            self._opened_ns = time_ns
            if not self._onsets_told:  # stray closed frames must not add up to a blink
                self.finish()
        return events

    def finish(self) -> list[Event]:
        onset_ns, told = self._onset_ns, self._onsets_told
        end_ns = self._last_ns if self._opened_ns is None else self._opened_ns
        self._onset_ns, self._opened_ns, self._onsets_told = None, None, 0
        if onset_ns is None or not told:
            return []
        return [Event("blink" if told == 1 else "closure", onset_ns, end_ns - onset_ns)]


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
            events += self._blinks.push(time_ns, eyes_closed(sample))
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
