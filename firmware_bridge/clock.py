"""How far the headset's clock is ahead of the user's, from the times of requests."""

import threading
from collections import deque
from typing import NamedTuple

MEMORY_S = 5.0  # crystals drift apart by about a quarter of a millisecond in this time
MIN_EXCHANGES, MAX_EXCHANGES = 12, 2000
JUMP_S = 0.002


class _Bounds(NamedTuple):
    time_s: float
    least_s: float
    most_s: float


class ClockOffset:
    """A request cannot arrive before it leaves, nor can its answer. Each bounds the offset.

    The quickest way there and the quickest way back are taken, from any requests, so only a
    lasting difference between the two ways is left as an error.
    """

    def __init__(self) -> None:
        self.offset_s = self.error_s = 0.0
        self._bounds: deque[_Bounds] = deque(maxlen=MAX_EXCHANGES)
        self._lock = threading.Lock()

    def add(self, asked_s: float, received_s: float, answered_s: float, heard_s: float) -> None:
        """The middle two times are the headset's."""
        new, bounds = _Bounds(heard_s, answered_s - heard_s, received_s - asked_s), self._bounds
        with self._lock:
            slack_s = self.error_s + JUMP_S
            if not new.least_s - slack_s <= self.offset_s <= new.most_s + slack_s:
                bounds.clear()  # the headset has restarted, or one of the clocks was set
            while bounds and not 0 <= heard_s - bounds[0].time_s < MEMORY_S:
                bounds.popleft()
            bounds.append(new)
            least_s, most_s = max(it.least_s for it in bounds), min(it.most_s for it in bounds)
            self.offset_s, self.error_s = (least_s + most_s) / 2, abs(most_s - least_s) / 2

    def lacking(self, now_s: float) -> int:
        """How many more exchanges it needs."""
        with self._lock:
            if len(self._bounds) < MIN_EXCHANGES:
                return MIN_EXCHANGES - len(self._bounds)
            return 0 if 0 <= now_s - self._bounds[-1].time_s < MEMORY_S else MIN_EXCHANGES
