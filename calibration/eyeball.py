"""One eye's map: the pupil rides on a ball, which is turned into the scene camera's frame.

Eleven numbers describe it. Each has a prior at the value of an ordinary eye, so five targets
settle only what they can, while a sweep also bends the map.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from calibration.lens import angles_deg, capped, unit
from calibration.stored import Point, Row, Stored

RIM = 0.97  # sine of the angle past which the ball goes on as a cone, so every pixel has a ray

# Mean and standard deviation. Lengths are in ball radii, angles in radians.
PRIORS = {
    "centre_x": (0.0, 0.3),
    "centre_y": (0.0, 0.3),
    "log_scale": (0.0, 0.2),
    "stretch": (-0.08, 0.07),  # an eye turns sideways about a deeper point than up and down
    "shear": (0.0, 0.05),
    "perspective": (0.06, 0.04),  # the cornea's refraction undoes most of the camera's
    "pitch": (0.0, 0.5),
    "yaw": (0.0, 0.5),
    "roll": (0.0, 0.1),
    "log_gain": (0.0, 0.1),  # parallax, and error in the scene lens's focal length
    "log_vertical_gain": (0.0, 0.15),
}
MEANS, DEVIATIONS = np.array(list(PRIORS.values())).T


class EyeMap(Stored):
    centre_px: Point  # of the ball, in the eye image
    to_ball: tuple[Point, Point]  # pixels from the centre to ball radii
    perspective: Annotated[float, Field(gt=-1, lt=1)]  # the ball's radius over its distance
    to_scene: tuple[Row, Row, Row]
    weight: Annotated[float, Field(gt=0, le=1e9)] = 1.0  # against the other eye

    def caster(self) -> Callable[[Any, Any], tuple[Any, Any, Any]]:
        """A quick function from pupil x and y, floats or arrays, to a ray of any length."""
        return _caster(self.centre_px, self.to_ball, self.perspective, self.to_scene)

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


def _caster(centre_px: Any, to_ball: Any, perspective: Any, to_scene: Any) -> Callable[..., Any]:
    (centre_x, centre_y), ((ux, uy), (vx, vy)) = centre_px, to_ball
    (xu, xv, xw), (yu, yv, yw), (zu, zv, zw) = to_scene
    narrowing = 1 - perspective * perspective

    def cast(x: Any, y: Any) -> tuple[Any, Any, Any]:
        x, y = x - centre_x, y - centre_y
        u, v = ux * x + uy * y, vx * x + vy * y
        square = u * u + v * v
        sine = (square * narrowing) ** 0.5
        held = capped(sine, RIM)
        height = (1 - held * sine) / (1 - held * held) ** 0.5
        shrink = 1 - perspective * height
        u, v, w = u * shrink, v * shrink, height + perspective * square
        return xu * u + xv * v + xw * w, yu * u + yv * v + yw * w, zu * u + zv * v + zw * w

    return cast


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
        cast = _caster(*(part[..., None] for part in parts(scores)))
        return unit(np.stack(cast(*pupil_px.T), axis=-1)) - rays

    # A wide knee first, so that far targets are not taken for outliers before the ball has bent.
    scores = np.zeros(len(PRIORS))
    for width in (4 * knee, knee):
        scores = _minimise(errors, scores, noise, width)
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


def _minimise(
    errors: Callable[[np.ndarray], np.ndarray], scores: np.ndarray, noise: float, knee: float
) -> np.ndarray:
    """Levenberg–Marquardt on a Cauchy loss plus a unit normal prior on the scores."""
    identity, nudge = np.eye(len(scores)), 1e-6
    dampings = np.array([0, 0.3, 3, 30, 300, 3e3, 1e5])[:, None, None]
    previous = np.inf
    for _ in range(60):
        here, *nudged = errors(np.vstack([scores, scores + nudge * identity]))
        weights = 1 / noise / np.sqrt(1 + (here**2).sum(axis=1, keepdims=True) / knee**2)
        jacobian = ((nudged - here) * weights / nudge).reshape(len(scores), -1)
        gradient = jacobian @ (here * weights).ravel() + scores
        curvatures = jacobian @ jacobian.T + (1 + dampings) * identity
        trials = scores - np.linalg.solve(curvatures, gradient[None, :, None])[..., 0]
        losses = np.log1p((errors(trials) ** 2).sum(axis=2) / knee**2).sum(axis=1)
        costs = (knee / noise) ** 2 * losses + (trials**2).sum(axis=1)
        scores = trials[costs.argmin()]
        if previous - costs.min() < 1e-3:
            break
        previous = costs.min()
    return scores


def residuals_deg(eye: EyeMap, pupil_px: np.ndarray, rays: np.ndarray) -> np.ndarray:
    return angles_deg(eye.rays(pupil_px), rays)
