"""Capture times from a device's own stamps, which cannot be taken on trust."""

MAX_AGE_NS = 500_000_000
HELD_UP_NS = 1_000_000_000  # frames that are late for longer show that the clock has lost time
DRIFT = 2e-4  # crystals differ by less than this


class DeviceClock:
    """A stamp shortly before its arrival is on our clock. Any other is shifted onto it.

    The shift is the least delay seen, so jitter on the way does not reach the capture times.
    """

    def __init__(self) -> None:
        self._stamp_ns = 0
        self._shift_ns = 0
        self._late_since_ns: int | None = None

    @property
    def is_ours(self) -> bool:
        return self._shift_ns == 0

    def capture_ns(self, stamp_ns: int, arrival_ns: int) -> int:
        """Never later than `arrival_ns`, nor more than MAX_AGE_NS before it."""
        earlier_ns, self._stamp_ns = self._stamp_ns, stamp_ns
        elapsed_ns, delay_ns = stamp_ns - earlier_ns, arrival_ns - stamp_ns
        late = delay_ns - self._shift_ns > MAX_AGE_NS
        since_ns, self._late_since_ns = self._late_since_ns or arrival_ns, None
        if late and earlier_ns and elapsed_ns > 0 and arrival_ns - since_ns < HELD_UP_NS:
            self._late_since_ns = since_ns  # an old picture must not pass for a fresh one
            return arrival_ns - MAX_AGE_NS
        if elapsed_ns > 0 and 0 <= delay_ns <= MAX_AGE_NS:
            self._shift_ns = 0
        elif elapsed_ns <= 0 or late:  # stuck, or it jumped
            self._shift_ns = delay_ns
        else:
            self._shift_ns = min(self._shift_ns + round(elapsed_ns * DRIFT), delay_ns)
        return stamp_ns + self._shift_ns
