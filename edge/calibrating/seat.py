"""How the headset sits before one eye: what the slow check tells the frame loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from calibration.eyeball import EyeMap
from calibration.model import Calibration, Eye, MountedCamera
from calibration.move import STILL, Move, Quad
from calibration.sketch import Sketch
from calibration.slip import Correction

UNKNOWN_FIT_DEG = 2.5  # what putting a headset on again usually costs, if nothing corrects it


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
    skin_move: Quad = STILL.numbers
    ball_move: Quad = STILL.numbers

    def corrected(self, correction: Correction | None) -> "Seat":
        eye_map, ball_move, doubt_deg = correction or (None, STILL, 0.0)
        error_deg = math.hypot(self.error_deg, doubt_deg)
        return replace(self, error_deg=error_deg, eye_map=eye_map, ball_move=ball_move.numbers)


class Wearing(NamedTuple):
    """The calibration in force, corrected for how the headset sits now."""

    calibration: Calibration | None
    seats: Mapping[Eye, Seat]


class Worn(NamedTuple):
    """All that a procedure's end needs to know of the headset, as it was at one instant."""

    calibration: Calibration | None  # as if it had been made in these seats
    seats: Mapping[Eye, Seat]
    sketches: Mapping[Eye, Sequence[Sketch]]  # of the procedure
    cameras: Mapping[Any, MountedCamera]


def reseated(calibration: Calibration, seats: Mapping[Eye, Seat]) -> Calibration:
    """As if it had been made with the headset sitting so."""
    maps = {eye: seat.eye_map for eye, seat in seats.items() if seat.eye_map}
    memories = {
        eye: memory.moved(Move.of(seats[eye].skin_move), Move.of(seats[eye].ball_move))
        for eye, memory in calibration.memories.items()
        if eye in maps
    }
    changes = {"eyes": calibration.eyes | maps, "memories": calibration.memories | memories}
    return calibration.model_copy(update=changes)
