"""From the movement of the skin around each eye to the correction of its map."""

from collections.abc import Mapping

from calibration.eyeball import EyeMap
from calibration.following import Follower
from calibration.model import Calibration, Eye
from calibration.move import STILL


def corrected_maps(
    calibration: Calibration, followers: Mapping[Eye, Follower]
) -> dict[Eye, EyeMap]:
    """Of the eyes that have moved."""
    return {
        eye: calibration.eyes[eye].moved(follower.move.matrix)
        for eye, follower in followers.items()
        if follower.move != STILL
    }
