"""The lid network's reading of a window on the eye: lids, iris, corners and a rough pupil."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye import layout
from edge.tracking.eye.layout import CELL_PX, IRIS_PX, WINDOW_PX
from edge.tracking.eye.pupil import Disc, bounded_exp, minor_and_angle
from edge.tracking.eye.views import close_up
from edge.tracking.tracker import Steps

CELLS = WINDOW_PX // CELL_PX
SETTLED_OFFSET, SETTLED_LOG_SIZE = 0.4, 0.18  # in iris widths; beyond these, it looks again
LEAST_CORNER_SCORE = -1.0
THUMBNAIL_PX = 24
# Of a thumbnail's own spread. A lid that moves by a fiftieth of the iris changes it about so much.
LEAST_CHANGE = 0.08

Point = tuple[float, float]
_DEPTH_X, _DEPTH_Y = np.array(layout.DEPTH_POINTS_PX, np.float32).T.copy()


class Iris(NamedTuple):
    """As a pupil's ellipse. It includes the parts behind the lids."""

    x: float
    y: float
    major: float
    minor: float
    angle_deg: float


class EyeOutline(NamedTuple):
    iris: Iris | None  # None while the lids are shut
    corners: tuple[Point, ...]  # those that are in view, from left to right


class Lids:
    """What one window showed. Lengths and places are in the frame's pixels."""

    def __init__(self, pixels: np.ndarray, window: Disc, values: np.ndarray) -> None:
        self.window, self._step_px = window, window.width / IRIS_PX
        self.hidden, self.shut, self.present = values[: layout.LOGITS].tolist()
        self._maps = values[layout.LOGITS : -layout.DEPTHS].reshape(layout.LID_MAPS, -1)
        self._depths = values[-layout.DEPTHS :]
        self._best = int(self._maps[layout.SCORE].argmax())
        cell, cell_px = self._maps[:, self._best].tolist(), CELL_PX * self._step_px
        x, y = self._point(self._best, *cell[layout.PUPIL_OFFSET])
        self.pupil = Disc(x, y, bounded_exp(max(cell[layout.PUPIL_SIZE])) * cell_px)
        self.iris_px = bounded_exp(cell[layout.IRIS_SIZE]) * cell_px
        self.aperture_px = 2 * cell_px * max(0.0, self._deepest(pixels.shape))

        reach = 1.2 * window.width
        self._area = tuple(
            slice(min(max(int(middle - reach), 0), side - 1), max(int(middle + reach), 0) + 1)
            for middle, side in zip((window.y, window.x), pixels.shape, strict=False)
        )
        self._thumbnail = self._shrunk(pixels)
        spread = float(cv2.meanStdDev(self._thumbnail)[1][0, 0])
        self._least_change = LEAST_CHANGE * spread * math.sqrt(self._thumbnail.size)

    def still_hold_in(self, pixels: np.ndarray) -> bool:
        """Whether another frame shows the same as the one that they were measured in."""
        return cv2.norm(self._shrunk(pixels), self._thumbnail) <= self._least_change

    @property
    def next_window(self) -> Disc:
        if self.hidden > 0:
            return self.window
        return Disc(self.pupil.x, self.pupil.y, self.iris_px)

    @property
    def settled(self) -> bool:
        """Whether the window fitted the eye."""
        window, better = self.window, self.next_window
        near = window.distance_px(better) < SETTLED_OFFSET * window.width
        return near and abs(math.log(better.width / window.width)) < SETTLED_LOG_SIZE

    def depth_px(self, x: float, y: float) -> float:
        """How far inside the lids a point lies."""
        column, row = (
            min(max(int((offset / self._step_px + WINDOW_PX / 2) / 2), 0), WINDOW_PX // 2 - 1)
            for offset in (x - self.window.x, y - self.window.y)
        )
        grid = 2 * (row % 2) + column % 2
        index = (grid * layout.DEPTH_GRID + row // 2) * layout.DEPTH_GRID + column // 2
        return self._depths.item(index) * CELL_PX * self._step_px

    def outline(self, left: float, top: float) -> EyeOutline:
        """For a frame in which the pixels that were looked at begin at `left`, `top`."""
        cell = self._maps[:, self._best].tolist()
        x, y = self._point(self._best, *cell[layout.IRIS_OFFSET])
        minor, angle_deg = minor_and_angle(self.iris_px, *cell[layout.IRIS_STRETCH])
        corners: list[Point] = []
        scores = self._maps[layout.CORNER_SCORE]
        for index in np.argsort(-scores)[: np.count_nonzero(scores > LEAST_CORNER_SCORE)].tolist():
            corner = self._point(index, *self._maps[layout.CORNER_OFFSET, index].tolist())
            if all(math.dist(corner, other) > self.window.width for other in corners):
                corners.append(corner)
        return EyeOutline(
            None if self.shut > 0 else Iris(x + left, y + top, self.iris_px, minor, angle_deg),
            tuple(sorted((x + left, y + top) for x, y in corners[:2])),
        )

    def _point(self, cell: int, right: float, down: float) -> Point:
        row, column = divmod(cell, CELLS)
        middle, cell_px = (CELLS - 1) / 2, CELL_PX * self._step_px
        x, y = column - middle + right, row - middle + down
        return self.window.x + x * cell_px, self.window.y + y * cell_px

    def _deepest(self, shape: tuple[int, ...]) -> float:
        """Of the points in the frame; the network knows nothing of the others."""
        x, y, step_px = self.window.x, self.window.y, self._step_px
        across = (-x / step_px < _DEPTH_X) & ((shape[1] - x) / step_px > _DEPTH_X)
        down = (-y / step_px < _DEPTH_Y) & ((shape[0] - y) / step_px > _DEPTH_Y)
        return float(self._depths.max(where=across & down, initial=0))

    def _shrunk(self, pixels: np.ndarray) -> np.ndarray:
        fine = cv2.resize(pixels[self._area], (2 * THUMBNAIL_PX, 2 * THUMBNAIL_PX))
        return cv2.resize(fine, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA)


def see_lids(network: Runner, pixels: np.ndarray, window: Disc, looks: int = 1) -> Steps[Lids]:
    """`window` has the iris's expected place and width."""
    for _ in range(looks):
        view = close_up(pixels, window.x, window.y, window.width / IRIS_PX, WINDOW_PX)
        lids = Lids(pixels, window, (yield network, view).copy())
        if lids.settled:
            break
        window = lids.next_window
    return lids
