"""Blinks and long closures: from the lids where their openness is known, else from the state."""

from collections import deque
from dataclasses import dataclass, replace
from statistics import median

from edge.core.notices import Event
from edge.tracking.events_movements import MS
from firmware_bridge.sample import EyeState, GazeSample

MIN_BLINK_NS = 20 * MS
MAX_BLINK_NS = 500 * MS
MAX_FLICKER_NS = 30 * MS  # a pupil glimpsed for less does not split a blink in two
MAX_SILENCE_NS = 250 * MS  # with no samples for longer, nothing is known of the lids
CLOSING_NS = 200 * MS  # a blink's lid falls within this; a glance down is as quick, but stays
MIN_PARTIAL_NS = 70 * MS  # no lid falls and rises sooner, so a briefer dip is noise
SMOOTHING_NS = 15 * MS
NOISE = 0.04  # a smaller rise is none
MIN_DEPTH = 0.35  # the share of the gap that a partial blink must close
EDGE = 0.15  # of the fall: lids nearer than this to where they were have not left, or are back
MIN_RETURN = 0.6  # of the fall; lids may come to rest lower than they were


def eyes_closed(sample: GazeSample) -> bool:
    """Every eye that has a frame is closed, so a wink is not a blink."""
    left, right = sample.left or sample.right, sample.right or sample.left
    return bool(left and right and left.state is right.state is EyeState.CLOSED)


class ClosedRuns:
    """The times for which the lids hide the pupil."""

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


@dataclass
class _Dip:
    onset_ns: int
    level: float  # the openness before it
    lowest: float
    highest: float  # since the lowest
    risen_ns: int  # when the lids last rose
    hidden: bool = False  # the pupil has been, for long enough to be a blink
    run: Event | None = None  # that time, once it is over

    @property
    def returned(self) -> float:
        return (self.highest - self.lowest) / (self.level - self.lowest)


class BlinkDetector:
    """A blink runs from when the lids start to fall until they are back, however far they fell."""

    def __init__(self) -> None:
        self._runs = ClosedRuns()
        self._raw: deque[tuple[int, float]] = deque(maxlen=9)
        self._before: deque[tuple[int, float]] = deque(maxlen=512)
        self._dip: _Dip | None = None

    def push(self, sample: GazeSample) -> list[Event]:
        time_ns, closed, events = sample.capture_ns, eyes_closed(sample), []
        if self._raw and not 0 <= time_ns - self._raw[-1][0] <= MAX_SILENCE_NS:
            events = self._end_dip()
            self._raw.clear()
        # The wider eye counts, so a wink is not a blink.
        known = [
            it.openness for it in (sample.left, sample.right) if it and it.openness is not None
        ]
        if known:
            self._follow_lids(time_ns, max(known))
        for event in self._runs.push(time_ns, closed):
            events += self._retimed(event)
        dip = self._dip
        if dip and not closed and (dip.run or not dip.hidden):
            resting = time_ns - dip.risen_ns > (
                CLOSING_NS if dip.returned < MIN_RETURN else 50 * MS
            )
            if dip.returned >= 1 - EDGE or resting:
                events += self._end_dip()
        return events

    def finish(self) -> list[Event]:
        events = [each for event in self._runs.finish() for each in self._retimed(event)]
        return events + self._end_dip()

    def _follow_lids(self, time_ns: int, openness: float) -> None:
        self._raw.append((time_ns, openness))
        recent = [value for at_ns, value in self._raw if time_ns - at_ns <= SMOOTHING_NS]
        openness = median(recent) if len(recent) > 2 else openness
        if dip := self._dip:
            if openness < dip.lowest and dip.returned < 2 * EDGE:
                dip.lowest, dip.highest, dip.risen_ns = openness, openness, time_ns
            elif openness > dip.highest + NOISE and dip.returned < 1 - EDGE:
                dip.highest, dip.risen_ns = openness, time_ns
            return
        before = self._before
        while before and time_ns - before[0][0] > CLOSING_NS:
            before.popleft()
        level = max((value for _, value in before), default=0.0)
        if openness < (1 - MIN_DEPTH) * level:
            onset_ns = max(at_ns for at_ns, value in before if value >= (1 - EDGE) * level)
            self._dip = _Dip(onset_ns, level, openness, openness, time_ns)
        before.append((time_ns, openness))

    def _retimed(self, event: Event) -> list[Event]:
        """What the state shows, dated by the lids if they were seen to fall."""
        if not (dip := self._dip):
            return [event]
        if event.kind in ("blink", "closure"):
            dip.run = event
            return []
        if dip.run:  # they close again before they are fully open
            events = self._end_dip()
            self._dip = _Dip(
                event.onset_ns, dip.level, dip.lowest, dip.lowest, event.onset_ns, True
            )
            return [*events, event]
        dip.hidden = True
        until_ns = event.onset_ns + event.duration_ns
        return [replace(event, onset_ns=dip.onset_ns, duration_ns=until_ns - dip.onset_ns)]

    def _end_dip(self) -> list[Event]:
        dip, self._dip = self._dip, None
        self._before.clear()
        if dip is None:
            return []
        depth, duration_ns = 1 - dip.lowest / dip.level, dip.risen_ns - dip.onset_ns
        if run := dip.run:
            duration_ns = max(duration_ns, run.onset_ns + run.duration_ns - dip.onset_ns)
            return [Event(run.kind, dip.onset_ns, duration_ns, depth=depth)]
        if (
            dip.hidden
            or dip.returned < MIN_RETURN
            or not MIN_PARTIAL_NS <= duration_ns <= MAX_BLINK_NS
        ):
            return []
        onset = Event("blink_onset", dip.onset_ns, duration_ns)
        return [onset, Event("blink", dip.onset_ns, duration_ns, depth=depth)]
