"""How the headset sits before one eye: what the slow check tells the frame loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from calibration.eyeball import EyeMap
from calibration.model import Calibration, Eye
from calibration.move import STILL


@dataclass(frozen=True)
class Glimpses:
    """What some points of the skin looked like, in each of a few frames that were checked."""

    frame_size: tuple[int, int]
    points: tuple[int, ...]  # in a flattened thumbnail
    looks: tuple[str, ...]  # for each frame, a signed byte for each point, in hexadecimal


@dataclass(frozen=True)
class Seat:
    """An eye gives gaze while its frames resemble the glimpses, or while it is `assumed` to fit."""

    state: Literal["unchecked", "assumed", "checked", "misfit"]
    error_deg: float = 0.0  # what the fit adds to the calibration's own
    glimpses: Glimpses | None = None
    eye_map: EyeMap | None = None  # if the calibration's needs correcting
    skin_move: tuple[float, float, float, float] = STILL.numbers


class Wearing(NamedTuple):
    """The calibration in force, corrected for how the headset sits now."""

    calibration: Calibration | None
    seats: Mapping[Eye, Seat]
