"""Whether a runner answers as ONNX Runtime does, and how fast, without camera or data."""

import time
from collections.abc import Sequence

import numpy as np

from edge.inference.runner import MAX_BATCH, Runner

PROBES = 24
TOLERANCE = 0.05  # of an output's range over the probes
ROUNDINGS = 3  # times the most that rounding another way changes an output on the probes
CLEARLY_FASTER = 0.9  # for all networks together, as a share of the rival's time
NOT_SLOWER = 1.05  # for each one, as a tracker may run one far more often than another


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


def allowed_errors(expected: np.ndarray, rounded_otherwise: np.ndarray) -> np.ndarray:
    """For each output, from two right ways of answering the probes.

    In INT8 they differ: one rounding that tips the other way changes all the later ones.
    """
    spread = np.ptp(expected, axis=0)
    rounding = np.abs(rounded_otherwise - expected).max(axis=0)
    return TOLERANCE * np.maximum(spread, np.median(spread)) + ROUNDINGS * rounding + 0.01


def disagreement(answers: np.ndarray, expected: np.ndarray, allowed: np.ndarray) -> float:
    """How much of its allowance the worst output uses; over 1 is wrong.

    A quarter of the probes may differ more, as rounding can tip a tie between two peaks.
    """
    if not np.isfinite(answers).all():
        return float("inf")
    errors = np.quantile(np.abs(answers - expected), 0.75, axis=0)
    return float((errors / allowed).max())


def is_clearly_faster(times_us: Sequence[float], rival_us: Sequence[float]) -> bool:
    """Both have a time for each network."""
    none_slower = all(
        own <= NOT_SLOWER * other for own, other in zip(times_us, rival_us, strict=True)
    )
    return none_slower and sum(times_us) <= CLEARLY_FASTER * sum(rival_us)


def pair_times_us(
    runners: Sequence[Runner], rounds: int, pause_s: float = 0.0, most_s: float = float("inf")
) -> np.ndarray:
    """(rounds, runners), for a pair of eyes. They take turns, so that all meet the same load."""
    images = [probe_images(runner.input_shape, MAX_BATCH) for runner in runners]
    times_ns: list[list[int]] = []
    until_s = time.monotonic() + most_s
    while len(times_ns) < rounds and (len(times_ns) < 3 or time.monotonic() < until_s):
        times_ns.append([])
        for runner, pair in zip(runners, images, strict=True):
            if pause_s:
                time.sleep(pause_s)
            start_ns = time.perf_counter_ns()
            runner.run(pair)
            times_ns[-1].append(time.perf_counter_ns() - start_ns)
    return np.array(times_ns) / 1e3
