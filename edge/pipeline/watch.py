"""Checks one eye's frames against the memory of how the headset sat."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibration.ball_learner import Rests
from calibration.eyeball import EyeMap
from calibration.following import Follower
from calibration.glances import POINTS_TO_CELLS
from calibration.mapper import is_sure
from calibration.memory import Memory
from calibration.move import Move
from calibration.sketch import Sketch
from edge.calibrating.remembering import SKETCH_EVERY_S, memory_of, outline_of_pupil
from edge.calibrating.seat import UNKNOWN_FIT_DEG, Seat
from edge.pipeline.guard import Guard, glimpses_of, thumbnail
from firmware_bridge.sample import EyeSample, EyeState

ROUTINE_S, HURRIED_S = 0.35, 0.06  # between checks
AFTER_BLINK_S = 0.15  # the skin is still on its way back
SETTLED_SIGHTS = 8
MISFIT_AFTER_S, MISFIT_MISSES = 0.6, 6
MAX_GLIMPSES, GLIMPSE_S = 12, 60.0
FIRST_SKETCHES = 15  # that stand in for a memory which the calibration lacks
# In radii of the eyeball. The eye model and a calibration seldom differ by 0.2 on its centre.
SAME_GAZE, USUAL_APART, MAX_APART = 0.1, 0.1, 0.3


class Glimpse(NamedTuple):
    thumbnail: np.ndarray
    pupil_px: complex
    time_s: float


class EyeWatch:
    """Carries on from `seat`, which a side process that has died may have left."""

    def __init__(self, eye_map: EyeMap, memory: Memory | None, seat: Seat) -> None:
        self.eye_map, self.seat, self._radius_px = eye_map, seat, eye_map.radius_px
        move = Move.of(seat.skin_move)
        self.follower = Follower(memory, self._radius_px, move) if memory else None
        self.checked_s = self._closed_s = -math.inf
        self._assumed_deg = 0.0 if memory else seat.error_deg
        self._first: list[Sketch] = []
        self._glimpses: list[Glimpse] = []
        self._misses_s: list[float] = []
        # Not NaN, whose `abs` raises OverflowError if an earlier call of any kind has underflowed.
        self._rests, self._pupil_px = Rests(), complex(math.inf)
        self._ball_judged, self._ball_apart = not self._assumed_deg, False

    def note(self, eye: EyeSample, time_ns: int) -> None:
        """Every sample's eye."""
        if eye.state is EyeState.CLOSED:
            self._closed_s = time_ns / 1e9
        if eye.x is None or eye.y is None or not is_sure(eye):
            self._rests.hide(time_ns)
            return
        self._pupil_px, outline = complex(eye.x, eye.y), outline_of_pupil(eye)
        look = outline and self._rests.add(self._pupil_px, outline, None, time_ns)
        if look and self.follower and not self._misses_s:
            self.follower.looks.append(look)
        if not self._ball_judged and eye.ball_x is not None and eye.ball_y is not None:
            self._judge_ball(complex(eye.ball_x, eye.ball_y))

    def is_due(self, now_s: float, withheld: bool) -> bool:
        waited_s, follower = abs(now_s - self.checked_s), self.follower
        if waited_s < HURRIED_S or abs(now_s - self._closed_s) < AFTER_BLINK_S:
            return False
        if follower is None:
            return waited_s >= SKETCH_EVERY_S
        if waited_s >= ROUTINE_S or follower.has_rumour:
            return True
        return self.seat.state != "misfit" and (withheld or self._in_doubt(follower))

    def see(self, sketch: Sketch, pixels: np.ndarray, corner_px: complex, time_s: float) -> bool:
        """Whether the skin was recognised. The sketched `pixels` begin at `corner_px`."""
        self.checked_s = time_s
        if self._ball_apart:
            return False
        if (follower := self.follower) is None:
            self._get_acquainted(sketch, pixels, time_s)
            return False
        jumps = follower.jumps
        if not follower.see(sketch, time_s):
            self._miss(pixels, time_s)
            return False
        self._misses_s = []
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
            follower.skin.glances.steadiness,
            POINTS_TO_CELLS.then(follower.skin.placement)
            .then(follower.move)
            .then(Move(1, -corner_px)),
        )
        error_deg = max(follower.error_deg, self._assumed_deg)
        self.seat = Seat("checked", error_deg, glimpses, skin_move=follower.move.numbers)
        return True

    @property
    def shift_px(self) -> complex:
        return self.follower.shift_px if self.follower else 0j

    @property
    def shift_deg(self) -> float:
        return math.degrees(abs(self.shift_px) / self._radius_px)

    def _in_doubt(self, follower: Follower) -> bool:
        if self._misses_s or follower.sights < SETTLED_SIGHTS:
            return True
        reach_px, pupil_px = 2 * SAME_GAZE * self._radius_px, self._pupil_px
        return not any(abs(it.pupil_px - pupil_px) < reach_px for it in reversed(self._glimpses))

    def _miss(self, pixels: np.ndarray, time_s: float) -> None:
        """A far glance or a grimace may not be recognised, though the skin is still in place."""
        if self.seat.glimpses and Guard(self.seat.glimpses).passes(pixels):
            self._misses_s = []
            return
        self._misses_s = misses_s = [*self._misses_s[:MISFIT_MISSES], time_s]
        lasting = len(misses_s) >= MISFIT_MISSES and abs(time_s - misses_s[0]) >= MISFIT_AFTER_S
        if lasting and self.seat.state != "misfit":
            self.seat = replace(self.seat, state="misfit")

    def _judge_ball(self, ball_px: complex) -> None:
        """All that can be checked with no memory. Once the skin is followed, it is enough."""
        maps = self.eye_map, self.seat.eye_map or self.eye_map
        apart = min(abs(ball_px - complex(*it.centre_px)) for it in maps) / self._radius_px
        if apart > MAX_APART and not self._ball_apart:
            self.follower, self._first, self._ball_apart = None, [], True
            self.seat = Seat("misfit", self._assumed_deg)
        elif apart < MAX_APART - USUAL_APART / 2 or (apart <= MAX_APART and not self._ball_apart):
            error_deg = max(UNKNOWN_FIT_DEG, math.degrees(apart - USUAL_APART))
            changed = abs(error_deg - self._assumed_deg) > 1
            if self.seat.glimpses is None and (changed or self.seat.state == "misfit"):
                self.seat = Seat("assumed", error_deg)
            self._assumed_deg = error_deg if changed else self._assumed_deg
            self._ball_apart, self._ball_judged = False, self.follower is not None

    def _get_acquainted(self, sketch: Sketch, pixels: np.ndarray, time_s: float) -> None:
        """With no memory, the first seconds in which the headset sits still are taken for one."""
        if self.seat.glimpses:
            self._miss(pixels, time_s)
            if self._misses_s:
                return
        self._first.append(sketch)
        if len(self._first) < FIRST_SKETCHES:
            return
        sketches, self._first = self._first, []
        early = Follower(Memory.of(sketches[:3], self._radius_px), self._radius_px)
        for later in sketches[3:]:
            early.see(later, time_s)
        if not early.jumps and (memory := memory_of(sketches, self._radius_px)):
            skin, ball = Move.of(self.seat.skin_move), Move.of(self.seat.ball_move)
            self.follower = Follower(
                memory.moved(skin.undone(), ball.undone()), self._radius_px, skin
            )
