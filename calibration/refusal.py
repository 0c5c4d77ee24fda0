"""Why a calibration is not good enough to use."""

import numpy as np

from calibration.lens import angles_deg, directions_deg

MIN_TARGETS = 5
APART_DEG = 2.0
MIN_SPREAD_DEG = 2.0  # standard deviation; nine points reach it at 5 degrees from edge to edge
MIN_SEEN_SHARE = 0.5
MIN_FOLLOWED_SHARE = 0.7


class Refused(ValueError):
    """`cause` is a fixed word for programs; the message gives the figures and the remedy."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(f"{cause.replace('_', ' ')}: {message}")
        self.cause = cause


def layout_fault(rays: np.ndarray, swept: bool = False) -> Refused | None:
    """What keeps targets along these (n, 3) rays from settling a map, if anything."""
    fault = _layout_fault(rays)
    if fault and swept:
        return Refused(fault.cause, "turn the head further, about 15° left, right, up and down")
    return fault


def _layout_fault(rays: np.ndarray) -> Refused | None:
    places, rest = 0, rays
    while len(rest) and places < MIN_TARGETS:
        places, rest = places + 1, rest[angles_deg(rest, rest[0]) > APART_DEG]
    if places < MIN_TARGETS:
        return Refused(
            "too_few_targets",
            f"the marker was at {places} of the {MIN_TARGETS} separate places needed; "
            "cover the centre and the four corners of the view",
        )
    narrow, wide = np.sqrt(np.linalg.eigvalsh(np.cov(directions_deg(rays).T)).clip(0))
    if narrow < max(MIN_SPREAD_DEG, wide / 8):
        if narrow < wide / 2:
            return Refused("targets_in_a_line", "spread them both sideways and up and down")
        return Refused("targets_too_close", "move the head further, or sit nearer the screen")
    return None


def rarely_seen(eye: str, detail: str) -> Refused:
    return Refused(
        "pupil_rarely_seen",
        f"the {eye} pupil was found {detail}; aim and focus the camera so that the whole pupil "
        "shows wherever the eye looks",
    )


def not_following(eye: str, detail: str) -> Refused:
    return Refused(
        "wearer_not_following",
        f"the {eye} eye {detail}; keep looking at the marker's centre, and keep the headset still",
    )
