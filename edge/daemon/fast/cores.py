"""On a machine with two cores, gives each process its own while the side process is busy.

An eye's thread that wakes beside a busy one can wait milliseconds for the kernel's next tick.
With more cores there is an idle one to wake on, and with a quiet side process the two eyes are
better decoded side by side.
"""

import os
import time
from contextlib import suppress
from itertools import chain

from edge.daemon.process import children_of, cpu_seconds, threads_of

REVIEW_S = 0.5
BUSY_SIDE, QUIET_SIDE = 0.2, 0.15  # shares of a core; the gap keeps it from going to and fro
CROWDED = 0.7  # a process that needs more than this must not be held to one core


class Cores:
    def __init__(self, side_pid: int) -> None:
        self._pids = os.getpid(), side_pid
        self._cores = sorted(os.sched_getaffinity(0))
        self._apart = False
        self._reviewed_s, self._used_s = time.monotonic(), [*map(cpu_seconds, self._pids)]

    def review(self) -> None:
        elapsed_s = time.monotonic() - self._reviewed_s
        if len(self._cores) != 2 or elapsed_s < REVIEW_S:
            return
        before_s, self._used_s = self._used_s, [*map(cpu_seconds, self._pids)]
        self._reviewed_s += elapsed_s
        fast, side = (
            (now - then) / elapsed_s for now, then in zip(self._used_s, before_s, strict=True)
        )
        busy = side > (QUIET_SIDE if self._apart else BUSY_SIDE)
        self._keep_apart(busy and max(fast, side) < CROWDED)

    def close(self) -> None:
        self._keep_apart(False)

    def _keep_apart(self, apart: bool) -> None:
        if apart == self._apart:
            return
        self._apart = apart
        for pid, own in zip(self._pids, self._cores, strict=True):
            # A GStreamer pipeline that was started meanwhile has inherited the one core.
            family = [pid] if apart else [pid, *children_of(pid)]
            for thread in chain.from_iterable(map(threads_of, family)):
                with suppress(OSError):  # it has just ended
                    os.sched_setaffinity(thread, [own] if apart else self._cores)
