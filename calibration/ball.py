"""The one description of an eye: its pupil, as the cornea shows it, rides on a ball.

The eye model learns the ball from the pupil's shapes. A calibration fits it to targets, and turns
it into the scene camera's frame.
"""

from cmath import rect
from collections.abc import Callable
from math import atan2, degrees, exp, hypot, log, radians
from typing import Any, NamedTuple

RIM = 0.97  # sine of the angle past which the ball goes on as a cone, so every pixel has a ray
# Mean and standard deviation. An eye turns sideways about a deeper point than up and down.
STRETCH, SHEAR = (-0.08, 0.07), (0.0, 0.05)

# Entrance pupil over true pupil, from the front and its gain towards the side, in Le Grand's eye
MAGNIFICATION, SIDE_MAGNIFICATION = 1.125, 0.06
IRIS_MM = 11.7 * 1.01  # it lies a little nearer to the camera than the pupil seems to
MAX_REACH = 1.08  # in radii; a pupil beyond is false, or the ball has slipped
MAX_OFF_AXIS = 0.35  # a tangent; beyond it, the frame's middle is hardly the lens's


Outline = tuple[float, complex]  # a mean diameter and a shape


class Ball(NamedTuple):
    """A ball in its camera's image. Points and shapes are complex, x + iy."""

    centre_px: complex
    radius_px: float
    strain: complex  # stretch and shear
    perspective: float  # the radius over the distance
    oval: complex  # the pupil's own shape, seen from the front
    px_per_mm: float  # at the depth of the centre
    middle_px: complex  # where the lens's axis meets the image

    def measure(self, pupil_px: complex, outline: Outline | None) -> tuple[Any, Any, Any]:
        """Yaw and pitch in degrees, and the true diameter in millimetres if there is an outline."""
        centre_px, radius_px, strain, perspective, oval, px_per_mm, middle_px = self
        place = (pupil_px - centre_px) / radius_px
        place += strain * place.conjugate()
        if abs(place) > MAX_REACH:
            return None, None, None
        x, y, z = axis_at(place.real, place.imag, perspective)
        yaw_deg, pitch_deg = degrees(atan2(x, z)), degrees(atan2(y, hypot(x, z)))
        if outline is None:
            return yaw_deg, pitch_deg, None
        size_px, shape = outline
        per_focal = perspective / radius_px
        aside = off_axis((pupil_px - middle_px) * per_focal)
        frontal_px = size_px * exp(abs(shape - oval - aside * aside / 2) / 2 - abs(aside) ** 2 / 4)
        depth = depth_of(
            x + 1j * y, z, strain, perspective, off_axis((centre_px - middle_px) * per_focal)
        )
        magnification = _magnification(abs(place) ** 2)
        return yaw_deg, pitch_deg, frontal_px * depth / px_per_mm / magnification

    def moved(self, shift_px: complex, scale: float) -> "Ball":
        return self._replace(
            centre_px=self.centre_px + shift_px,
            radius_px=self.radius_px * scale,
            px_per_mm=self.px_per_mm * scale,
        )


class Ruler(NamedTuple):
    """An iris, which measures the pupil of an eye that has not looked about yet."""

    iris_px: float

    def measure(self, pupil_px: complex, outline: Outline | None) -> tuple[Any, Any, Any]:
        """As a ball's, without the angles."""
        if outline is None:
            return None, None, None
        size_px, stretch = outline[0], abs(outline[1])
        magnification = _magnification(1 - exp(-2 * stretch))
        return None, None, size_px * exp(stretch / 2) * IRIS_MM / self.iris_px / magnification


def outline_of(major: float, minor: float, angle_deg: float) -> Outline:
    """An ellipse's mean diameter, and a shape that is 0 for a circle and can be averaged."""
    return (major * minor) ** 0.5, rect(log(major / minor), radians(2 * angle_deg))


def _magnification(sine_squared: float) -> float:
    return MAGNIFICATION * (1 + SIDE_MAGNIFICATION * min(sine_squared, 1.0))


def off_axis(tangent: Any) -> Any:
    return tangent / (1 + (abs(tangent) / MAX_OFF_AXIS) ** 4) ** 0.25


def depth_of(across: Any, towards: Any, strain: Any, perspective: Any, aside: Any) -> Any:
    """The pupil's depth over the centre's, for an axis and a ball that lies `aside` the lens's."""
    bulge = across * (aside + strain * across.conjugate() / 2).conjugate()
    return 1 - perspective * (towards + bulge.real)


def capped(value: Any, limit: float) -> Any:
    """`min` for a float or an array, so that one formula serves the frame loop and the fit."""
    return (value + limit - abs(value - limit)) / 2


def axis_at(u: Any, v: Any, perspective: Any) -> tuple[Any, Any, Any]:
    """The eye's axis, of about unit length, for a pupil seen `u`, `v` radii from the centre.

    Its z points at the camera. `perspective` is the ball's radius over its distance.
    """
    square = u * u + v * v
    sine = (square * (1 - perspective * perspective)) ** 0.5
    held = capped(sine, RIM)
    height = (1 - held * sine) / (1 - held * held) ** 0.5
    shrink = 1 - perspective * height
    return u * shrink, v * shrink, height + perspective * square


def caster(centre_px: Any, to_ball: Any, perspective: Any, turn: Any) -> Callable[..., Any]:
    """A quick function from pupil x and y, floats or arrays, to the turned axis."""
    (centre_x, centre_y), ((ux, uy), (vx, vy)) = centre_px, to_ball
    (xu, xv, xw), (yu, yv, yw), (zu, zv, zw) = turn

    def cast(x: Any, y: Any) -> tuple[Any, Any, Any]:
        x, y = x - centre_x, y - centre_y
        u, v, w = axis_at(ux * x + uy * y, vx * x + vy * y, perspective)
        return xu * u + xv * v + xw * w, yu * u + yv * v + yw * w, zu * u + zv * v + zw * w

    return cast
