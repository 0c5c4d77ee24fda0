"""Where the eye's corners and the skin around them lie in the image.

They move with the eyeball when the headset slips, and stay put when the eye turns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from calibration.eyeball import EyeMap

# In a sketch's pixels, which are about a third of a millimetre.
BALL_RADIUS = 32
WINDOW = 2 * BALL_RADIUS  # each way from the pupil of an eye that looks ahead
IRIS_RADIUS = 20
REACH = 24
BORDER = 4
STEADY_VARIANCE = 0.02
MIN_SIDE = 32


class Match(NamedTuple):
    shift_px: np.ndarray  # in the eye image
    score: float  # a weighted correlation, at most 1
    lead: float  # over the score at the shift that is in force


class Sketcher:
    """Reduces an eye image to its fine detail, whatever the exposure."""

    def __init__(self, eye: EyeMap, size: tuple[int, int]) -> None:
        ahead_px = eye.pupils_px(np.array([[0.0, 0.0, 1.0]]))[0]
        step_px = eye.radius_px / BALL_RADIUS
        corners = np.clip([ahead_px - WINDOW * step_px, ahead_px + WINDOW * step_px], 0, size)
        self._low, self._high = corners.astype(int)
        self._size = np.maximum((self._high - self._low) / step_px, 1).astype(int)
        self.step_px = (self._high - self._low) / self._size
        self.usable = bool(self._size.min() >= MIN_SIDE)

    def sketch(self, pixels: np.ndarray) -> np.ndarray:
        window = pixels[self._low[1] : self._high[1], self._low[0] : self._high[0]]
        small = cv2.resize(window, self._size.tolist(), interpolation=cv2.INTER_AREA)
        grey = np.atleast_3d(small).mean(axis=2, dtype=np.float32)
        wide = cv2.GaussianBlur(grey, (0, 0), 2.0)
        detail = (cv2.GaussianBlur(grey, (0, 0), 0.8) - wide) / (wide + 20)
        return detail / np.hypot(detail, np.float32(0.01))  # so a glint outweighs no wrinkle

    def place(self, point_px: tuple[float, float]) -> list[int]:
        return ((point_px - self._low) / self.step_px).astype(int).tolist()


class Anchor:
    """What held still over some seconds of sketches, away from the iris."""

    def __init__(self, sketches: Sequence[np.ndarray], pupils: Sequence[list[int]]) -> None:
        look = np.median(sketches, axis=0)
        variance = cv2.GaussianBlur(np.mean((sketches - look) ** 2, axis=0), (0, 0), 2)
        self._inside = np.pad(np.ones(np.subtract(look.shape, 2 * BORDER), np.float32), BORDER)
        self._weights = self._inside * (STEADY_VARIANCE / (variance + STEADY_VARIANCE)) ** 2
        for pupil in pupils:
            cv2.circle(self._weights, pupil, IRIS_RADIUS, (0,), -1)
        self._look = look * self._weights
        self._energy = _correlate(self._inside, look * self._look)

    def match(
        self, sketches: Sequence[np.ndarray], step_px: np.ndarray, now_px: np.ndarray
    ) -> Match:
        """`now_px` is the shift in force. A best match at the edge of the search scores 0."""
        look = np.median(sketches, axis=0) * self._inside
        energy = _correlate(look * look, self._weights) * self._energy
        scores = _correlate(look, self._look) / np.sqrt(np.maximum(energy, 1.0))
        y, x = divmod(int(scores.argmax()), len(scores))
        if max(abs(x - REACH), abs(y - REACH)) == REACH:
            return Match(now_px, 0.0, 0.0)
        peak = np.array(
            [x + _vertex(scores[y, x - 1 : x + 2]), y + _vertex(scores[y - 1 : y + 2, x])]
        )
        held = cv2.getRectSubPix(scores, (1, 1), (now_px / step_px + REACH).tolist()).item()
        return Match((peak - REACH) * step_px, float(scores[y, x]), float(scores[y, x] - held))


def _correlate(image: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return cv2.matchTemplate(np.pad(image, REACH), pattern, cv2.TM_CCORR)


def _vertex(three: np.ndarray) -> float:
    """How far the top of a parabola lies from the middle value."""
    before, middle, after = three.tolist()
    return (after - before) / (2 * (2 * middle - before - after) + 1e-9)
