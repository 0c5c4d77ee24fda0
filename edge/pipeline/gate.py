"""Lets an eye's pupil become gaze only while the headset sits as it was last found to."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from calibration.mapper import is_sure
from calibration.model import UNSCORED_DEG, Calibration, Eye
from edge.calibrating.keeper import Keeper
from edge.calibrating.seat import Wearing
from edge.core.frame import Frame
from edge.core.view import View
from edge.pipeline.guard import Guard
from firmware_bridge.sample import EyeSample, EyeState, NoGaze

STARE_NS = 250_000_000
UNSURE_PUPIL_DEG = 3.0  # at no confidence
LOST_EYE_DEG = 0.7
HALF_SHUT = 0.6  # of the usual gap; a pupil that such lids cut is often several degrees off


class Reliance(NamedTuple):
    """For how long a look holds. A slip moves the pupil too, so a stare adds STARE_NS."""

    time_ns: int
    stare: float  # how far a staring pupil may stray, as a share of the frame's width


# A frame is looked at once its sample is sent, unless the last look is too old to rely on.
BETWEEN_FRAMES, FOR_A_SAMPLE = Reliance(9_000_000, 0.002), Reliance(25_000_000, 0.005)


class Verdict(NamedTuple):
    passed: bool
    time_ns: int
    pupil_px: complex | None


class Gate:
    """It needs nothing from the slow check but its last word, so it outlives the side process."""

    def __init__(self, keeper: Keeper, views: Mapping[Eye, View]) -> None:
        self._keeper, self._views = keeper, views
        self._wearing = Wearing(None, {})
        self._in_force: Calibration | None = None
        self._own_error_deg = UNSCORED_DEG
        self._frames: dict[Eye, Frame] = {}
        self._guards: dict[Eye, Guard] = {}
        self._pupils_px: dict[Eye, complex | None] = {}  # None unless it is clear
        self._verdicts: dict[Eye, Verdict] = {}
        self._news_waits = False

    def show(self, camera: Eye, frame: Frame) -> None:
        self._frames[camera] = frame

    def admit(
        self, eyes: Mapping[Eye, EyeSample]
    ) -> tuple[Calibration | None, dict[Eye, EyeSample]]:
        """The calibration to map with, and the eyes that have a pupil and fit it."""
        keeper = self._keeper
        if keeper.wearing is not self._wearing:
            # News can wait for the gap after this sample, as long as the old guards pass.
            passing = set(self._passing()).issuperset(eyes)
            if self._news_waits or not passing or keeper.in_force is not self._in_force:
                self._adopt()
            else:
                self._news_waits = True
        admitted = {}
        for eye, found in eyes.items():
            clear = _is_clear(found)
            self._pupils_px[eye] = complex(found.x or 0, found.y or 0) if clear else None
            if clear and self._fits(eye, FOR_A_SAMPLE):
                admitted[eye] = found
        return self._wearing.calibration, admitted

    def catch_up(self) -> None:
        """Does in the gap between frames what `admit` would otherwise have to."""
        passing = self._passing()
        if self._keeper.wearing is not self._wearing:
            self._adopt()
        for eye in passing:
            self._fits(eye, BETWEEN_FRAMES)

    def why_not(self, eyes: Mapping[Eye, EyeSample], admitted: Collection[Eye]) -> NoGaze:
        """Why eyes that are not both closed gave no gaze."""
        calibration, seats = self._wearing
        if calibration is None:
            return NoGaze.UNCALIBRATED
        clear = [eye for eye, it in eyes.items() if eye in seats and _is_clear(it)]
        if not clear:
            return NoGaze.NO_PUPIL
        # A pupil that was admitted, and still gave no gaze, lies where no eye can look.
        waiting = any(eye not in admitted and seats[eye].state != "misfit" for eye in clear)
        return NoGaze.UNCHECKED if waiting else NoGaze.MISFIT

    def error_deg(self, eyes: Collection[Eye], confidence: float) -> float:
        """Of gaze that rests on these eyes."""
        seats = self._wearing.seats
        fit_deg = sum(seats[eye].error_deg for eye in eyes) / len(eyes)
        fitting = sum(seat.state != "misfit" for seat in seats.values())
        alone_deg = LOST_EYE_DEG if fitting < len(seats) else 0.0
        unsure_deg = UNSURE_PUPIL_DEG * (1 - confidence)
        return math.hypot(self._own_error_deg, fit_deg, alone_deg, unsure_deg)

    def _passing(self) -> list[Eye]:
        return [eye for eye, verdict in self._verdicts.items() if verdict.passed]

    def _adopt(self) -> None:
        in_force, wearing = self._keeper.in_force, self._keeper.wearing
        if wearing.calibration and in_force is not self._in_force:
            self._own_error_deg = wearing.calibration.own_error_deg
        for eye, seat in wearing.seats.items():
            if seat is not self._wearing.seats.get(eye):
                self._verdicts.pop(eye, None)
                self._guards.pop(eye, None)
                if seat.glimpses and eye in self._views:
                    self._guards[eye] = Guard(seat.glimpses)
        self._in_force, self._wearing, self._news_waits = in_force, wearing, False

    def _fits(self, eye: Eye, reliance: Reliance) -> bool:
        if (seat := self._wearing.seats.get(eye)) is None:
            return False
        guard, frame = self._guards.get(eye), self._frames.get(eye)
        if guard is None or frame is None:
            return seat.state == "assumed"
        pupil_px = self._pupils_px[eye]
        if (last := self._verdicts.get(eye)) and (last.passed or seat.state == "misfit"):
            reach_px = reliance.stare * guard.glimpses.frame_size[0]
            staring = _are_near(pupil_px, last.pupil_px, reach_px)
            if abs(frame.capture_ns - last.time_ns) < reliance.time_ns + staring * STARE_NS:
                return last.passed
        passed = guard.passes(self._views[eye].part_of(frame.pixels)[0])
        self._verdicts[eye] = Verdict(passed, frame.capture_ns, pupil_px)
        return passed


def _are_near(one: complex | None, other: complex | None, reach_px: float) -> bool:
    return one is not None and other is not None and abs(one - other) < reach_px


def _is_clear(eye: EyeSample) -> bool:
    cut = eye.state is EyeState.MEDIUM and eye.openness is not None and eye.openness < HALF_SHUT
    return is_sure(eye) and not cut
