"""Where in space the wearer looks, and the parallax that follows from it.

A map gives the scene camera's ray to the point that an eye would look at if that point were as
far away as the marker was. With the eye's place, that is a line of sight, and two of them meet.
"""

from collections.abc import Mapping
from math import asin, copysign, degrees, dist, exp, hypot, radians
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from calibration.eyeball import Placement
    from calibration.model import Eye

USUAL_EYES_MM = (0.0, 20.0, -25.0)  # their midpoint, for a scene camera on the brow
USUAL_IPD_MM = 63.0
# Vergence counts for half when it is this unsure: then it is no better than a fixed distance.
USELESS_ERROR = radians(2.0)
MISMATCH_S = 1.0  # the memory of how far the eyes disagree in height
SCALE_ERROR = 0.06  # of a distance, since the eyes' own distance is an average
FARTHEST_MM, LEAST_APART_MM = 20_000.0, 20.0

Vector = tuple[float, float, float]


class Sight(NamedTuple):
    """One eye's line of sight, in the scene camera's frame."""

    origin_mm: Vector
    ray: Vector


class Fixation(NamedTuple):
    vergence_deg: float
    point_mm: Vector | None  # None if vergence cannot be trusted
    error_mm: float | None


def sight_of(placement: "Placement", ray: Vector) -> Sight:
    """For a map's ray, of any length."""
    (x, y, z), origin_mm = ray, placement.origin_mm
    reach = placement.distance_mm / hypot(x, y, z)
    x, y, z = x * reach - origin_mm[0], y * reach - origin_mm[1], z * reach - origin_mm[2]
    length = hypot(x, y, z)
    return Sight(origin_mm, (x / length, y / length, z / length))


class Ranger:
    """Two eyes' distance and parallax. Points at z = 1 are complex, x + iy."""

    @classmethod
    def of(
        cls, placements: Mapping["Eye", "Placement"], left_share: float, earlier: "Ranger | None"
    ) -> "Ranger | None":
        """A corrected slip gives new maps, which is no reason to trust vergence afresh."""
        left, right = placements.get("left"), placements.get("right")
        if not (left and right and right.origin_mm[0] - left.origin_mm[0] >= LEAST_APART_MM):
            return None
        ranger = cls(left, right, left_share)
        ranger._mismatch = earlier._mismatch if earlier else 0.0
        return ranger

    def __init__(self, left: "Placement", right: "Placement", left_share: float) -> None:
        x, y, self._eyes_z = (
            b + left_share * (a - b) for a, b in zip(left.origin_mm, right.origin_mm, strict=True)
        )
        self._eyes, self._apart_mm = complex(x, y), right.origin_mm[0] - left.origin_mm[0]
        self._distance_mm = (left.distance_mm + right.distance_mm) / 2
        self._error = radians(hypot(left.error_deg, right.error_deg))
        self._mismatch = 0.0
        self._slope, self._nearness, self._unsure, self._trust = 0j, 0.0, 0.0, 0.0

    def correct(self, gaze: complex, disparity: complex, step_s: float) -> complex:
        """Gaze at the distance that `disparity`, the left eye's less the right one's, gives."""
        self._mismatch += (1 - exp(-step_s / MISMATCH_S)) * (abs(disparity.imag) - self._mismatch)
        depth_mm = self._distance_mm / hypot(1, abs(gaze))
        usual = 1 / max(
            depth_mm - self._eyes_z, 1.0
        )  # nearness is one over the depth from the eyes
        slope = self._slope = (gaze * depth_mm - self._eyes) * usual
        nearness = self._nearness = usual * (1 + disparity.real * depth_mm / self._apart_mm)
        # Sound eyes neither differ in height nor diverge, so either tells how wrong they are.
        unsure = self._unsure = hypot(
            self._error, self._mismatch, min(nearness, 0) * self._apart_mm
        )
        self._trust = 1 / (1 + (unsure / USELESS_ERROR) ** 4)
        nearness = usual + self._trust * (max(nearness, 0) - usual)
        return (self._eyes * nearness + slope) / max(self._eyes_z * nearness + 1, 0.1)

    def fixation(self, left: Vector, right: Vector) -> Fixation:
        """For the eyes' unit lines of sight, after `correct`."""
        sign = left[0] * right[2] - right[0] * left[2]
        vergence_deg = copysign(degrees(2 * asin(min(dist(left, right) / 2, 1))), sign)
        if self._trust < 0.5:
            return Fixation(vergence_deg, None, None)
        depth_mm = 1 / max(self._nearness, 1 / FARTHEST_MM)
        across = self._eyes + self._slope * depth_mm
        point_mm = across.real, across.imag, self._eyes_z + depth_mm
        share = hypot(self._unsure * depth_mm / self._apart_mm, SCALE_ERROR)
        return Fixation(vergence_deg, point_mm, share * hypot(*point_mm))
