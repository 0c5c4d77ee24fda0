"""How the stream has been doing lately."""

import time
from collections import deque
from typing import NamedTuple

from edge.core.services import Service
from edge.core.status import StreamStatus
from firmware_bridge.sample import GazeSample, NoGaze

WINDOW_NS = 2_000_000_000
HEALTHY_NS = 1_000_000_000
SILENCE_NS = 100_000_000
MAX_SAMPLES = 1000


class _Gist(NamedTuple):
    """Of a sample, which is ten times as large."""

    capture_ns: int
    latency_ns: int
    tracked: bool
    valid: bool
    reason: NoGaze | None


class Monitor(Service):
    def __init__(self) -> None:
        self._samples: deque[_Gist] = deque(maxlen=MAX_SAMPLES)

    def on_sample(self, sample: GazeSample) -> None:
        times_ns, tracked = (
            (sample.capture_ns, sample.latency_ns),
            bool(sample.left or sample.right),
        )
        self._samples.append(_Gist(*times_ns, tracked, sample.valid, sample.reason))

    def status(self) -> StreamStatus:
        now_ns = time.monotonic_ns()
        recent = [s for s in self._samples.copy() if now_ns - s.capture_ns < WINDOW_NS]
        tracked = [sample for sample in recent if sample.tracked]
        span_ns = tracked[-1].capture_ns - tracked[0].capture_ns if tracked else 0
        if tracked:  # a short burst followed by silence is not a high rate
            span_ns = max(span_ns, now_ns - tracked[0].capture_ns - SILENCE_NS)
        return {
            "healthy": bool(tracked) and now_ns - tracked[-1].capture_ns < HEALTHY_NS,
            "rate_hz": (len(tracked) - 1) * 1e9 / span_ns if span_ns else 0.0,
            "valid_share": sum(sample.valid for sample in recent) / max(len(recent), 1),
            "reason": recent[-1].reason if recent else None,
            "latency_ms": _spread([sample.latency_ns / 1e6 for sample in tracked]),
        }


def _spread(values: list[float]) -> dict[str, float] | None:
    if not values:
        return None
    values.sort()
    count = len(values)
    return {"p50": values[count // 2], "p99": values[count * 99 // 100], "max": values[-1]}
