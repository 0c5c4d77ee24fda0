"""An eyeball and the camera that films it.

Lengths are millimetres in the head's frame: x to the wearer's right, y down, z forward, with the
origin at the scene camera before any slip. The eye is Le Grand's: a corneal sphere with one
refracting surface in front of a flat pupil.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.simulator.paint import Ellipse
from edge.simulator.renderer import Framing
from firmware_bridge.sample import Eye

EYE_SIZE_PX = 192
PX_PER_MM = 6.4
LIDS_FROM_CENTRE = np.array([0, 0, 9.0])
AQUEOUS_INDEX = 1.336
CORNEA_TO_PUPIL_MM = 4.2  # from the cornea's centre of curvature
_TURNS = np.linspace(0, math.tau, 10, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])


@dataclass(frozen=True)
class Eyeball:
    centre: np.ndarray
    kappa_rad: np.ndarray  # from the visual to the optical axis, rightwards and downwards
    cornea_offset: float  # from the centre of rotation to the cornea's centre of curvature
    cornea_radius: float
    iris_radius: float
    pupil_radius: float
    camera: np.ndarray
    camera_axes: np.ndarray  # rows: the image's right, its down, and the viewing direction
    focal_px: float

    def outlines(
        self, target: np.ndarray, pupil_scale: float, slip: np.ndarray
    ) -> tuple[Ellipse, Ellipse]:
        """The pupil and the iris in the eye image, while the eye looks at `target`."""
        x, y, z = target - self.centre
        sight_rad = np.array([math.atan2(x, z), math.atan2(y, math.hypot(x, z))])
        axes = turned_axes(*(sight_rad + self.kappa_rad))
        cornea = self.centre + self.cornea_offset * axes[2]
        circle = _CIRCLE @ axes[:2]
        pupil = CORNEA_TO_PUPIL_MM * axes[2] + self.pupil_radius * pupil_scale * circle
        limbus_depth = math.sqrt(self.cornea_radius**2 - self.iris_radius**2)
        iris = limbus_depth * axes[2] + self.iris_radius * circle
        seen = refract(pupil, self.camera + slip - cornea, self.cornea_radius)
        return (
            _fit_ellipse(self._project(cornea + seen - slip)),
            _fit_ellipse(self._project(cornea + iris - slip)),
        )

    def framing(self, slip: np.ndarray) -> Framing:
        """Where the lids and the skin lie in the eye image."""
        x, y = self._project(self.centre + LIDS_FROM_CENTRE - slip).tolist()
        return Framing(EYE_SIZE_PX, EYE_SIZE_PX, (x, y), PX_PER_MM * self.iris_radius)

    def _project(self, points: np.ndarray) -> np.ndarray:
        local = (points - self.camera) @ self.camera_axes.T
        return self.focal_px * local[..., :2] / local[..., 2:] + (EYE_SIZE_PX - 1) / 2


def make_eyeball(wearer: int, eye: Eye) -> Eyeball:
    """Anatomy is shared by a wearer's eyes; each camera is mounted a little differently."""
    body = np.random.default_rng([wearer, 0]).uniform
    mount = np.random.default_rng([wearer, 1 + (eye == "left")]).uniform
    outward = 1 if eye == "right" else -1
    centre = np.array([outward * body(29, 34), body(18, 24), -body(24, 30)])

    # As on most headsets, the camera looks up at the eye from below and from the temple's side.
    aim = centre + np.array([mount(-1, 1), mount(-1, 1), 10])
    bearing = turned_axes(outward * math.radians(mount(8, 20)), math.radians(mount(12, 22)))
    distance = mount(30, 36)
    return Eyeball(
        centre=centre,
        kappa_rad=np.radians([outward * body(3, 7), body(-0.5, 2.5)]),
        cornea_offset=body(4.9, 5.8),
        cornea_radius=body(7.4, 8.2),
        iris_radius=body(5.6, 6.1),
        pupil_radius=body(1.5, 2.2),
        camera=aim + distance * bearing[2],
        camera_axes=bearing * np.array([[-1], [1], [-1]]),
        focal_px=PX_PER_MM * distance,
    )


def turned_axes(right_rad: float, down_rad: float) -> np.ndarray:
    """Rows are the x, y and z axes of a frame that has turned right, then down."""
    sin_r, cos_r = math.sin(right_rad), math.cos(right_rad)
    sin_d, cos_d = math.sin(down_rad), math.cos(down_rad)
    return np.array(
        [
            [cos_r, 0, -sin_r],
            [-sin_r * sin_d, cos_d, -cos_r * sin_d],
            [sin_r * cos_d, sin_d, cos_r * cos_d],
        ]
    )


def refract(inside: np.ndarray, camera: np.ndarray, radius: float) -> np.ndarray:
    """Where the light from points (n, 3) in a sphere about the origin leaves it for the camera.

    Each ray stays in the plane of the origin, its point and the camera, so Snell's law leaves one
    unknown: the exit's angle from the camera's direction. Newton's method finds it.
    """
    far = math.hypot(*camera)
    along = inside @ camera / far
    across = inside - np.outer(along, camera / far)
    height = np.sqrt((across * across).sum(axis=1))
    near, bearing = np.hypot(along, height), np.arctan2(height, along)
    angle = bearing / 2
    for _ in range(3):
        outer, outer_slope = _sine_of_incidence(far, angle, radius)
        inner, inner_slope = _sine_of_incidence(near, bearing - angle, radius)
        angle -= (outer - AQUEOUS_INDEX * inner) / (outer_slope + AQUEOUS_INDEX * inner_slope)
    sideways = across * (np.sin(angle) / np.maximum(height, 1e-12))[:, None]
    return radius * (np.outer(np.cos(angle), camera / far) + sideways)


def _sine_of_incidence(
    distance: float | np.ndarray, angle: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """For light from a point `angle` away from where it meets the sphere, with its derivative."""
    along = distance * np.cos(angle)
    length = np.sqrt(distance**2 + radius**2 - 2 * radius * along)
    sine = distance * np.sin(angle) / length
    return sine, (along - radius * sine * sine) / length


def _fit_ellipse(points: np.ndarray) -> Ellipse:
    (x, y), (first, second), angle_deg = cv2.fitEllipse(points.astype(np.float32))
    if first < second:
        first, second, angle_deg = second, first, angle_deg + 90
    return Ellipse(x, y, first, second, angle_deg % 180)
