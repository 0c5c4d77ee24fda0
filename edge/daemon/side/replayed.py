"""Lets a recording's annotations and changes of wearer happen again as it is played."""

import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from edge.calibrating.keeper import Keeper
from edge.calibrating.wearers import DEFAULT_WEARER
from edge.core.notices import Annotation
from edge.core.services import Service
from edge.daemon.messages import Briefing
from edge.daemon.mounting import takes_recorded_calibration
from edge.recording.layout import WEARER_CHANGED
from edge.sources.footage import recording_of
from firmware_bridge.sample import GazeSample

LAST_NOTES_NS = 1_000_000_000  # an annotation may come a little after the last frame


class Replayed(Service):
    """Does nothing unless the first eye is a recording. `start_ns` is when that began to play."""

    def __init__(
        self,
        briefing: Briefing,
        keeper: Keeper,
        start_ns: Callable[[], int],
        annotate: Callable[[Annotation], None],
    ) -> None:
        self._keeper, self._start_ns, self._annotate = keeper, start_ns, annotate
        self._notes: deque = deque()
        self._changes: deque = deque()
        self._wearers: deque = deque()
        self._played_ns = 0
        self._left_over: str | None = None  # who was chosen before a recording was played
        self._recorded_wearer: str | None = None
        eye, camera = next(iter(briefing.settings.cameras.eyes.items()))
        if not (recording := recording_of(camera)):
            return
        frames_ns = recording.frame_times(eye) if camera.fps else np.empty(0)

        def played_ns(time_ns: int) -> int:
            if camera.fps and len(frames_ns):
                frame = np.interp(time_ns, frames_ns, np.arange(len(frames_ns)))
                return round(1e9 * float(frame) / camera.fps)
            return time_ns - recording.start_ns

        notes = [(played_ns(note.time_ns), note.details) for note in recording.annotations()]
        if briefing.restarts and start_ns():  # the earlier ones have been told
            notes = [note for note in notes if note[0] > time.monotonic_ns() - start_ns()]
        self._notes.extend(sorted(notes, key=lambda note: note[0]))
        if briefing.settings.calibration.wearer is None:
            self._left_over, self._recorded_wearer = keeper.wearer, recording.info.get("wearer")
            changes = (it for it in recording.notices() if it.subject == WEARER_CHANGED)
            self._wearers.extend(
                (played_ns(it.time_ns), it.details.get("wearer")) for it in changes
            )
        if takes_recorded_calibration(briefing.settings):
            for (_, old), (time_ns, new) in pairwise(recording.calibration_changes()):
                self._changes.append((played_ns(time_ns), old, new))

    def wearer(self) -> str | None:
        """Whose eyes these are, if they have a name. In a replay, as the recording says."""
        if (chosen := self._keeper.wearer) == self._left_over:
            return self._recorded_wearer
        return None if chosen == DEFAULT_WEARER else chosen

    def on_sample(self, sample: GazeSample) -> None:
        if not (self._notes or self._changes or self._wearers):
            return
        self._played_ns = sample.capture_ns - self._start_ns()
        self._annotate_until(self._played_ns)
        while self._wearers and self._wearers[0][0] <= self._played_ns:
            self._recorded_wearer = self._wearers.popleft()[1]
        while self._changes and self._changes[0][0] <= self._played_ns:
            _, old, new = self._changes.popleft()
            if self._keeper.chosen == old:  # otherwise the user has chosen one since
                self._keeper.choose(self._keeper.wearer, new)

    def close(self) -> None:
        if self._played_ns:
            self._annotate_until(self._played_ns + LAST_NOTES_NS)

    def _annotate_until(self, played_ns: int) -> None:
        while self._notes and self._notes[0][0] <= played_ns:
            at_ns, details = self._notes.popleft()
            self._annotate(Annotation(self._start_ns() + at_ns, details))
