"""Other projects' pupil detectors, timed beside ours on the same decoded frames."""

from collections.abc import Callable, Sequence
from contextlib import closing
from time import perf_counter_ns
from typing import Any

import numpy as np

from benchmarks.pipeline import spread_ms
from edge.inference.backends import Backend
from edge.tracking.trackers import open_tracker

TURN_FRAMES = 100  # detectors take turns, so that a change in clock speed touches all alike
LEAST_FRAMES = 1000
Detect = Callable[[np.ndarray], Any]


def open_peers() -> dict[str, Detect]:
    try:
        from cheshm.pupil_detectors.PuReST import PuReST
        from pupil_detectors import Detector2D
    except ModuleNotFoundError as error:
        raise ValueError(
            # Their own requirements would bring a second OpenCV.
            "--peers needs: pip install --no-deps pupil-detectors cheshm cysignals"
        ) from error
    return {"Detector2D": Detector2D().detect, "PuReST": PuReST().detect}


def time_beside(
    peers: dict[str, Detect], backend: Backend, frames: Sequence[np.ndarray]
) -> dict[str, dict[str, float]]:
    played = list(frames) * -(-LEAST_FRAMES // len(frames))
    with closing(open_tracker(backend.models, backend.open_runner)) as tracker:
        detectors = {"gazed": tracker.track, **peers}
        times_ns: dict[str, list[int]] = {name: [] for name in detectors}
        for start in range(0, len(played), TURN_FRAMES):
            for name, detect in detectors.items():
                for pixels in played[start : start + TURN_FRAMES]:
                    started_ns = perf_counter_ns()
                    detect(pixels)
                    times_ns[name].append(perf_counter_ns() - started_ns)
    return {name: spread_ms(values) for name, values in times_ns.items()}
