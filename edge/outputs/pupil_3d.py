"""The fields that Pupil's 3D pupil and gaze datums add to the 2D ones. Lengths are millimetres."""

from collections.abc import Sequence
from math import acos, atan2, cos, hypot, nan, radians, sin
from typing import Any

from calibration.ball_fit import RADIUS_MM, USUAL_PERSPECTIVE, Optics
from calibration.depth import Sight, Vector
from edge.outputs.sights import Aim
from edge.recording.pupil_terms import EYE_OF_ID
from firmware_bridge.sample import EyeSample, GazeSample

METHOD = "pye3d gazed"  # clients pick out 3D data by the "3d" or "pye3d" in it
_NOWHERE = (0.0, 0.0, 0.0)


def pupil_fields(eye: EyeSample, optics: Optics) -> dict[str, Any]:
    """In the eye camera's frame, whose z points at the eye. What is unknown is 0, as in Capture.

    Only the diameter of a pupil that is seen is NaN then, since it would pass for a measurement.
    """
    diameter_mm = 0.0 if eye.x is None else eye.pupil_mm or nan
    centre = normal = pupil = _NOWHERE
    x, y, radius_px = eye.ball_x or 0.0, eye.ball_y or 0.0, eye.ball_px or 0.0
    if radius_px:
        aside = (complex(x, y) - optics.middle_px) / radius_px
        depth = optics.focal_px / radius_px if optics.focal_px else 1 / USUAL_PERSPECTIVE
        centre = RADIUS_MM * aside.real, RADIUS_MM * aside.imag, RADIUS_MM * depth
    if radius_px and eye.yaw_deg is not None and eye.pitch_deg is not None:
        normal = _in_camera(radians(eye.yaw_deg), radians(eye.pitch_deg), centre)
        pupil = _along(centre, normal, RADIUS_MM)
    known = normal is not _NOWHERE
    return {
        "diameter_3d": diameter_mm,
        "sphere": {"center": centre, "radius": RADIUS_MM if radius_px else 0.0},
        "projected_sphere": {"center": (x, y), "axes": (2 * radius_px,) * 2, "angle": 0.0},
        "circle_3d": {"center": pupil, "normal": normal, "radius": diameter_mm / 2},
        "theta": acos(max(min(normal[1], 1), -1)) if known else 0.0,
        "phi": atan2(normal[2], normal[0]),
        "model_confidence": float(known),
    }


def gaze_fields(sample: GazeSample, ids: Sequence[int], aim: Aim | None) -> dict[str, Any]:
    """In the scene camera's frame, for the eyes with these ids."""
    sights = {str(id_): _sight(sample, id_, aim) for id_ in ids}
    point = {"gaze_point_3d": aim.point_mm if aim else _NOWHERE}
    if len(sights) == 1:
        (sight,) = sights.values()
        return point | {"eye_center_3d": sight.origin_mm, "gaze_normal_3d": sight.ray}
    return point | {
        "eye_centers_3d": {key: sight.origin_mm for key, sight in sights.items()},
        "gaze_normals_3d": {key: sight.ray for key, sight in sights.items()},
    }


def _sight(sample: GazeSample, id_: int, aim: Aim | None) -> Sight:
    if aim is None:
        return Sight(_NOWHERE, _NOWHERE)
    sight, eye = aim.sight(EYE_OF_ID[id_]), getattr(sample, EYE_OF_ID[id_])
    return sight if eye.ray_x is None else sight._replace(ray=(eye.ray_x, eye.ray_y, eye.ray_z))


def _in_camera(yaw: float, pitch: float, centre: Vector) -> Vector:
    """Yaw and pitch count from the line between the camera and the ball, which is off its axis."""
    x, y, z = axis = cos(pitch) * sin(yaw), sin(pitch), -cos(pitch) * cos(yaw)
    length = hypot(*centre)
    a, b, c = line = centre[0] / length, centre[1] / length, centre[2] / length
    halfway = _along(axis, (a, b, c + 1), -(x * a + y * b + z * (c + 1)) / (c + 1))
    return _along(halfway, line, 2 * z)


def _along(start: Vector, step: Vector, times: float) -> Vector:
    return start[0] + times * step[0], start[1] + times * step[1], start[2] + times * step[2]
