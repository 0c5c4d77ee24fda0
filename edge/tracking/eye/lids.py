"""The lid network's reading of a window on the eye: lids, iris, corners and a rough pupil."""

import math
from typing import NamedTuple

import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye import layout
from edge.tracking.eye.layout import CELL_PX, IRIS_PX, WINDOW_PX
from edge.tracking.eye.limbus import limbus_factor
from edge.tracking.eye.opening import Opening
from edge.tracking.eye.pupil import Disc, bounded_exp, minor_and_angle
from edge.tracking.eye.views import close_up
from edge.tracking.tracker import Steps

CELLS = WINDOW_PX // CELL_PX
SETTLED_OFFSET, SETTLED_LOG_SIZE = 0.4, 0.18  # in iris widths; beyond these, it looks again
LEAST_CORNER_SCORE = -1.0
CLEAR_DEPTH_PX = 1.5  # in the window

Point = tuple[float, float]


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
        self.opening = Opening(pixels, window, values[-layout.DEPTHS :])
        self._best = int(self._maps[layout.SCORE].argmax())
        cell, cell_px = self._maps[:, self._best].tolist(), CELL_PX * self._step_px
        x, y = self._point(self._best, *cell[layout.PUPIL_OFFSET])
        self.pupil = Disc(x, y, bounded_exp(max(cell[layout.PUPIL_SIZE])) * cell_px)
        self.iris_px = bounded_exp(cell[layout.IRIS_SIZE]) * cell_px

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

    def outline(self, left: float, top: float, pupil: Point | None) -> EyeOutline:
        """For a frame in which the pixels that were looked at begin at `left`, `top`.

        The iris has moved with the `pupil`, and is not given without one.
        """
        cell, iris = self._maps[:, self._best].tolist(), None
        if pupil:
            x, y = self._point(self._best, *cell[layout.IRIS_OFFSET])
            x, y = x + pupil[0] - self.pupil.x + left, y + pupil[1] - self.pupil.y + top
            shape = minor_and_angle(self.iris_px, *cell[layout.IRIS_STRETCH])
            iris = Iris(x, y, self.iris_px, *shape)
        corners: list[Point] = []
        scores = self._maps[layout.CORNER_SCORE]
        for index in np.argsort(-scores)[: np.count_nonzero(scores > LEAST_CORNER_SCORE)].tolist():
            corner = self._point(index, *self._maps[layout.CORNER_OFFSET, index].tolist())
            if all(math.dist(corner, other) > self.window.width for other in corners):
                corners.append(corner)
        return EyeOutline(iris, tuple(sorted((x + left, y + top) for x, y in corners[:2])))

    def fit_iris(self, view: np.ndarray) -> None:
        cell = self._maps[:, self._best].tolist()
        x, y = self._point(self._best, *cell[layout.IRIS_OFFSET])
        x, y = (x - self.window.x) / self._step_px, (y - self.window.y) / self._step_px
        radius, middle = self.iris_px / self._step_px / 2, (WINDOW_PX - 1) / 2
        short, angle_deg = minor_and_angle(radius, *cell[layout.IRIS_STRETCH])
        cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
        to_view = (cos * radius, -sin * short, x + middle), (sin * radius, cos * short, y + middle)
        clear, pupil = self.opening.depths / CLEAR_DEPTH_PX - 0.5, self.pupil.width / self.iris_px
        self.iris_px *= limbus_factor(view, clear, np.array(to_view), pupil)

    def _point(self, cell: int, right: float, down: float) -> Point:
        row, column = divmod(cell, CELLS)
        middle, cell_px = (CELLS - 1) / 2, CELL_PX * self._step_px
        x, y = column - middle + right, row - middle + down
        return self.window.x + x * cell_px, self.window.y + y * cell_px


def see_lids(
    network: Runner, pixels: np.ndarray, window: Disc, looks: int = 1, refit: bool = True
) -> Steps[Lids]:
    """`window` has the iris's expected place and width. Without `refit`, that width is kept."""
    # Many cameras' outermost rows are black or hold data, and the window would repeat them.
    inset = min(3, min(pixels.shape[:2]) // 64)
    inner = pixels[inset : -inset or None, inset : -inset or None]
    for _ in range(looks):
        x, y = window.x - inset, window.y - inset
        view = close_up(inner, x, y, window.width / IRIS_PX, WINDOW_PX)
        lids = Lids(pixels, window, (yield network, view).copy())
        if not refit:
            lids.iris_px = window.width
        elif lids.hidden < 0:
            lids.fit_iris(view[0, 0])
        if lids.settled:
            break
        window = lids.next_window
    return lids
