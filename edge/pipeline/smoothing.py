"""Steadies gaze during fixations and lets saccades through on their first sample."""

from dataclasses import replace
from math import exp, hypot

from edge.tracking.running_median import RunningMedian
from firmware_bridge.sample import GazeSample

MEMORY_NS = 50_000_000
JUMP_NOISES = 2.0  # median steps; about 3.3 standard deviations of white noise


class GazeSmoother:
    """A running mean that starts anew whenever gaze lies further from it than noise explains.

    So the result is never further than that from the measured gaze, whatever the eye does.
    """

    def __init__(self) -> None:
        self._last: tuple[int, float, float] | None = None
        self._mean_x = self._mean_y = self._weight = 0.0
        self._noise_px = RunningMedian(start=1.0, floor=0.01)

    def smooth(self, sample: GazeSample) -> GazeSample:
        x, y, last = sample.gaze_x, sample.gaze_y, self._last
        if x is None or y is None:
            self._last = None
            return sample
        self._last = sample.capture_ns, x, y
        if last is None:
            self._weight = 0.0
        else:
            elapsed_ns = abs(sample.capture_ns - last[0])
            jumped = hypot(x - self._mean_x, y - self._mean_y) > JUMP_NOISES * self._noise_px.value
            self._weight *= 0.0 if jumped else exp(-elapsed_ns / MEMORY_NS)
            self._noise_px.add(hypot(x - last[1], y - last[2]), elapsed_ns)
        past = self._weight / (self._weight + 1)
        self._weight += 1
        self._mean_x = x + past * (self._mean_x - x)
        self._mean_y = y + past * (self._mean_y - y)
        return replace(sample, gaze_x=self._mean_x, gaze_y=self._mean_y)
