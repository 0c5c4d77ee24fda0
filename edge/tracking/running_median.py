"""The noise level of a stream, which its occasional saccades hardly move."""

from math import exp

MEMORY_NS = 500_000_000
MAX_RATE = 0.1


class RunningMedian:
    """Of positive values. Equal steps up and down, larger at first, settle on the median."""

    def __init__(self, start: float, floor: float) -> None:
        self.value = start
        self._floor = floor
        self._count = 0

    def add(self, value: float, elapsed_ns: int) -> None:
        self._count += 1
        rate = max(min(elapsed_ns / MEMORY_NS, MAX_RATE), self._count**-0.75)
        self.value = max(self.value * exp(rate if value > self.value else -rate), self._floor)
