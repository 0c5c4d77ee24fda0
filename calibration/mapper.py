"""Pupils to gaze, one sample at a time. Plain floats, since numpy is slower on so little."""

from collections.abc import Callable
from typing import Any, Protocol

from calibration.model import Calibration
from calibration.pairs import MIN_CONFIDENCE

# At z = 1. Eyes converge by 20 degrees at most and hardly differ in height: beyond, one is wrong.
MAX_DISPARITY_X, MAX_DISPARITY_Y = 0.4, 0.15
MAX_TANGENT = 3.5  # no eye turns 74 degrees, so a pupil that says so is false
# Per sample
DISPARITY_RATE = 0.2
FADE_WITH_BOTH_EYES = 0.8
FADE_WITH_ONE_EYE = 0.998


class Pupil(Protocol):
    @property
    def x(self) -> float | None: ...
    @property
    def y(self) -> float | None: ...
    @property
    def confidence(self) -> float: ...


class GazeMapper:
    """Gives the weighted mean of the eyes. Call `map` in time order.

    When an eye closes, the other is carried on at its last distance from the mean, so gaze does
    not jump. That offset fades, as does the one that hides the step when the eye reopens.
    """

    def __init__(self, calibration: Calibration) -> None:
        self._disparity = self._offset = 0j  # x + iy at z = 1; disparity is left minus right
        self._share: float | None = None  # the left eye's part in the previous sample
        self.update(calibration)

    def update(self, calibration: Calibration) -> None:
        left, right = calibration.eyes.get("left"), calibration.eyes.get("right")
        self._left, self._right = (eye.caster() if eye else None for eye in (left, right))
        self._balance = left.weight / (left.weight + right.weight) if left and right else 0.5
        self._project = calibration.lens.projector()
        if not (left and right):
            self._disparity = self._offset = 0j

    def map(self, left: Pupil | None, right: Pupil | None) -> tuple[float, float, float] | None:
        """Scene x, y and confidence, or None when no calibrated eye has a usable pupil."""
        by_left, left_confidence = _aim(self._left, left)
        by_right, right_confidence = _aim(self._right, right)
        balance, before = self._balance, self._share
        disparity = by_left - by_right
        if (
            left_confidence
            and right_confidence
            and abs(disparity.real) < MAX_DISPARITY_X
            and abs(disparity.imag) < MAX_DISPARITY_Y
        ):
            if before is None:
                self._offset = 0j
            elif before != balance:
                self._offset += (before - balance) * disparity
            self._disparity += DISPARITY_RATE * (disparity - self._disparity)
            share, fade = balance, FADE_WITH_BOTH_EYES
        elif left_confidence or right_confidence:
            share = float(left_confidence * balance > right_confidence * (1 - balance))
            if before is None:
                self._offset = (balance - share) * self._disparity
            else:
                self._offset += (before - share) * self._disparity
            fade = FADE_WITH_ONE_EYE
            self._disparity *= fade
        else:
            self._share = None
            return None
        gaze = by_right + share * disparity + self._offset
        self._share = share
        self._offset *= fade
        x, y = self._project(gaze.real, gaze.imag)
        return x, y, right_confidence + share * (left_confidence - right_confidence)


def _aim(cast: Callable[..., Any] | None, pupil: Pupil | None) -> tuple[complex, float]:
    """Where one eye looks on the plane z = 1, and its confidence: zero if it cannot be used."""
    if cast is None or pupil is None or pupil.x is None or pupil.confidence < MIN_CONFIDENCE:
        return 0j, 0.0
    x, y, z = cast(pupil.x, pupil.y)
    across = complex(x, y)
    return (across / z, pupil.confidence) if abs(across) < MAX_TANGENT * z else (0j, 0.0)
