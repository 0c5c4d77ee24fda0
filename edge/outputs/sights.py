"""Gaze as a point in space, for the protocols that always want one."""

from math import hypot
from typing import NamedTuple

from calibration.depth import USUAL_EYES_MM, USUAL_IPD_MM, Sight, Vector
from calibration.lens import quick
from calibration.model import Calibration
from firmware_bridge.sample import Eye, GazeSample

ASSUMED_DISTANCE_MM = 1000.0


class Aim(NamedTuple):
    """In the scene camera's frame, or the head's without one: x right, y down and z forward."""

    point_mm: Vector
    calibration: Calibration

    @classmethod
    def of(cls, sample: GazeSample, calibration: Calibration | None) -> "Aim | None":
        """Where vergence gives no distance, it is that of the calibration's targets."""
        if calibration is None or sample.gaze_x is None or sample.gaze_y is None:
            return None
        x, y = quick(calibration.lens).unproject(sample.gaze_x, sample.gaze_y)
        placement = next(iter(calibration.eyes.values())).placement
        distance_mm = placement.distance_mm if placement else ASSUMED_DISTANCE_MM
        depth_mm = sample.point_z_mm or distance_mm / hypot(x, y, 1)
        return cls((x * depth_mm, y * depth_mm, depth_mm), calibration)

    def sight(self, eye: Eye) -> Sight:
        """The line from this eye to the point."""
        origin_mm = self._origin_mm(eye)
        x, y, z = (to - start for to, start in zip(self.point_mm, origin_mm, strict=True))
        length = hypot(x, y, z) or 1.0
        return Sight(origin_mm, (x / length, y / length, z / length))

    def _origin_mm(self, eye: Eye) -> Vector:
        eyes, side = self.calibration.eyes, 1 if eye == "right" else -1
        if eye in eyes and (placement := eyes[eye].placement):
            return placement.origin_mm
        other = next(iter(eyes.values())).placement
        x, y, z = other.origin_mm if other else USUAL_EYES_MM
        return x + side * USUAL_IPD_MM / (1 if other else 2), y, z
