"""Whether a runner answers as ONNX Runtime does, and how fast, without camera or data."""

import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from edge.inference.onnx_runner import OnnxRunner
from edge.inference.runner import MAX_BATCH, Runner

PROBES = 24
TOLERANCE = 0.05  # of an output's range over the probes
FRAME_S = 0.005
TIMED_RUNS = 40


def probe_images(shape: tuple[int, int, int], count: int = PROBES) -> np.ndarray:
    """Dark discs of many places, sizes and contrasts, so that every output has a range."""
    random = np.random.default_rng(0)
    y, x = np.indices(shape[1:]) / np.reshape(shape[1:], (2, 1, 1))
    low, high = (0.3, 0.3, 0.06, 5, 90), (0.7, 0.7, 0.3, 60, 230)
    images = [
        np.where(np.hypot(x - centre_x, y - centre_y) < radius, dark, bright)
        + random.normal(0, 3, shape)
        for centre_x, centre_y, radius, dark, bright in random.uniform(low, high, (count, 5))
    ]
    return np.clip(images, 0, 255).astype(np.uint8)


def check_against_onnx(runner: Runner, model: Path) -> None:
    """Allows rounding, and an odd image on which it tips a tie between two peaks."""
    images = probe_images(runner.input_shape)
    with closing(OnnxRunner(model)) as reference:
        expected = _answers(reference, images, 1)
    spread = np.ptp(expected, axis=0)
    allowed = TOLERANCE * np.maximum(spread, np.median(spread)) + 0.01
    for batch in range(1, MAX_BATCH + 1):
        answers = _answers(runner, images, batch)
        errors = np.quantile(np.abs(answers - expected), 0.75, axis=0)
        if not (np.isfinite(answers).all() and (errors <= allowed).all()):
            raise RuntimeError(
                f"the engine for {model} does not answer as ONNX Runtime does; "
                "use another precision, or --backend onnxruntime"
            )


def pair_time_us(runner: Runner) -> float:
    """The median for a pair of eyes at camera rate, since a GPU slows its clock between frames."""
    images = probe_images(runner.input_shape, MAX_BATCH)
    times_ns = []
    for _ in range(TIMED_RUNS):
        time.sleep(FRAME_S)
        start_ns = time.perf_counter_ns()
        runner.run(images)
        times_ns.append(time.perf_counter_ns() - start_ns)
    return statistics.median(times_ns) / 1e3


def _answers(runner: Runner, images: np.ndarray, batch: int) -> np.ndarray:
    starts = range(0, len(images), batch)
    return np.concatenate([runner.run(images[i : i + batch]).copy() for i in starts])
