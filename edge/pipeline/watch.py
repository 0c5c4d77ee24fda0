"""Checks one eye's frames against the memory of how the headset sat."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibration.following import Follower
from calibration.memory import Memory
from calibration.move import STILL, Move
from calibration.sketch import Sketch
from edge.calibrating.remembering import SKETCH_EVERY_S, memory_of
from edge.calibrating.seat import Seat
from edge.pipeline.guard import Guard, glimpses_of, thumbnail

ROUTINE_S, HURRIED_S = 0.35, 0.06  # between checks
SETTLED_SIGHTS = 8
MISFIT_AFTER_S = 0.6
MAX_GLIMPSES, GLIMPSE_S = 12, 60.0
SAME_GAZE = 0.1  # in radii of the eyeball
FIRST_SKETCHES = 15  # that stand in for a memory which the calibration lacks
# What a correction leaves, of its own size and at least: the skin is not where the pupil is.
LEFT_SHARE, LEFT_DEG = 0.08, 0.7


class Glimpse(NamedTuple):
    thumbnail: np.ndarray
    pupil_px: complex
    time_s: float


class EyeWatch:
    """Carries on from `seat`, which a side process that has died may have left."""

    def __init__(self, memory: Memory | None, radius_px: float, seat: Seat) -> None:
        self.seat, self._radius_px = seat, radius_px
        self.follower = Follower(memory, radius_px, Move.of(seat.skin_move)) if memory else None
        self.recognised_s = self.checked_s = -math.inf
        self._assumed_deg = 0.0 if memory else seat.error_deg
        self._first: list[Sketch] = []
        self._glimpses: list[Glimpse] = []
        self._missed_s: float | None = None

    def is_due(self, now_s: float, pupil_px: complex | None, withheld: bool) -> bool:
        if self.follower is None:
            wait_s = SKETCH_EVERY_S
        elif self.seat.state == "misfit":
            wait_s = ROUTINE_S
        else:
            unsettled = self._missed_s is not None or self.follower.sights < SETTLED_SIGHTS
            hurried = withheld or unsettled or not self._has_glimpsed(pupil_px)
            wait_s = HURRIED_S if hurried else ROUTINE_S
        return abs(now_s - self.checked_s) >= wait_s

    def see(self, sketch: Sketch, pixels: np.ndarray, corner_px: complex, time_s: float) -> None:
        """`pixels` are those that were sketched, whose top-left one is `corner_px` of the frame."""
        self.checked_s = time_s
        if (follower := self.follower) is None:
            self._get_acquainted(sketch, pixels, time_s)
            return
        jumps = follower.jumps
        if not follower.see(sketch, time_s):
            self._miss(pixels, time_s)
            return
        self.recognised_s, self._missed_s = time_s, None
        kept = [
            it
            for it in self._glimpses
            if follower.jumps == jumps
            and abs(time_s - it.time_s) < GLIMPSE_S
            and abs(it.pupil_px - sketch.pupil_px) > SAME_GAZE * self._radius_px
        ]
        newest = Glimpse(thumbnail(pixels), sketch.pupil_px, time_s)
        self._glimpses = [*kept[1 - MAX_GLIMPSES :], newest]
        glimpses = glimpses_of(
            [it.thumbnail for it in self._glimpses],
            (pixels.shape[1], pixels.shape[0]),
            follower.skin.steadiness,
            follower.skin.placement.then(follower.move).then(Move(1, -corner_px)),
        )
        left_deg = math.hypot(LEFT_DEG, LEFT_SHARE * self.shift_deg) * (follower.move != STILL)
        error_deg = max(math.hypot(follower.doubt_deg, left_deg), self._assumed_deg)
        self.seat = Seat("checked", error_deg, glimpses, self.seat.eye_map, follower.move.numbers)

    @property
    def shift_px(self) -> complex:
        """Of the skin, where the pupil usually is."""
        if self.follower is None:
            return 0j
        centre_px = self.follower.skin.centre_px
        return self.follower.move(centre_px) - centre_px

    @property
    def shift_deg(self) -> float:
        return math.degrees(abs(self.shift_px) / self._radius_px)

    def _has_glimpsed(self, pupil_px: complex | None) -> bool:
        reach_px = 2 * SAME_GAZE * self._radius_px
        return pupil_px is None or any(
            abs(it.pupil_px - pupil_px) < reach_px for it in self._glimpses
        )

    def _miss(self, pixels: np.ndarray, time_s: float) -> None:
        """A far glance or a grimace may not be recognised, though the skin is still in place."""
        if self.seat.glimpses and Guard(self.seat.glimpses).passes(pixels):
            self._missed_s = None
            return
        self._missed_s = time_s if self._missed_s is None else self._missed_s
        if abs(time_s - self._missed_s) >= MISFIT_AFTER_S and self.seat.state != "misfit":
            self.seat = replace(self.seat, state="misfit")

    def _get_acquainted(self, sketch: Sketch, pixels: np.ndarray, time_s: float) -> None:
        """With no memory, the first seconds in which the headset sits still are taken for one."""
        if self.seat.glimpses:
            self._miss(pixels, time_s)
            if self._missed_s is not None:
                return
        self.recognised_s = time_s
        self._first.append(sketch)
        if len(self._first) < FIRST_SKETCHES:
            return
        sketches, self._first = self._first, []
        early = Follower(Memory.of(sketches[:3], self._radius_px), self._radius_px)
        for later in sketches[3:]:
            early.see(later, time_s)
        if not early.jumps and (memory := memory_of(sketches, self._radius_px)):
            move = Move.of(self.seat.skin_move)
            self.follower = Follower(memory.moved(move.undone()), self._radius_px, move)
