"""Rendering in worker processes, which stay free of torch to start quickly."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

Draw = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


class Examples(NamedTuple):
    images: np.ndarray  # (n, channels, height, width) uint8
    labels: np.ndarray  # (n, values) float32; NaN is unknown


def stack(pairs: list[tuple[np.ndarray, np.ndarray]]) -> Examples:
    images, labels = zip(*pairs, strict=True)
    return Examples(np.stack(images), np.stack(labels).astype(np.float32))


def draw_examples(draw: Draw, seed: tuple[int, ...], count: int) -> Examples:
    rng = np.random.default_rng(seed)
    return stack([draw(rng) for _ in range(count)])


def prepare_worker() -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
