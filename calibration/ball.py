"""The one description of an eye: its pupil, as the cornea shows it, rides on a ball.

The eye model learns the ball from the pupil's shapes. A calibration fits it to targets, and turns
it into the scene camera's frame.
"""

from collections.abc import Callable
from typing import Any

RIM = 0.97  # sine of the angle past which the ball goes on as a cone, so every pixel has a ray
# Mean and standard deviation. An eye turns sideways about a deeper point than up and down.
STRETCH, SHEAR = (-0.08, 0.07), (0.0, 0.05)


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
