"""The opening between the lids, from how deep inside it the lid network puts each point."""

import math

import cv2
import numpy as np

from edge.tracking.eye.layout import CELL_PX, DEPTH_POINTS_PX, IRIS_PX, WINDOW_PX
from edge.tracking.eye.pupil import Disc
from edge.tracking.eye.views import sampled

SIDE = WINDOW_PX // 2  # of the picture of depths
CHORDS, CHORD_REACH, CHORD_STEP = 16, 11, 0.5  # directions; lengths are in that picture's pixels
MARGIN_PX, LEAST_WATCHED = 2.5, 12
# Of the watched shades' spread. It falls with each frame, so that a slow lid is not left behind.
LEAST_CHANGE, PATIENCE = 0.27, 0.9

_IN_ROWS = np.lexsort(np.array(DEPTH_POINTS_PX).T).reshape(SIDE, SIDE)
_HEADINGS = np.exp(1j * np.pi * np.arange(CHORDS) / CHORDS)[:, None]
_CHORDS = (_HEADINGS * np.arange(-CHORD_REACH, CHORD_REACH + 0.1, CHORD_STEP)).astype(np.complex64)
_ALONG = np.ones(_CHORDS.shape[1], np.float32)
_LINES = np.arange(3, WINDOW_PX, 4) - WINDOW_PX / 2
_BLOCKS = np.add.outer(_LINES + 1j * _LINES[:, None], (1, -1, 1j, -1j)).astype(np.complex64)
_BLOCKS = _BLOCKS.reshape(-1, 4)


class Opening:
    def __init__(self, pixels: np.ndarray, window: Disc, values: np.ndarray) -> None:
        self._window, self._step_px = window, window.width / IRIS_PX
        self.depths = values.take(_IN_ROWS) * CELL_PX  # in the window's pixels
        self._leave_out_beyond(pixels.shape)
        self.gap_px = 2 * self._step_px * self._shortest_chord()

        # Only the margins are watched, because the eye moves far more often than the lids do.
        margins = _BLOCKS.compress((np.abs(self.depths[1::2, 1::2]) < MARGIN_PX).ravel(), 0)
        watched = margins if len(margins) > LEAST_WATCHED else _BLOCKS
        self._watched = _points(watched * self._step_px + complex(window.x, window.y))
        self._shades = self._shades_in(pixels)
        spread = float(cv2.meanStdDev(self._shades)[1][0, 0])
        self._least_change = LEAST_CHANGE * spread * math.sqrt(self._shades.size)

    def still_holds_in(self, pixels: np.ndarray) -> bool:
        """Whether the next frame shows the same as the one that it was measured in."""
        self._least_change *= PATIENCE
        return cv2.norm(self._shades_in(pixels), self._shades) <= self._least_change

    def depth_px(self, x: float, y: float) -> float:
        """How far inside the lids a point of the frame lies."""
        column, row = (
            min(max(int(offset / self._step_px / 2 + SIDE / 2), 0), SIDE - 1)
            for offset in (x - self._window.x, y - self._window.y)
        )
        return self.depths.item(row, column) * self._step_px

    def _leave_out_beyond(self, shape: tuple[int, ...]) -> None:
        """The network knows nothing of what lies outside the frame."""
        step_px, middles = 2 * self._step_px, (self._window.y, self._window.x)
        for lines, middle, side in zip((self.depths, self.depths.T), middles, shape, strict=False):
            start = SIDE / 2 - middle / step_px
            if (first := round(start)) > 0:
                lines[:first] = -CELL_PX
            if (last := round(start + side / step_px)) < SIDE:
                lines[max(0, last) :] = -CELL_PX

    def _shortest_chord(self) -> float:
        """Through the deepest place. Where the depths cross 0 is surer than the depths are."""
        chords = _points(_CHORDS + complex(*cv2.minMaxLoc(cv2.blur(self.depths, (3, 3)))[3]))
        inside = np.minimum(np.maximum(sampled(self.depths, chords), -0.5), 0.5)
        shortest = (min(inside.dot(_ALONG).tolist()) + len(_ALONG) / 2) * CHORD_STEP
        deepest = cv2.minMaxLoc(self.depths)[1]
        return max(0.0, min(shortest, 1.15 * deepest))  # a wide, shallow patch is only doubt

    def _shades_in(self, pixels: np.ndarray) -> np.ndarray:
        samples = sampled(pixels, self._watched)
        return cv2.reduce(samples.reshape(len(samples), -1), 1, cv2.REDUCE_AVG, None, cv2.CV_32F)


def _points(places: np.ndarray) -> np.ndarray:
    """Pairs of x and y, from complex64."""
    return places[..., None].view(np.float32)
