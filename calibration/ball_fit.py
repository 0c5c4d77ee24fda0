"""Finds the ball from how the pupil's shape changes across the image, with the iris as a ruler.

A pupil that is turned away by some angle looks narrower by cos(angle / 1.14): the cornea's
refraction makes it rounder than a bare disc would be (Mathur, Gehrmann and Atchison 2013).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from calibration.ball import IRIS_MM, SHEAR, STRETCH, Ball, axis_at, depth_of, off_axis
from calibration.solver import best_of, improve

REFRACTION = 1.14
RADIUS_MM = 10.2  # from the centre of rotation to the entrance pupil
RADII_PER_PUPIL = 2.2
USUAL_PERSPECTIVE = 0.24  # a camera 32 mm from the pupil
LEAST_FOCAL = 0.7  # in frame widths: an eye that looks small is far away

SHAPE_NOISE, SHAPE_KNEE = 0.015, 0.04
STEEP_SHAPE = 0.4  # a look with this shape counts half: near the rim the ball is less true
RULER_NOISE = 0.05  # of the radius over the iris's width: anatomy and measurement
IRIS_SHARE = 0.6  # in the scale of millimetres; the ball's radius has the rest
IRIS_NOISE = 0.08  # between looks
# Mean and standard deviation. Lengths are in rough radii, which the pupil's size gives.
PRIORS = {
    "centre_x": (0.0, 1.0),
    "centre_y": (0.0, 1.0),
    "log_radius": (0.0, 0.5),
    "stretch": STRETCH,
    "shear": SHEAR,
    "oval_x": (0.0, 0.03),
    "oval_y": (0.0, 0.03),
    "log_perspective": (0.0, 0.18),
    "log_foreshortening": (0.0, 0.1),  # corneas differ, and trackers round shapes off
}
MEANS, DEVIATIONS = np.array(list(PRIORS.values())).T
MOST = 6.0  # of any of them, so that a wild trial step stays finite
SLIP_DEVIATIONS = np.array([0.2, 0.2, 0.05])  # in radii, and the logarithm of the scale
START_RADII = np.array([0.5, 0.7, 1.0, 1.4, 2.0])
START_LOOKS = 8


class Look(NamedTuple):
    """The pupil during a short rest."""

    pupil_px: complex
    shape: complex
    size_px: float
    iris_px: float  # NaN if it is not known
    time_ns: int


class Optics(NamedTuple):
    middle_px: complex
    width_px: float
    focal_px: float | None = None
    sideways: bool = False  # the lids lie left and right


class BallFit:
    """A fit to `looks` that is improved step by step. `scores` follow PRIORS."""

    def __init__(self, looks: Sequence[Look], optics: Optics) -> None:
        self._optics = optics
        self.take(looks)
        self._origin_px = complex(self._pupil_px.mean())
        self._unit_px = RADII_PER_PUPIL * median([look.size_px for look in looks])
        self.scores = best_of(self._errors, self._starts(), SHAPE_NOISE, SHAPE_KNEE)[0]
        self.cost = np.inf
        self._curvature = np.eye(len(PRIORS))

    def take(self, looks: Sequence[Look]) -> None:
        self._pupil_px, self._shapes, self._irises_px = _columns(looks)
        self._weights = _weights(self._shapes)
        self._has_iris = np.isfinite(self._irises_px)
        # The look with the median iris stands for all: their errors are not independent.
        known = np.count_nonzero(self._has_iris)
        self._ruler = int(self._irises_px.argsort()[known // 2]) if known else None

    def improve(self) -> float:
        """One step. Returns what it has gained."""
        before = self.cost
        self.scores, self.cost, self._curvature = improve(
            self._errors, self.scores, SHAPE_NOISE, SHAPE_KNEE
        )
        return abs(before - self.cost)

    def result(self) -> tuple[Ball, float, float]:
        """The ball, the typical misfit of a shape, and the centre's deviation in radii."""
        parts = self._parts(self.scores)
        centre_px, radius_px, strain, perspective, oval, _ = (part.item() for part in parts)
        shapes, depths = self._predict(parts, self._pupil_px)
        widths_px = (self._irises_px * depths)[self._has_iris].tolist()
        px_per_mm = radius_px / RADIUS_MM
        if widths_px:
            px_per_mm += IRIS_SHARE * (median(widths_px) / IRIS_MM - px_per_mm)
        middle_px = self._optics.middle_px
        ball = Ball(centre_px, radius_px, strain, perspective, oval, px_per_mm, middle_px)
        variances = np.linalg.inv(self._curvature).diagonal()[:2] * DEVIATIONS[:2] ** 2
        deviation = float(variances.sum() ** 0.5 * self._unit_px / radius_px)
        return ball, median((abs(shapes - self._shapes) * self._weights).tolist()), deviation

    def misfits(self, ball: Ball, looks: Sequence[Look], slips: np.ndarray) -> np.ndarray:
        """(m, looks, 3) errors of shape and iris, after (m, 3) slips in standard scores."""
        pupil_px, shapes, irises_px = _columns(looks)
        shift_px, scale = slip_of(ball, slips.T[..., None])
        centre_px, radius_px, *rest = self._parts(self.scores)
        fitted, depths = self._predict((centre_px + shift_px, radius_px * scale, *rest), pupil_px)
        wider = np.log(irises_px * depths / (IRIS_MM * ball.px_per_mm * scale))
        wider[:, np.isnan(irises_px)] = 0
        shapes = (fitted - shapes) * _weights(shapes)
        return np.stack([shapes.real, shapes.imag, wider * SHAPE_NOISE / IRIS_NOISE], axis=-1)

    def move(self, about_px: complex, shift_px: complex, scale: float) -> None:
        self._origin_px = about_px + shift_px + (self._origin_px - about_px) * scale
        self._unit_px *= scale

    def _parts(self, scores: np.ndarray) -> tuple[Any, ...]:
        """For (..., 9) scores, each (..., 1)."""
        values = (MEANS + scores * DEVIATIONS).clip(-MOST, MOST).T[..., None]
        x, y, log_radius, stretch, shear, oval_x, oval_y, log_perspective, log_gain = values
        radius_px, (_, width_px, focal_px, sideways) = (
            self._unit_px * np.exp(log_radius),
            self._optics,
        )
        if focal_px:
            perspective = radius_px / focal_px
        else:
            usual = np.minimum(radius_px / (LEAST_FOCAL * width_px), USUAL_PERSPECTIVE)
            perspective = usual * np.exp(log_perspective)
        return (
            self._origin_px + self._unit_px * (x + 1j * y),
            radius_px,
            (-stretch if sideways else stretch) + 1j * shear,
            np.minimum(perspective, 0.6),
            oval_x + 1j * oval_y,
            np.exp(log_gain),
        )

    def _predict(self, parts: tuple[Any, ...], pupil_px: np.ndarray) -> tuple[Any, Any]:
        """The shapes of pupils at these places, and their depths over the centre's."""
        centre_px, radius_px, strain, perspective, oval, gain = parts
        place = (pupil_px - centre_px) / radius_px
        place += strain * place.conjugate()
        x, y, z = axis_at(place.real, place.imag, perspective)
        reach = abs(place) + 1e-9
        sine = reach * (1 - perspective * perspective) ** 0.5
        # Past the rim the angle goes on growing, so that a fit can find its way back.
        turn = np.arcsin(np.minimum(sine, 0.95)) + 0.5 * np.tanh(6.4 * np.maximum(sine - 0.95, 0))
        per_focal, middle_px = perspective / radius_px, self._optics.middle_px
        aside = off_axis((pupil_px - middle_px) * per_focal)
        shapes = gain * np.log(np.cos(turn / REFRACTION)) * (place / reach) ** 2
        depths = depth_of(
            x + 1j * y, z, strain, perspective, off_axis((centre_px - middle_px) * per_focal)
        )
        return shapes + oval + aside * aside / 2, np.maximum(depths, 0.1)

    def _errors(self, scores: np.ndarray) -> np.ndarray:
        parts = self._parts(scores)
        shapes, depths = self._predict(parts, self._pupil_px)
        errors = np.zeros((len(scores), len(self._shapes) + 1), complex)
        errors[:, 1:] = (shapes - self._shapes) * self._weights
        if (ruler := self._ruler) is not None:
            radius_px = self._irises_px[ruler] * depths[:, ruler] * RADIUS_MM / IRIS_MM
            errors[:, 0] = np.log(parts[1][:, 0] / radius_px) * SHAPE_NOISE / RULER_NOISE
        return errors[..., None].view(float)

    def _starts(self) -> np.ndarray:
        """One ellipse leaves the ball's size open, and on which side of it the centre lies."""
        pupil_px, shapes = self._pupil_px[-START_LOOKS:], self._shapes[-START_LOOKS:]
        tilts = np.sin(REFRACTION * np.arccos(np.exp(-abs(shapes)))) * 1j
        tilts = tilts * np.exp(0.5j * np.angle(shapes))
        radii = np.r_[START_RADII, -START_RADII][:, None]
        centres = ((pupil_px - self._origin_px) / self._unit_px + radii * tilts).ravel()
        scores = np.zeros((len(centres), len(PRIORS)))
        log_radii = np.log(abs(radii)).repeat(len(shapes))
        scores[:, :3] = np.column_stack([centres.real, centres.imag, log_radii]) / DEVIATIONS[:3]
        return scores


def slip_of(ball: Ball, scores: Any) -> tuple[Any, Any]:
    """The shift in pixels and the scale that three standard scores stand for."""
    x, y, log_scale = (score * each for score, each in zip(scores, SLIP_DEVIATIONS, strict=True))
    return ball.radius_px * (x + 1j * y), np.exp(np.clip(log_scale, -1, 1))


def _columns(looks: Sequence[Look]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pupil_px, shapes, _, irises_px, _ = zip(*looks, strict=True)
    return np.array(pupil_px), np.array(shapes), np.array(irises_px)


def _weights(shapes: np.ndarray) -> np.ndarray:
    return 1 / (1 + (abs(shapes) / STEEP_SHAPE) ** 2)


def median(values: list[float]) -> float:
    """Both numpy's and the standard library's import modules that the frame loop can do without."""
    return sorted(values)[len(values) // 2]
