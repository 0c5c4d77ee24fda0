"""Measures a pupil whose place and size are roughly known: the regressor, then the edge fit."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye.edge_fit import fit_edge
from edge.tracking.eye.hits import HIT_PX, REFERENCE_DIAGONAL_PX
from edge.tracking.eye.layout import PUPIL_PX
from edge.tracking.eye.resting import Rest
from edge.tracking.eye.views import close_up
from edge.tracking.tracker import Steps
from firmware_bridge.sample import EyeState

SURELY_ABSENT = 2.0  # the regressor's logit above which a closer look is no use
# Expected errors are in close-up pixels, and so relative to the pupil's size.
REPORTED_ERROR_PX = 2.5  # beyond this, a dark patch among lashes is likelier than a pupil
FOLLOWED_ERROR_PX = 1.4
FOLLOWED_ABSENT = -1.5
MOST_CLOSE_UPS = 3
SETTLED_OFFSET_PX = 3.5  # beyond these, a better centred close-up measures better
SETTLED_LOG_SIZE = 0.2
CENTRED = 0.3  # of those two limits
# How the logarithm of the expected error falls with the share of the outline that is found.
SUPPORT_GAIN, USUAL_SUPPORT = 1.0, 0.5
GLINT_REACH_PX = 5, 14  # from the close-up's middle: inside the pupil, and well beyond it
GLINT_CONTRAST, BURNT_OUT = 1.1, 220
CLEAR_ERROR_PX = 0.4
SECOND_OPINION_ERROR_PX = 0.9


class Disc(NamedTuple):
    """A pupil or an iris, roughly."""

    x: float
    y: float
    width: float

    def distance_px(self, other: "Disc | Pupil") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)


class Pupil(NamedTuple):
    x: float
    y: float
    major: float
    minor: float
    angle_deg: float
    absent: float  # logits
    covered: float
    error_px: float  # expected, in the close-up
    bright: bool  # mostly, against its surroundings
    next_look: Disc | None  # None if it is too unclear to follow
    rest: Rest | None  # None if another look might measure it better

    @property
    def state(self) -> EyeState:
        return EyeState.MEDIUM if self.covered > 0 else EyeState.OPEN

    @property
    def sharpness(self) -> float:
        """From 0, for a vague dark patch, to 1."""
        return _chance_within(REPORTED_ERROR_PX, self.error_px)

    def resting_in(self, pixels: np.ndarray) -> "Pupil | None":
        """Measured by its edge alone in a later frame. None if it has moved far, or changed."""
        if not (self.rest and (moved := self.rest.move_in(pixels))):
            return None
        return Pupil._make(moved + self[len(moved) :])

    def may_be_glints(self, pixels: np.ndarray) -> bool:
        """Whether so much of it is burnt out that it may be a ring of them, in a wider pupil."""
        if self.error_px < CLEAR_ERROR_PX:
            return False
        view = close_up(pixels, self.x, self.y, self.major / 16, 20)
        return int(np.count_nonzero(view > BURNT_OUT)) > 0.1 * view.size

    def hit_chance(self, shape: tuple[int, ...]) -> float:
        """If it is the pupil at all, in a frame of this shape."""
        hit_px = HIT_PX * math.hypot(*shape[:2]) / REFERENCE_DIAGONAL_PX
        return _chance_within(hit_px, self.error_px * self.major / PUPIL_PX)


def find_pupil(regressor: Runner, pixels: np.ndarray, guess: Disc) -> Steps[Pupil | None]:
    return _measure(regressor, pixels, guess, followed=False)


def follow_pupil(regressor: Runner, pixels: np.ndarray, last: Disc) -> Steps[Pupil | None]:
    return _measure(regressor, pixels, last, followed=True)


def _measure(
    regressor: Runner, pixels: np.ndarray, guess: Disc, followed: bool
) -> Steps[Pupil | None]:
    """A new pupil always gets a second opinion, and a `followed` one if it is unclear."""
    passes, most_absent = (2, FOLLOWED_ABSENT) if followed else (MOST_CLOSE_UPS, SURELY_ABSENT)
    x, y, major = guess
    for _ in range(passes):
        look, step_px = Disc(x, y, major), major / PUPIL_PX
        view = close_up(pixels, x, y, step_px, regressor.input_shape[1])
        values = yield regressor, view
        right, down, log_size, stretch, shear, log_error, absent, covered = values.tolist()
        if not absent < most_absent:
            return None
        x, y, major = x + right * step_px, y + down * step_px, major * bounded_exp(log_size)
        misfit = max(math.hypot(right, down) / SETTLED_OFFSET_PX, abs(log_size) / SETTLED_LOG_SIZE)
        if misfit < 1:
            break
    if not followed or bounded_exp(log_error) > SECOND_OPINION_ERROR_PX:
        # Upside down, the network errs the other way as often as not.
        view = close_up(pixels, x, y, major / PUPIL_PX, regressor.input_shape[1])
        again = (yield regressor, view[..., ::-1, ::-1]).tolist()
        x, y = x - again[0] * major / PUPIL_PX / 2, y - again[1] * major / PUPIL_PX / 2
        major *= bounded_exp(again[2] / 2)
        both = zip((stretch, shear, log_error, absent, covered), again[3:], strict=True)
        stretch, shear, log_error, absent, covered = ((one + other) / 2 for one, other in both)
    if misfit > CENTRED:  # otherwise the close-up stays put: resampling anew would add jitter
        look = Disc(x, y, major)

    minor, angle_deg = minor_and_angle(major, stretch, shear)
    bright = _is_bright(view[0, 0])
    fit = fit_edge(pixels, x, y, major, minor, angle_deg, bright)
    error_px = bounded_exp(log_error - SUPPORT_GAIN * (fit.support - USUAL_SUPPORT))
    clear = absent < FOLLOWED_ABSENT and error_px < FOLLOWED_ERROR_PX and misfit < 1
    final = followed and (misfit <= CENTRED or error_px < CLEAR_ERROR_PX)
    rest = Rest(fit) if final else None
    return Pupil(*fit[:5], absent, covered, error_px, bright, look if clear else None, rest)


def minor_and_angle(major: float, stretch: float, shear: float) -> tuple[float, float]:
    minor = major * bounded_exp(-math.hypot(stretch, shear))
    return minor, math.degrees(math.atan2(shear, stretch)) / 2 % 180


def _is_bright(view: np.ndarray) -> bool:
    middle, far = len(view) // 2, GLINT_REACH_PX[1]
    left, centre, right = view[middle, middle - far : middle + far + 1 : far].tolist()
    if centre <= min(left, right):  # nearly every frame, so it must be quick
        return False
    rows = (slice(middle - reach, middle + reach) for reach in GLINT_REACH_PX)
    core, around = (view[each, each] for each in rows)
    bright = core > int(GLINT_CONTRAST * cv2.mean(around)[0])
    return 2 * int(np.count_nonzero(bright)) > bright.size


def _chance_within(distance: float, expected_error: float) -> float:
    """Errors are close to log-logistic around the expected one."""
    return 1 / (1 + (expected_error / distance) ** 2.5)


def bounded_exp(value: float) -> float:
    return math.exp(min(max(value, -3.0), 3.0))


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
