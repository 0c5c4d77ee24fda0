"""Fixations and saccades from a stream of gaze directions, at constant cost a sample.

The speed thresholds follow the noise, and the wobble after a saccade belongs to neither event,
as in Nyström and Holmqvist (2010), doi:10.3758/BRM.42.1.188.
"""

from collections import deque
from collections.abc import Sequence
from math import dist
from operator import mul, sub
from typing import NamedTuple

from edge.core.notices import Event
from edge.tracking.running_median import RunningMedian

MS = 1_000_000
MIN_WINDOW_NS, MAX_WINDOW_NS = 7 * MS, 24 * MS  # noisier gaze has its speed measured over longer
NOISE_DEG_S = 16.0  # the window grows until noise looks no faster than this
MIN_INTERVAL_NS = MS * 3 // 4  # closer samples are passed over, which bounds the work
MAX_GAP_NS = 75 * MS  # a fixation outlasts a shorter loss of gaze
MIN_FIXATION_NS = 40 * MS
MAX_SACCADE_NS = 200 * MS
MAX_WOBBLE_NS = 40 * MS
CALM_NS = 10 * MS  # this long without fast movement ends the wobble
LID_NS = 40 * MS  # a movement this near a loss of gaze is the lid dragging the pupil's outline
MOVING_DEG_S, MOVING_NOISES = 20.0, 2.5
PEAK_DEG_S, PEAK_NOISES = 40.0, 4.5
WOBBLE_FACTOR = 1.3  # a wobble lasts while it is this much faster than "moving"
_LONGEST_STEP_S = 0.034  # a jump over a short gap is judged as if it had taken only this long


class Point(NamedTuple):
    time_ns: int
    direction_deg: Sequence[float]  # a unit vector scaled so that distances are degrees
    x: float
    y: float
    confidence: float


class _Step(NamedTuple):
    """The movement over one window, ending at the newest point."""

    start: Point
    middle: Point
    end: Point
    deg_s: float

    @property
    def heading(self) -> list[float]:
        return list(map(sub, self.end.direction_deg, self.start.direction_deg))


class _Fixation:
    def __init__(self, point: Point) -> None:
        self.onset_ns = point.time_ns
        self._count = 0
        self._sum_x = self._sum_y = self._sum_confidence = 0.0
        self._low = self._high = point.direction_deg

    def add(self, point: Point) -> None:
        self._count += 1
        self._sum_x += point.x
        self._sum_y += point.y
        self._sum_confidence += point.confidence
        self._low = tuple(map(min, self._low, point.direction_deg))
        self._high = tuple(map(max, self._high, point.direction_deg))

    def ended(self, end_ns: int) -> list[Event]:
        if (duration_ns := end_ns - self.onset_ns) < MIN_FIXATION_NS:
            return []
        fixation = Event(
            "fixation",
            self.onset_ns,
            duration_ns,
            x=self._sum_x / self._count,
            y=self._sum_y / self._count,
            dispersion_deg=dist(self._low, self._high),
            confidence=self._sum_confidence / self._count,
        )
        return [fixation]


class MovementDetector:
    """Each call returns the events that it has settled, in order of onset."""

    def __init__(self) -> None:
        self._window: deque[Point] = deque()
        self._seen_since_ns = 0
        self._noise_deg = RunningMedian(start=0.1, floor=0.01)
        self._noise_deg_s = 0.0
        self._fixation: _Fixation | None = None
        self._burst: list[_Step] = []  # from the first fast step until calm returns
        self._last_fast_ns = 0
        self._saccade: Event | None = None  # held until it is clear that no blink follows

    def push(self, point: Point) -> list[Event]:
        events = self.lose(point.time_ns)
        window = self._window
        if not window:
            self._seen_since_ns = point.time_ns
        elif point.time_ns - window[-1].time_ns < MIN_INTERVAL_NS:
            return events
        window.append(point)
        window_ns = min(
            max(self._noise_deg.value / NOISE_DEG_S * 1e9, MIN_WINDOW_NS), MAX_WINDOW_NS
        )
        while len(window) > 2 and point.time_ns - window[1].time_ns >= window_ns:
            window.popleft()
        if (span_ns := point.time_ns - window[0].time_ns) >= window_ns:
            step_deg = dist(window[0].direction_deg, point.direction_deg)
            span_s = min(span_ns / 1e9, _LONGEST_STEP_S)
            self._noise_deg.add(step_deg, point.time_ns - window[-2].time_ns)
            self._noise_deg_s, deg_s = self._noise_deg.value / span_s, step_deg / span_s
            events += self._take(_Step(window[0], window[len(window) // 2], point, deg_s))
        return events

    def lose(self, time_ns: int) -> list[Event]:
        """Tells of an instant without gaze."""
        if not self._window or 0 <= time_ns - self._window[-1].time_ns <= MAX_GAP_NS:
            return []
        self._saccade = None
        return self.finish()

    def finish(self) -> list[Event]:
        events = [self._saccade] if self._saccade else []
        if self._fixation:
            last = self._burst[0].middle if self._burst else self._window[-1]
            events += self._fixation.ended(last.time_ns)
        self._window.clear()
        self._fixation, self._burst, self._saccade = None, [], None
        return events

    @property
    def fixated_ns(self) -> int:
        """How long the fixation under way has lasted; 0 from the start of a saccade."""
        if not self._fixation or any(step.deg_s >= self._peak_deg_s for step in self._burst):
            return 0
        lasted_ns = self._window[-1].time_ns - self._fixation.onset_ns
        return lasted_ns if lasted_ns >= MIN_FIXATION_NS else 0

    @property
    def _peak_deg_s(self) -> float:
        return max(PEAK_DEG_S, PEAK_NOISES * self._noise_deg_s)

    @property
    def _moving_deg_s(self) -> float:
        return max(MOVING_DEG_S, MOVING_NOISES * self._noise_deg_s)

    def _take(self, step: _Step) -> list[Event]:
        events, time_ns, saccade = [], step.middle.time_ns, self._saccade
        if saccade and time_ns - saccade.onset_ns - saccade.duration_ns > LID_NS:
            events, self._saccade = [saccade], None
        if step.deg_s > self._moving_deg_s:
            self._last_fast_ns = time_ns
        elif not self._burst:
            self._fixate(step.middle)
            return events
        self._burst.append(step)
        too_long = time_ns - self._burst[0].middle.time_ns > MAX_SACCADE_NS + MAX_WOBBLE_NS
        if too_long or time_ns - self._last_fast_ns >= CALM_NS:
            burst, self._burst = self._burst, []
            events += self._settle(burst)
        return events

    def _fixate(self, point: Point) -> None:
        self._fixation = self._fixation or _Fixation(point)
        self._fixation.add(point)

    def _settle(self, steps: list[_Step], least_deg_s: float = 0.0) -> list[Event]:
        """Takes out the fastest saccade, and treats what comes before and after it likewise."""
        peak = max(range(len(steps)), key=lambda index: steps[index].deg_s, default=None)
        least_deg_s = max(least_deg_s, self._peak_deg_s)
        if peak is None or steps[peak].deg_s < least_deg_s:
            for step in steps:
                self._fixate(step.middle)
            return []

        first, last = self._reach(steps, peak, -1), self._reach(steps, peak, +1)
        start, end = steps[first].middle, steps[min(last + 1, len(steps) - 1)].middle
        least_deg_s = steps[peak].deg_s / 2  # anything slower next to it is part of its wobble
        events = self._settle(steps[:first], least_deg_s)
        events += [self._saccade] if self._saccade else []
        events += self._fixation.ended(start.time_ns) if self._fixation else []
        self._fixation = self._saccade = None
        duration_ns = end.time_ns - start.time_ns
        if 0 < duration_ns <= MAX_SACCADE_NS and start.time_ns - self._seen_since_ns > LID_NS:
            self._saccade = Event(
                "saccade",
                start.time_ns,
                duration_ns,
                x=end.x,
                y=end.y,
                amplitude_deg=dist(steps[first].start.direction_deg, end.direction_deg),
                peak_deg_s=steps[peak].deg_s,
            )
        wobble_deg_s = WOBBLE_FACTOR * self._moving_deg_s
        wobbles_ns = [step.middle.time_ns for step in steps if step.deg_s > wobble_deg_s]
        settled_ns = min(max([end.time_ns - 1, *wobbles_ns]), end.time_ns + MAX_WOBBLE_NS)
        after = [step for step in steps[last + 1 :] if step.middle.time_ns > settled_ns]
        return events + self._settle(after, least_deg_s)

    def _reach(self, steps: list[_Step], peak: int, way: int) -> int:
        """The furthest step from the peak that is still fast, and still heading as the peak is."""
        heading, index = steps[peak].heading, peak
        while 0 <= index + way < len(steps):
            step = steps[index + way]
            if step.deg_s <= self._moving_deg_s or sum(map(mul, step.heading, heading)) <= 0:
                break
            index += way
        return index
