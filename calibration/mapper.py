"""Pupils to gaze, one sample at a time. Plain floats, since numpy is slower on so little."""

from collections.abc import Callable
from math import exp
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from calibration.depth import Fixation, Ranger, Sight, sight_of

if TYPE_CHECKING:
    from calibration.model import Calibration, Eye

MIN_CONFIDENCE = 0.6
# At z = 1. Eyes converge by 20 degrees at most and hardly differ in height: beyond, one is wrong.
MIN_DISPARITY_X, MAX_DISPARITY_X, MAX_DISPARITY_Y = -0.2, 0.4, 0.15
# After eyes have disagreed for a while, neither is believed alone, for so many times as long.
MIN_DISCORD_S, MAX_DISCORD_S, GRUDGE = 0.2, 5.0, 4
MAX_TANGENT = 3.5  # no eye turns 74 degrees, so a pupil that says so is false
USUAL_TANGENT = 0.6  # beside such a pupil, the other is believed only within this
# Time constants, of what is remembered while both eyes are seen and while only one is
BOTH_EYES_S, ONE_EYE_S = 0.0224, 2.5
USUAL_STEP_S = 0.005  # between samples that have no times

Ray = tuple[float, float, float]  # in the scene camera, of any length


class Gaze(NamedTuple):
    x: float
    y: float
    confidence: float
    left_ray: Ray | None  # None for an eye that has no usable pupil
    right_ray: Ray | None
    # Only if the calibration knows its distance and its lens:
    left_sight: Sight | None = None
    right_sight: Sight | None = None
    fixation: Fixation | None = None  # while both eyes are seen


class Pupil(Protocol):
    @property
    def x(self) -> float | None: ...
    @property
    def y(self) -> float | None: ...
    @property
    def confidence(self) -> float: ...


class GazeMapper:
    """Gives the weighted mean of the eyes. Call it in time order.

    When an eye closes, the other is carried on at its last distance from the mean, so gaze does
    not jump. That offset fades, as does the one that hides the step when the eye reopens. Eyes
    that disagree give no gaze, since nothing here tells which is right.

    A calibration of both eyes that knows its distance is also corrected for parallax.
    """

    def __init__(self, calibration: "Calibration", discord_s: float = 0.0) -> None:
        self._disparity = self._offset = 0j  # x + iy at z = 1; disparity is left minus right
        self._share: float | None = None  # the left eye's part in the previous sample
        self.discord_s = discord_s  # for how long the eyes have disagreed
        self._time_s, self._memory_s = 0.0, BOTH_EYES_S
        self._ranger: Ranger | None = None
        self._lens: object = None
        self.update(calibration)

    def update(self, calibration: "Calibration") -> None:
        left, right = calibration.eyes.get("left"), calibration.eyes.get("right")
        self._left, self._right = (eye.caster() if eye else None for eye in (left, right))
        self._balance = left.weight / (left.weight + right.weight) if left and right else 0.5
        if calibration.lens is not self._lens:
            self._lens, self._project = calibration.lens, calibration.lens.projector()
        if not (left and right):
            self._disparity = self._offset = 0j
            self.discord_s = 0.0
        placements = {name: it.placement for name, it in calibration.eyes.items() if it.placement}
        # Parallax in pixels does not depend on the focal length, but millimetres and degrees do.
        self._placements = placements if calibration.lens_known else {}
        self._ranger = Ranger.of(placements, self._balance, self._ranger)

    def map(self, left: Pupil | None, right: Pupil | None) -> tuple[float, float, float] | None:
        """Scene x, y and confidence, or None when no calibrated eye has a usable pupil."""
        gaze = self.look(left, right, self._time_s + USUAL_STEP_S)
        return gaze[:3] if gaze else None

    def look(self, left: Pupil | None, right: Pupil | None, time_s: float) -> Gaze | None:
        """As `map`, for samples at any rate, and with each eye's own ray."""
        left_ray, by_left, left_confidence = _aim(self._left, left)
        right_ray, by_right, right_confidence = _aim(self._right, right)
        balance, before = self._balance, self._share
        step_s, self._time_s = abs(time_s - self._time_s), time_s
        self._offset *= exp(-step_s / self._memory_s)
        disparity = by_left - by_right
        both, seen_s = left_confidence and right_confidence, min(step_s, MIN_DISCORD_S / 2)
        if both or (self._left and self._right and is_sure(left) and is_sure(right)):
            agree = _agree(disparity) if both else abs(disparity) < USUAL_TANGENT
            self.discord_s = 0.0 if agree else min(self.discord_s + seen_s, MAX_DISCORD_S)
        else:
            agree = self.discord_s < MIN_DISCORD_S
            self.discord_s = max(self.discord_s - seen_s / GRUDGE, 0.0)
        if not (agree and (left_confidence or right_confidence)):
            self._share = None
            return None
        if both:
            if before is None:
                self._offset = 0j
            elif before != balance:
                self._offset += (before - balance) * disparity
            self._disparity += (1 - exp(-step_s / BOTH_EYES_S)) * (disparity - self._disparity)
            share, self._memory_s = balance, BOTH_EYES_S
        else:
            share = float(left_confidence * balance > right_confidence * (1 - balance))
            if before is None:
                self._offset = (balance - share) * self._disparity
            else:
                self._offset += (before - share) * self._disparity
            self._memory_s = ONE_EYE_S
            self._disparity *= exp(-step_s / ONE_EYE_S)
        gaze = by_right + share * disparity + self._offset
        self._share = share
        if ranger := self._ranger:
            gaze = ranger.correct(gaze, self._disparity, step_s)
        x, y = self._project(gaze.real, gaze.imag)
        confidence = right_confidence + share * (left_confidence - right_confidence)
        if not self._placements:
            return Gaze(x, y, confidence, left_ray, right_ray)
        from_left, from_right = self._sight("left", left_ray), self._sight("right", right_ray)
        fixation = None
        if both and ranger and from_left and from_right:
            fixation = ranger.fixation(from_left.ray, from_right.ray)
        return Gaze(x, y, confidence, left_ray, right_ray, from_left, from_right, fixation)

    def _sight(self, eye: "Eye", ray: Ray | None) -> Sight | None:
        placement = self._placements.get(eye)
        return sight_of(placement, ray) if placement and ray else None


def is_sure(pupil: Pupil | None) -> bool:
    return pupil is not None and pupil.x is not None and pupil.confidence >= MIN_CONFIDENCE


def _agree(disparity: complex) -> bool:
    across, down = disparity.real, disparity.imag
    return MIN_DISPARITY_X < across < MAX_DISPARITY_X and abs(down) < MAX_DISPARITY_Y


def _aim(cast: Callable[..., Any] | None, pupil: Pupil | None) -> tuple[Ray | None, complex, float]:
    """One eye's ray, where it meets the plane z = 1, and its confidence: zero if it is unusable."""
    if cast and pupil and is_sure(pupil):
        x, y, z = ray = cast(pupil.x, pupil.y)
        if abs(across := complex(x, y)) < MAX_TANGENT * z:
            return ray, across / z, pupil.confidence
    return None, 0j, 0.0
