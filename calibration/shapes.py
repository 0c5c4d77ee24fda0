"""Where the eyeball lies, from the pupil's shapes now and on the day of the calibration.

Shapes alone place a ball roughly. Their errors are much the same on both days, and so cancel.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from calibration.ball import Ball
from calibration.ball_fit import SHAPE_KNEE, SLIP_DEVIATIONS, BallFit, Look, Optics
from calibration.ball_learner import LEAST_MISFIT, LEAST_SPREAD, MOST_DEVIATION, MOST_MISFIT
from calibration.move import STILL, Move, Quad
from calibration.stored import Number, Point, Stored

MIN_LOOKS, MAX_LOOKS = 8, 64
FIT_STEPS, LOCATING_STEPS = 12, 4
SHARED_ERROR = 0.4  # the part of a shape's misfit that no number of looks averages away
FLOOR_PX = 0.3
Positive = Annotated[float, Field(ge=1e-3, le=1e6)]


class Shapes(Stored):
    # The pupil's x and y, its size, and the two parts of its shape
    looks: Annotated[
        tuple[tuple[Number, Number, Positive, Number, Number], ...],
        Field(min_length=MIN_LOOKS, max_length=MAX_LOOKS),
    ]
    middle_px: Point  # of the image
    width_px: Positive
    ball_move: Quad = STILL.numbers  # since then

    @classmethod
    def of(cls, looks: Sequence[Look], optics: Optics) -> "Shapes | None":
        """None if they do not tell where the ball is."""
        if len(looks) < MIN_LOOKS:
            return None
        rows = [
            (it.pupil_px.real, it.pupil_px.imag, it.size_px, it.shape.real, it.shape.imag)
            for it in looks[:: math.ceil(len(looks) / MAX_LOOKS)]
        ]
        middle_px = optics.middle_px.real, optics.middle_px.imag
        shapes = cls(
            looks=np.round(rows, 4).tolist(), middle_px=middle_px, width_px=optics.width_px
        )
        return shapes if BallFinder(shapes).sure else None

    def moved(self, move: Move) -> "Shapes":
        """After the ball has moved in the same image."""
        return self.model_copy(update={"ball_move": Move.of(self.ball_move).then(move).numbers})

    def resized(self, resizing: Move) -> "Shapes":
        def point(x: float, y: float) -> Point:
            return (place := resizing(complex(x, y))).real, place.imag

        looks = [(*point(x, y), size * resizing.scale, *shape) for x, y, size, *shape in self.looks]
        return Shapes(
            looks=looks,  # type: ignore[arg-type]
            middle_px=point(*self.middle_px),
            width_px=self.width_px * resizing.scale,
            ball_move=resizing.undone().then(Move.of(self.ball_move)).then(resizing).numbers,
        )


class Located(NamedTuple):
    centre_px: complex
    whitening: np.ndarray  # (2, 2): takes an error in pixels to standard deviations

    def surprise(self, centre_px: complex) -> np.ndarray:
        error_px = centre_px - self.centre_px
        return self.whitening @ (error_px.real, error_px.imag)


class BallFinder:
    def __init__(self, shapes: Shapes) -> None:
        looks = [
            Look(complex(x, y), complex(*shape), size_px, math.nan, 0)
            for x, y, size_px, *shape in shapes.looks
        ]
        self._fit = BallFit(looks, Optics(complex(*shapes.middle_px), shapes.width_px))
        for _ in range(FIT_STEPS):
            self._fit.improve()
        ball, misfit, deviation = self._fit.result()
        spread = np.std([look.pupil_px for look in looks]) / ball.radius_px
        self.sure = deviation < MOST_DEVIATION and misfit < MOST_MISFIT and spread > LEAST_SPREAD
        move = Move.of(shapes.ball_move)
        shift_px = move(ball.centre_px) - ball.centre_px
        self._fit.move(ball.centre_px, shift_px, move.scale)
        self.ball: Ball = ball.moved(shift_px, move.scale)
        self._misfit = max(misfit, LEAST_MISFIT)

    def locate(self, looks: Sequence[Look], skin_move: Move) -> Located:
        """The skin gives the change of size, and a place to start from."""
        centre_px, unit_px = self.ball.centre_px, self.ball.radius_px * SLIP_DEVIATIONS[0]
        start = (skin_move(centre_px) - centre_px) / unit_px
        scores = np.array([start.real, start.imag, math.log(skin_move.scale) / SLIP_DEVIATIONS[2]])
        nudges = np.eye(3, k=-1) * 0.01
        for _ in range(LOCATING_STEPS):
            here, *nudged = self._fit.misfits(self.ball, looks, scores + nudges)[..., :2]
            misfits = np.linalg.norm(here, axis=1, keepdims=True)
            weights = 1 / np.hypot(1, misfits / SHAPE_KNEE)
            slopes = ((nudged - here) * weights).reshape(2, -1) / 0.01
            curvature = slopes @ slopes.T + np.eye(2) * self._misfit**2
            scores[:2] -= np.linalg.solve(curvature, slopes @ (here * weights).ravel())
        misfit = max(self._misfit, median(misfits.ravel().tolist()))
        variance = misfit**2 * (1 + SHARED_ERROR**2 * len(looks)) * unit_px**2
        covariance = np.linalg.inv(curvature) * variance + np.eye(2) * FLOOR_PX**2
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return Located(centre_px + complex(*scores[:2]) * unit_px, whitening)
