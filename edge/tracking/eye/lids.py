"""The lid network's reading of a window on the eye: lids, iris, corners and a rough pupil."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye import layout
from edge.tracking.eye.layout import CELL_PX, IRIS_PX, WINDOW_PX
from edge.tracking.eye.limbus import limbus_factor
from edge.tracking.eye.pupil import Disc, bounded_exp, minor_and_angle
from edge.tracking.eye.views import close_up
from edge.tracking.tracker import Steps

CELLS = WINDOW_PX // CELL_PX
DEPTH_SIDE = WINDOW_PX // 2
SETTLED_OFFSET, SETTLED_LOG_SIZE = 0.4, 0.18  # in iris widths; beyond these, it looks again
LEAST_CORNER_SCORE = -1.0
CLEAR_DEPTH_PX = 1.5  # in the window
MARGIN_PX, LEAST_WATCHED = 2.5, 12
# Of the watched shades' spread. It falls with each frame, so that a slow lid is not left behind.
LEAST_CHANGE, PATIENCE = 0.27, 0.9

CHORDS, CHORD_STEP = 16, 0.5  # directions, and cells of the depths between samples

Point = tuple[float, float]
_HEADINGS = np.exp(1j * np.pi * np.arange(CHORDS) / CHORDS)[:, None]
_CHORDS = (
    (_HEADINGS * np.arange(-11, 11.1, CHORD_STEP)).astype(np.complex64)[..., None].view(np.float32)
)
_LINES = np.arange(WINDOW_PX // 4) * 4 + 3 - WINDOW_PX / 2
_BLOCKS = ((_LINES + 1j * _LINES[:, None])[..., None] + np.array([1, -1, 1j, -1j])).astype(
    np.complex64
)
_NO_MAP: Any = None
_IN_ROWS = np.lexsort(np.array(layout.DEPTH_POINTS_PX).T).reshape(DEPTH_SIDE, DEPTH_SIDE)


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
        self._depths = _depths_in_frame(values[-layout.DEPTHS :], window, pixels.shape)
        self._best = int(self._maps[layout.SCORE].argmax())
        cell, cell_px = self._maps[:, self._best].tolist(), CELL_PX * self._step_px
        x, y = self._point(self._best, *cell[layout.PUPIL_OFFSET])
        self.pupil = Disc(x, y, bounded_exp(max(cell[layout.PUPIL_SIZE])) * cell_px)
        self.iris_px = bounded_exp(cell[layout.IRIS_SIZE]) * cell_px
        self.aperture_px = 2 * self._step_px * _gap(self._depths)

        margins = _BLOCKS[np.abs(self._depths[1::2, 1::2]) < MARGIN_PX / CELL_PX]
        watched = (
            margins if len(margins) > LEAST_WATCHED else _BLOCKS.reshape(-1, 4)
        ) * self._step_px
        self._watched = (watched + complex(window.x, window.y))[..., None].view(np.float32)
        self._shades = self._shades_in(pixels)
        spread = float(cv2.meanStdDev(self._shades)[1][0, 0])
        self._least_change = LEAST_CHANGE * spread * math.sqrt(self._shades.size)

    def still_hold_in(self, pixels: np.ndarray) -> bool:
        """Whether the next frame shows the same as the one that they were measured in."""
        self._least_change *= PATIENCE
        return cv2.norm(self._shades_in(pixels), self._shades) <= self._least_change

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
            min(max(int((offset / self._step_px + WINDOW_PX / 2) / 2), 0), DEPTH_SIDE - 1)
            for offset in (x - self.window.x, y - self.window.y)
        )
        return self._depths.item(row, column) * CELL_PX * self._step_px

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

    def _point(self, cell: int, right: float, down: float) -> Point:
        row, column = divmod(cell, CELLS)
        middle, cell_px = (CELLS - 1) / 2, CELL_PX * self._step_px
        x, y = column - middle + right, row - middle + down
        return self.window.x + x * cell_px, self.window.y + y * cell_px

    def fit_iris(self, view: np.ndarray) -> None:
        cell = self._maps[:, self._best].tolist()
        x, y = self._point(self._best, *cell[layout.IRIS_OFFSET])
        x, y = (x - self.window.x) / self._step_px, (y - self.window.y) / self._step_px
        radius, middle = self.iris_px / self._step_px / 2, (WINDOW_PX - 1) / 2
        short, angle_deg = minor_and_angle(radius, *cell[layout.IRIS_STRETCH])
        cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
        to_view = (cos * radius, -sin * short, x + middle), (sin * radius, cos * short, y + middle)
        clear = self._depths * (CELL_PX / CLEAR_DEPTH_PX) - 0.5
        self.iris_px *= limbus_factor(
            view, clear, np.array(to_view), self.pupil.width / self.iris_px
        )

    def _shades_in(self, pixels: np.ndarray) -> np.ndarray:
        """Along the lids' margins only, because the eye moves far more often than they do."""
        samples = cv2.remap(
            pixels, self._watched, _NO_MAP, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return cv2.reduce(
            samples if samples.ndim == 2 else samples[..., 0].copy(),
            1,
            cv2.REDUCE_AVG,
            None,
            cv2.CV_32F,
        )


def _depths_in_frame(values: np.ndarray, window: Disc, shape: tuple[int, ...]) -> np.ndarray:
    """As a picture. The network knows nothing of what lies outside the frame."""
    depths, step_px = values.take(_IN_ROWS), 2 * window.width / IRIS_PX
    for lines, middle, side in zip((depths, depths.T), (window.y, window.x), shape, strict=False):
        first = DEPTH_SIDE / 2 - middle / step_px
        lines[: max(0, round(first))] = -1
        lines[max(0, round(first + side / step_px)) :] = -1
    return depths


def _gap(depths: np.ndarray) -> float:
    """The shortest chord through the deepest place: where depths cross 0 is surer than they are."""
    place = cv2.minMaxLoc(cv2.blur(depths, (3, 3)))[3]
    deepest = max(0.0, float(depths.max())) * CELL_PX
    chords = cv2.remap(
        depths,
        _CHORDS + np.array(place, np.float32),
        _NO_MAP,
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_CONSTANT,
        -1,
    )
    shortest = float((chords * CELL_PX + 0.5).clip(0, 1).sum(1).min()) * CHORD_STEP
    return min(shortest, 1.15 * deepest)  # a wide, shallow patch is only the network's doubt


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
