"""How the headset sat: sketches of the skin around one eye, with the iris cut out."""

import base64
import zlib
from collections.abc import Sequence
from statistics import median  # numpy's would import its masked arrays, of over a megabyte
from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from calibration.move import Move
from calibration.shapes import Shapes
from calibration.sketch import SIDE, Sketch, inside
from calibration.stored import Point, Stored

MAX_GLANCES = 9
# In radii of the eyeball
IRIS_RADIUS, SAME_GAZE, OTHER_GAZE = 0.7, 0.04, 0.08
LEVELS, LEVEL_STEP = 3, 0.6  # on each side of zero
Cells = Annotated[int, Field(ge=SIDE // 4, le=4 * SIDE)]


class Memory(Stored):
    """The lids drag the skin as the eye turns, so there is a sketch for each of several glances."""

    size: tuple[Cells, Cells]
    cell_px: Point  # the step from a cell to the next in its row, in the eye image
    origin_px: Point  # of the first cell
    pupils: Annotated[tuple[Point, ...], Field(min_length=1, max_length=MAX_GLANCES)]  # in cells
    skin: str = Field(repr=False)  # a signed byte for each cell of each glance; zlib, base 64
    usual_score: Annotated[float, Field(ge=0, le=1)] = 0.85  # of a match, on the day it was made
    light: Annotated[float, Field(gt=0, le=255)] | None = None  # the mean grey level then
    shapes: Shapes | None = None

    @model_validator(mode="after")
    def _check(self) -> "Memory":
        if not 1e-3 < self.placement.scale < 1e4:
            raise ValueError("its cells have no sensible size")
        if self.shapes and not 1e-3 < Move.of(self.shapes.ball_move).scale < 1e4:
            raise ValueError("its eyeball has no sensible size")
        self.details()
        return self

    @classmethod
    def of(cls, sketches: Sequence[Sketch], radius_px: float) -> "Memory":
        """From sketches of one size, taken while the headset sat still."""
        placement, shape = sketches[0].placement, sketches[0].detail.shape
        radius = radius_px / placement.scale
        pupils, details = zip(*_glances(sketches, radius), strict=True)
        shown = [skin_mask(shape, pupil, radius) for pupil in pupils]
        levels = np.clip(np.rint(np.multiply(details, shown) / LEVEL_STEP), -LEVELS, LEVELS)
        return cls(
            size=(shape[1], shape[0]),
            cell_px=_point(placement.factor),
            origin_px=_point(placement.offset),
            pupils=tuple(_point(np.round(pupil, 2)) for pupil in pupils),
            skin=base64.b64encode(zlib.compress(levels.astype(np.int8).tobytes(), 9)).decode(),
        )

    @property
    def placement(self) -> Move:
        return Move(complex(*self.cell_px), complex(*self.origin_px))

    def details(self) -> np.ndarray:
        """(glances, rows, columns)"""
        shape = len(self.pupils), self.size[1], self.size[0]
        try:
            packed = base64.b64decode(self.skin)
            levels = zlib.decompressobj().decompress(packed, int(np.prod(shape)) + 1)
            return np.frombuffer(levels, np.int8).reshape(shape) * np.float32(LEVEL_STEP)
        except (ValueError, zlib.error):
            raise ValueError("its sketches of the skin cannot be read") from None

    def moved(self, skin_move: Move, ball_move: Move) -> "Memory":
        """After the eye has moved in its image."""
        return self._placed(skin_move, self.shapes and self.shapes.moved(ball_move))

    def resized(self, resizing: Move) -> "Memory":
        return self._placed(resizing, self.shapes and self.shapes.resized(resizing))

    def _placed(self, move: Move, shapes: Shapes | None) -> "Memory":
        factor, offset = self.placement.then(move)
        place = {"cell_px": _point(factor), "origin_px": _point(offset)}
        return self.model_copy(update={**place, "shapes": shapes})


def skin_mask(shape: tuple[int, ...], pupil: complex, radius: float) -> np.ndarray:
    return inside(shape) * beyond_iris(np.arange(shape[1]), np.arange(shape[0]), pupil, radius)


def beyond_iris(columns: np.ndarray, rows: np.ndarray, pupil: complex, radius: float) -> np.ndarray:
    across, down = columns - pupil.real, rows - pupil.imag
    return across * across > ((IRIS_RADIUS * radius) ** 2 - down * down)[:, None]


def _glances(sketches: Sequence[Sketch], radius: float) -> list[tuple[complex, np.ndarray]]:
    """Spread over the directions of gaze, each the mean of sketches that are typical of it."""
    pupils = np.array([sketch.pupil for sketch in sketches])
    details = np.array([sketch.detail for sketch in sketches], np.float32)
    apart = abs(pupils[:, None] - pupils) / radius
    # A half blink, a grimace or a false pupil resembles few of the sketches near it.
    flat = details.reshape(len(details), -1)
    flat = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6)
    likeness = np.sort(flat @ flat.T, axis=1)[:, -min(3, len(flat))]
    typical = likeness >= 0.8 * median(likeness.tolist())
    company = ((apart < SAME_GAZE) & typical).sum(axis=1) * typical
    chosen = [int(company.argmax())]
    while len(chosen) < MAX_GLANCES:
        novelty = apart[chosen].min(axis=0)
        merit = novelty * (novelty > OTHER_GAZE) * company**0.25
        if not merit.any():
            break
        chosen.append(int(merit.argmax()))
    groups = (apart[chosen] < SAME_GAZE) & typical
    return [(complex(pupils[group].mean()), details[group].mean(axis=0)) for group in groups]


def _point(number: complex) -> tuple[float, float]:
    return float(number.real), float(number.imag)
