"""An eyeball and the camera that films it.

Lengths are millimetres in the head's frame: x to the wearer's right, y down, z forward, with the
origin at the scene camera before any slip. The eye is Le Grand's: a corneal sphere with one
refracting surface in front of a flat pupil.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from calibration.lens import Lens
from edge.simulator.lids import Framing
from edge.simulator.paint import Ellipse
from edge.simulator.seating import AT_REST, Seat
from firmware_bridge.sample import Eye

EYE_SIZE_PX = 192
PX_PER_MM = 6.4
LIDS_FROM_CENTRE = np.array([0, 0, 9.0])
AQUEOUS_INDEX = 1.336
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
    camera_roll_deg: float = 0.0
    pupil_depth: float = 4.2  # from the cornea's centre of curvature
    pupil_offset: tuple[float, float] = (0.0, 0.0)  # from the optical axis
    pupil_height: float = 1.0  # over its width
    iris_height: float = 1.0
    pivot_gap: float = 0.0  # it turns sideways behind its centre, and up and down before it

    @property
    def lens(self) -> Lens:
        middle = (EYE_SIZE_PX - 1) / 2
        return Lens.pinhole((EYE_SIZE_PX, EYE_SIZE_PX), self.focal_px, (middle, middle))

    def turned(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the axes while it looks at `target`. The last axis is the optical one."""
        half_gap = self.pivot_gap / 2
        x, y, z = target - self.centre + (0, 0, half_gap)
        sight_rad = np.array([math.atan2(x, z), math.atan2(y, math.hypot(x, z) - self.pivot_gap)])
        level = np.array([x, 0, z]) / math.hypot(x, z)
        sight = turned_axes(*sight_rad)[2]
        centre = self.centre + half_gap * (2 * level - sight - (0, 0, 1))
        return centre, turned_axes(*(sight_rad + self.kappa_rad))

    def outlines(
        self, target: np.ndarray, pupil_scale: float, seat: Seat = AT_REST
    ) -> tuple[Ellipse, Ellipse]:
        """The pupil and the iris in the eye image, while the eye looks at `target`."""
        centre, axes = self.turned(target)
        cornea = centre + self.cornea_offset * axes[2]
        oval = _CIRCLE * self.pupil_height ** np.array([-0.5, 0.5])
        rim = self.pupil_radius * pupil_scale * oval + self.pupil_offset
        pupil = self.pupil_depth * axes[2] + rim @ axes[:2]
        limbus = self.iris_radius * _CIRCLE * (1, self.iris_height)
        depths = np.sqrt(self.cornea_radius**2 - (limbus * limbus).sum(axis=1))
        iris = np.column_stack([limbus, depths]) @ axes
        seen = refract(pupil, seat.move(self.camera) - cornea, self.cornea_radius)
        return (
            _fit_ellipse(self._project(self.in_camera(cornea + seen, seat))),
            _fit_ellipse(self._project(self.in_camera(cornea + iris, seat))),
        )

    def framing(self, seat: Seat = AT_REST) -> Framing:
        """Where the lids and the skin lie in the eye image."""
        corners = self.centre + LIDS_FROM_CENTRE + np.array([[0, 0, 0], [1, 0, 0]])
        before, now = self.in_camera(corners, AT_REST), self.in_camera(corners, seat)
        line_before, line = (self._project(points) @ (1, 1j) for points in (before, now))
        roll_deg = np.angle((line[1] - line[0]) / (line_before[1] - line_before[0]), deg=True)
        return Framing(
            EYE_SIZE_PX,
            EYE_SIZE_PX,
            (float(line[0].real), float(line[0].imag)),
            PX_PER_MM * self.iris_radius * float(before[0, 2] / now[0, 2]),
            self.camera_roll_deg + round(float(roll_deg), 9),
        )

    def in_camera(self, points: np.ndarray, seat: Seat) -> np.ndarray:
        return (seat.undo(points) - self.camera) @ self.camera_axes.T

    def _project(self, local: np.ndarray) -> np.ndarray:
        return self.focal_px * local[..., :2] / local[..., 2:] + (EYE_SIZE_PX - 1) / 2


def make_eyeball(
    wearer: int, eye: Eye, off_axis_deg: float | None = None, varied: bool = False
) -> Eyeball:
    """Anatomy is shared by a wearer's eyes; each camera is mounted a little differently."""
    body = np.random.default_rng([wearer, 0]).uniform
    mount = np.random.default_rng([wearer, 1 + (eye == "left")]).uniform
    outward = 1 if eye == "right" else -1
    centre = np.array([outward * body(29, 34), body(18, 24), -body(24, 30)])

    # As on most headsets, the camera looks up at the eye from below and from the temple's side.
    aim = centre + np.array([mount(-1, 1), mount(-1, 1), 10])
    bearing_deg = np.array([outward * mount(8, 20), mount(12, 22)])
    distance, roll_deg = mount(30, 36), 0.0
    if off_axis_deg is not None:
        bearing_deg *= off_axis_deg / np.hypot(*bearing_deg)
        aim, roll_deg = aim + np.array([mount(-1.5, 1.5), mount(-1.5, 1.5), 0]), mount(-15, 15)
    bearing = turned_axes(*np.radians(bearing_deg))
    roll = cv2.Rodrigues(np.radians([0, 0, roll_deg]))[0]
    usual = Eyeball(
        centre=centre,
        kappa_rad=np.radians([outward * body(3, 7), body(-0.5, 2.5)]),
        cornea_offset=body(4.9, 5.8),
        cornea_radius=body(7.4, 8.2),
        iris_radius=body(5.6, 6.1),
        pupil_radius=body(1.5, 2.2),
        camera=aim + distance * bearing[2],
        camera_axes=roll @ (bearing * np.array([[-1], [1], [-1]])),
        focal_px=PX_PER_MM * distance,
        camera_roll_deg=roll_deg,
    )
    if not varied:
        return usual
    # Real irises are 11.7 ± 0.4 mm wide and less high, and pupils lie a little towards the nose.
    return replace(
        usual,
        cornea_offset=body(4.5, 6.2),
        iris_radius=body(5.5, 6.2),
        iris_height=body(0.9, 0.98),
        pupil_radius=body(1.2, 2.8),
        pupil_depth=usual.cornea_radius - body(3.2, 4.0),
        pupil_offset=(-outward * body(0, 0.4), body(-0.25, 0.1)),
        pupil_height=body(0.98, 1.04),
        pivot_gap=body(1.8, 3.4),  # Fry and Hill 1962 and 1963 found about 2.7 mm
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
