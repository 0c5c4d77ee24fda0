"""One eye's map: the pupil rides on a ball, which is turned into the scene camera's frame.

Eleven numbers describe it. Each has a prior at the value of an ordinary eye, so five targets
settle only what they can, while a sweep also bends the map.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from calibration.ball import SHEAR, STRETCH, caster
from calibration.lens import angles_deg, unit
from calibration.solver import minimise
from calibration.stored import Point, Row, Stored

MAX_OFFSET_MM = 100.0
NEAREST_MM, FARTHEST_MM = 200.0, 50_000.0

# Mean and standard deviation. Lengths are in ball radii, angles in radians.
PRIORS = {
    "centre_x": (0.0, 0.3),
    "centre_y": (0.0, 0.3),
    "log_scale": (0.0, 0.2),
    "stretch": STRETCH,
    "shear": SHEAR,
    "perspective": (0.06, 0.04),  # the cornea's refraction undoes most of the camera's
    "pitch": (0.0, 0.5),
    "yaw": (0.0, 0.5),
    "roll": (0.0, 0.1),
    "log_gain": (0.0, 0.1),  # parallax, and error in the scene lens's focal length
    "log_vertical_gain": (0.0, 0.15),
}
MEANS, DEVIATIONS = np.array(list(PRIORS.values())).T


Offset = Annotated[float, Field(ge=-MAX_OFFSET_MM, le=MAX_OFFSET_MM)]


class Placement(Stored):
    """What makes a map's rays into lines of sight."""

    origin_mm: tuple[Offset, Offset, Offset]  # of the eye, in the scene camera's frame
    distance_mm: Annotated[float, Field(ge=NEAREST_MM, le=FARTHEST_MM)]  # of the marker
    error_deg: Annotated[float, Field(ge=0, le=180)]


class EyeMap(Stored):
    centre_px: Point  # of the ball, in the eye image
    to_ball: tuple[Point, Point]  # pixels from the centre to ball radii
    perspective: Annotated[float, Field(gt=-1, lt=1)]  # the ball's radius over its distance
    to_scene: tuple[Row, Row, Row]
    weight: Annotated[float, Field(gt=0, le=1e9)] = 1.0  # against the other eye
    placement: Placement | None = None

    def caster(self) -> Callable[[Any, Any], tuple[Any, Any, Any]]:
        """A quick function from pupil x and y, floats or arrays, to a ray of any length."""
        return caster(self.centre_px, self.to_ball, self.perspective, self.to_scene)

    def rays(self, pupil_px: np.ndarray) -> np.ndarray:
        """(n, 2) pupil centres to (n, 3) unit rays in the scene camera."""
        return unit(np.column_stack(self.caster()(*pupil_px.T)))

    def pupils_px(self, rays: np.ndarray) -> np.ndarray:
        """The inverse of `rays`, short of the ball's rim."""
        normals = unit(np.linalg.solve(self.to_scene, rays.T).T)
        ball = normals[:, :2] / (1 - self.perspective * normals[:, 2:])
        return np.linalg.solve(self.to_ball, ball.T).T + self.centre_px

    @property
    def radius_px(self) -> float:
        return float(abs(np.linalg.det(self.to_ball)) ** -0.5)

    def shifted(self, shift_px: Any) -> "EyeMap":
        """The map after the whole eye has moved in its image."""
        centre_px = tuple(np.add(self.centre_px, shift_px).tolist())
        return self.model_copy(update={"centre_px": centre_px})

    def moved(self, matrix: Any) -> "EyeMap":
        """The same for a shift, a turn and a change of size: (2, 3), from old pixels to new."""
        matrix = np.asarray(matrix, float)
        centre_px = tuple((matrix @ (*self.centre_px, 1)).tolist())
        to_ball = tuple(map(tuple, (self.to_ball @ np.linalg.inv(matrix[:, :2])).tolist()))
        return self.model_copy(update={"centre_px": centre_px, "to_ball": to_ball})


def fit_eye(pupil_px: np.ndarray, rays: np.ndarray, outlier_deg: float) -> EyeMap:
    """Fits (n, 2) pupil centres to (n, 3) unit rays. Errors past `outlier_deg` count little."""
    origin_px, upright = _starting_frame(pupil_px, rays)
    noise, knee = np.radians(outlier_deg) / 5, np.radians(outlier_deg) / 2
    ahead = unit(rays.mean(axis=0))
    means = MEANS.copy()
    means[6:8] = -np.arcsin(ahead[1]), np.arctan2(ahead[0], ahead[2])

    def parts(scores: np.ndarray) -> tuple[Any, ...]:
        return _parts(means + scores * DEVIATIONS, origin_px, upright)

    def errors(scores: np.ndarray) -> np.ndarray:
        """For (m, 11) standard scores of the parameters: (m, n, 3)."""
        cast = caster(*(part[..., None] for part in parts(scores)))
        return unit(np.stack(cast(*pupil_px.T), axis=-1)) - rays

    # A wide knee first, so that far targets are not taken for outliers before the ball has bent.
    scores = np.zeros(len(PRIORS))
    for width in (4 * knee, knee):
        scores = minimise(errors, scores, noise, width)
    values = (part[..., 0].tolist() for part in parts(scores[None]))
    return EyeMap(**dict(zip(EyeMap.model_fields, values, strict=False)))


def _parts(parameters: np.ndarray, origin_px: np.ndarray, upright: np.ndarray) -> tuple[Any, ...]:
    """EyeMap's fields for (m, 11) parameters, with m as the last axis."""
    x, y, log_scale, stretch, shear, perspective, pitch, yaw, roll, gain, vertical = parameters.T
    perspective = np.clip(perspective, -0.5, 0.5)
    strain = np.array([[1 + stretch, shear], [shear, 1 - stretch]])
    to_ball = np.einsum("ijm,jk->ikm", strain * np.exp(log_scale) * (1 - perspective), upright)
    centre_px = origin_px[:, None] + np.linalg.solve(upright, np.array([x, y]))
    turn = np.cross(np.eye(3), np.column_stack([pitch, yaw, roll])[:, None])
    angle = np.sqrt(pitch**2 + yaw**2 + roll**2)[:, None, None] + 1e-9
    rotation = np.eye(3) + np.sin(angle) / angle * turn
    rotation += (1 - np.cos(angle)) / angle**2 * turn @ turn
    gains = np.exp([gain, gain + vertical, 0 * gain])
    return centre_px, to_ball, perspective, gains[:, None] * rotation.transpose(1, 2, 0)


def _starting_frame(pupil_px: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An origin, and the turn, mirror and scale that make the eye image look like the scene."""
    origin_px = np.median(pupil_px, axis=0)
    design = np.column_stack([pupil_px - origin_px, np.ones(len(rays))])
    # Least median of squares over triples finds the targets that agree.
    triples = np.random.default_rng(0).random((100, len(rays))).argsort(axis=1)[:, :3]
    misses = design @ np.linalg.pinv(design[triples]) @ rays[triples, :2] - rays[:, :2]
    distances = np.linalg.norm(misses, axis=2)
    typical = np.sort(distances, axis=1)[:, min((len(rays) + 3) // 2, len(rays) - 1)]
    agree = distances[typical.argmin()] <= max(3 * typical.min(), 0.1)
    affine = np.linalg.lstsq(design[agree], rays[agree, :2], rcond=None)[0][:2].T
    left, scales, right = np.linalg.svd(affine)
    return origin_px, left @ right * max(scales.min(), scales.max() / 3, 1e-6)


def residuals_deg(eye: EyeMap, pupil_px: np.ndarray, rays: np.ndarray) -> np.ndarray:
    return angles_deg(eye.rays(pupil_px), rays)
