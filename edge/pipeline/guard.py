"""Notices a knock in the frame loop, by comparing a few points of skin with checked frames."""

import math
from collections.abc import Sequence
from functools import cache
from random import Random

import cv2
import numpy as np

from calibration.move import Move
from calibration.sketch import DARK_LEVEL, SIDE
from edge.calibrating.seat import Glimpses

THUMBNAIL = SIDE // 2
POINTS = 384
MIN_LIKENESS, MAX_RIVALRY = 0.38, 0.03
CONTRAST = 0.015  # more counts no more, so that a glint outweighs no wrinkle
MARGIN = 3


class Guard:
    def __init__(self, glimpses: Glimpses) -> None:
        self.glimpses = glimpses
        self._size = thumbnail_size(glimpses.frame_size)
        steps = [down * self._size[0] + across for down in (0, -1, 1) for across in (0, -1, 1)]
        self._points = np.add.outer(steps, glimpses.points)
        looks = np.array([np.frombuffer(bytes.fromhex(it), np.int8) for it in glimpses.looks])
        self._looks = (looks / (np.linalg.norm(looks, axis=1, keepdims=True) + 1)).T.astype("f4")

    def passes(self, pixels: np.ndarray) -> bool:
        """Whether the skin looks as it did, and does so better than if it had moved a little."""
        if pixels.shape[1::-1] != self.glimpses.frame_size:
            return False
        now = thumbnail(pixels).take(self._points)
        lengths = np.sqrt(np.einsum("ij,ij->i", now, now)) + 1e-9
        in_place, *moved = ((now @ self._looks).max(axis=1) / lengths).tolist()
        return in_place >= MIN_LIKENESS and in_place + MAX_RIVALRY >= max(moved)


def thumbnail_size(frame_size: tuple[int, ...]) -> tuple[int, int]:
    width, height = frame_size
    across = round(THUMBNAIL * math.sqrt(width / height))
    return max(across, 4 * MARGIN), max(round(across * height / width), 4 * MARGIN)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Its detail, within ±CONTRAST. Two halvings are far quicker than one exact reduction."""
    width, height = thumbnail_size(pixels.shape[1::-1])
    double = cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(double, (width, height), interpolation=cv2.INTER_AREA)
    grey = (small if small.ndim == 2 else small[..., 1]) + np.float32(DARK_LEVEL)
    grey /= cv2.blur(grey, (3, 3))
    grey -= 1
    return np.minimum(np.maximum(grey, -CONTRAST, out=grey), CONTRAST, out=grey)


def glimpses_of(
    thumbnails: Sequence[np.ndarray],
    frame_size: tuple[int, int],
    steadiness: np.ndarray,
    placement: Move,
) -> Glimpses:
    """Draws the points by their `steadiness`, whose cells `placement` takes to the frame."""
    size = thumbnail_size(frame_size)
    onto = placement.then(Move.resizing(frame_size, size))
    chances = cv2.warpAffine(steadiness, onto.matrix, size) + 1e-9
    lots = chances.ravel() / _odds(size)
    count = min(POINTS, (size[0] - 2 * MARGIN) * (size[1] - 2 * MARGIN))
    points = np.sort(np.argpartition(-lots, count)[:count])
    looks = np.rint(np.array([it.take(points) for it in thumbnails]) * 127 / CONTRAST).astype("i1")
    return Glimpses(frame_size, tuple(points.tolist()), tuple(it.tobytes().hex() for it in looks))


@cache
def _odds(size: tuple[int, int]) -> np.ndarray:
    """Against drawing each point. They are the same every time, and rule out the margin."""
    draw = Random(0).expovariate  # numpy's generators take two megabytes to import
    odds = [[draw(1) for _ in range(size[0] - 2 * MARGIN)] for _ in range(size[1] - 2 * MARGIN)]
    return np.pad(odds, MARGIN, constant_values=np.inf).ravel()
