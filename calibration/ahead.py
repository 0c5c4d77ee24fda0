"""Maps from a single look straight ahead, for eyes whose balls the eye model has found.

The look fixes where forward is. Which way is up it cannot tell: the cameras are taken to be level
on average, and only their turn against each other is measured.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from calibration.ball import STRETCH
from calibration.ball_fit import USUAL_PERSPECTIVE
from calibration.eyeball import EyeMap
from calibration.lens import unit
from calibration.model import Eye
from calibration.refusal import Refused

MIN_STEP, MIN_STEPS = 0.05, 4  # a glance of about 3 degrees, and how many show the cameras' turn
MAX_TURN_DEG = 70  # between the cameras; beyond it, one is on its side, upside down or mirrored
# Headsets are symmetric, and the lashes keep their cameras level with the eyes or below them.
LEVEL, MAX_ASKEW_DEG = 0.15, 60  # in radii; and from straight below, for the two cameras' middle
_SAY_SO = "set upright = true under [calibration]"


class SeenEye(NamedTuple):
    """Pixels are those of the delivered frame."""

    centre_px: tuple[float, float]  # of the ball
    radius_px: float
    upright: np.ndarray  # (2, 2), from a step in pixels to one in a view that faces the eye
    ahead_px: np.ndarray  # the pupil during the look
    earlier_px: np.ndarray  # (n, 2) pupils at instants that the eyes share; NaN if unseen


def maps_from_look(eyes: Mapping[Eye, SeenEye], upright: bool = False) -> dict[Eye, EyeMap]:
    """Unless the eyes are said to be `upright`, two must bear each other out."""
    maps, turns = {name: _level_map(eye) for name, eye in eyes.items()}, np.empty(0)
    if len(maps) == 2:
        left, right = (_steps(maps[name], eyes[name].earlier_px) for name in ("left", "right"))
        shared = np.fmin(abs(left), abs(right)) > MIN_STEP
        turns = np.angle(left[shared] * right[shared].conj())
    if len(turns := turns[np.isfinite(turns)]) < MIN_STEPS:
        if upright:
            return maps
        raise not_looked_about() if len(maps) == 2 else not_known_upright()
    if np.degrees(np.median(abs(turns))) > MAX_TURN_DEG:
        raise Refused(
            "cameras_not_upright",
            "the eyes move different ways in their images; set each camera's rotation and flip "
            "so that its eye is upright and not mirrored",
        )
    if not (upright or _seen_from_below(eyes.values())):
        raise Refused(
            "cameras_not_upright",
            "both cameras seem to be upside down or on their sides; set each one's rotation and "
            f"flip so that its eye is upright and not mirrored or, if they are, {_SAY_SO}",
        )
    half = float(np.median(turns)) / 2
    return {"right": _rolled(maps["right"], half), "left": _rolled(maps["left"], -half)}


def not_looked_about() -> Refused:
    return Refused("eye_not_known", "after the look ahead, look slowly left, right, up and down")


def not_known_upright() -> Refused:
    return Refused(
        "cameras_not_upright",
        "one eye alone does not show which way is up; set its camera's rotation and flip so that "
        f"it is upright and not mirrored or, if it is already, {_SAY_SO}",
    )


def _seen_from_below(eyes: Iterable[SeenEye]) -> bool:
    """Or from straight ahead. A pupil that looks ahead then lies above the middle of its ball."""
    steps = [eye.upright @ (eye.ahead_px - eye.centre_px) / eye.radius_px for eye in eyes]
    right, down = np.mean(steps, axis=0)
    return (
        np.hypot(right, down) < LEVEL or np.degrees(np.arctan2(abs(right), -down)) < MAX_ASKEW_DEG
    )


def _level_map(eye: SeenEye) -> EyeMap:
    strain = np.diag([1 + STRETCH[0], 1 - STRETCH[0]])
    facing = np.diag([-1, 1])  # the wearer's right is the camera's left
    ball = EyeMap(
        centre_px=eye.centre_px,
        to_ball=(facing @ strain @ eye.upright / eye.radius_px).tolist(),
        perspective=USUAL_PERSPECTIVE,
        to_scene=np.eye(3).tolist(),
    )
    forward = ball.rays(eye.ahead_px[None])[0]
    down = unit(np.cross(forward, (1, 0, 0)))
    return _turned(ball, np.array([np.cross(down, forward), down, forward]))


def _steps(eye: EyeMap, pupils_px: np.ndarray) -> np.ndarray:
    """Both eyes make the same steps, whatever the distance and however the headset has slipped."""
    rays = eye.rays(pupils_px)
    return np.diff(rays[:, 0] + 1j * rays[:, 1])


def _rolled(eye: EyeMap, angle: float) -> EyeMap:
    cos, sin = np.cos(angle), np.sin(angle)
    return _turned(eye, np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]))


def _turned(eye: EyeMap, turn: np.ndarray) -> EyeMap:
    return EyeMap(**dict(eye) | {"to_scene": (turn @ eye.to_scene).tolist()})
