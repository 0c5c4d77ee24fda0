"""Undoes jumps of Pupil Capture's clock, which a client may set in the middle of a recording."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

MAX_BACK_NS = 1_000_000_000  # stored times are a little out of order anyway
_SPARE_NS = 10_000_000_000
_DAY_NS = 86_400_000_000_000


class Stretch(NamedTuple):
    """Stored times between two jumps, and what must be added to them."""

    first_ns: int
    last_ns: int
    offset_ns: int


class PupilClock:
    """One offset serves all streams, so that they stay in step with each other."""

    def __init__(self, streams: Iterable[np.ndarray], start_ns: int, duration_ns: int) -> None:
        """`streams` hold times in the order in which they were recorded."""
        # No pause can outlast the recording, so a longer step is a jump.
        self._longest_ns = min(duration_ns + _SPARE_NS, _DAY_NS) if duration_ns > 0 else _DAY_NS
        times = max(streams, key=lambda it: (len(self._runs(it)) > 1, len(it)), default=None)
        self.stretches = [Stretch(start_ns, start_ns, 0)]
        if times is None or not len(times):
            return
        step_ns = max(int(np.median(np.diff(times))), 1) if len(times) > 2 else 1
        if abs(int(times[0]) - start_ns) <= self._longest_ns:
            self.stretches = []
        for run in self._runs(times):
            offset_ns = 0
            if self.stretches:
                before = self.stretches[-1]
                offset_ns = before.last_ns + before.offset_ns + step_ns - int(run[0])
            self.stretches.append(Stretch(int(run[0]), int(run.max()), offset_ns))

    @property
    def jumped(self) -> bool:
        return len(self.stretches) > 1

    def mended(self, times_ns: np.ndarray, sparse: bool = False) -> np.ndarray:
        """`sparse` times, such as those of annotations, may not show the jump between them."""
        if not self.jumped or not len(times_ns):
            return times_ns
        runs: list[np.ndarray] = []
        for run in np.split(times_ns, len(times_ns)) if sparse else self._runs(times_ns):
            runs.append(run + self._offset_ns(int(run[0]), int(runs[-1][-1]) if runs else None))
        return np.concatenate(runs)

    def _runs(self, times_ns: np.ndarray) -> list[np.ndarray]:
        steps = np.diff(times_ns)
        jumps = np.flatnonzero((steps < -MAX_BACK_NS) | (steps > self._longest_ns))
        return np.split(times_ns, jumps + 1)

    def _offset_ns(self, time_ns: int, previous_ns: int | None) -> int:
        """A clock that was set back shows some times twice; then the order decides."""
        away = [max(it.first_ns - time_ns, time_ns - it.last_ns, 0) for it in self.stretches]
        near_ns = min(away) + MAX_BACK_NS
        offsets = [
            it.offset_ns for it, ns in zip(self.stretches, away, strict=True) if ns <= near_ns
        ]
        if previous_ns is None:
            return offsets[0]
        return next(
            (ns for ns in offsets if time_ns + ns >= previous_ns - MAX_BACK_NS), offsets[-1]
        )
