"""How far reported pupils lie from labelled ones, and how steady they are."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from edge.tracking.eye.hits import HIT_PX, REFERENCE_DIAGONAL_PX


class Centre(Protocol):
    @property
    def x(self) -> float | None: ...

    @property
    def y(self) -> float | None: ...


def error_px(found: Centre, truth: Centre, shape: tuple[int, ...]) -> float:
    """At the reference diagonal. No answer is infinitely far."""
    if found.x is None or found.y is None or truth.x is None or truth.y is None:
        return math.inf
    distance = math.hypot(found.x - truth.x, found.y - truth.y)
    return distance * REFERENCE_DIAGONAL_PX / math.hypot(*shape[:2])


def hit_percent(errors_px: Sequence[float] | np.ndarray, within_px: float = HIT_PX) -> float:
    return 100 * float(np.mean(np.asarray(errors_px) <= within_px))


def jitter_px(centres: Iterable[Centre]) -> float:
    """The RMS step between consecutive frames, in the frame's own pixels. Gaps are not bridged."""
    points = np.array([(centre.x, centre.y) for centre in centres], float)
    return float(np.sqrt(np.nanmean(np.square(np.diff(points, axis=0)).sum(axis=1))))
