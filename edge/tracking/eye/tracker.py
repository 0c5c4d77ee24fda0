"""The default tracker: a classifier searches the frame, and a regressor measures a close-up."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edge.models.manifest import EYE_MODELS
from edge.tracking.eye.edge_fit import centre_on_edge
from edge.tracking.eye.hits import HIT_PX, REFERENCE_DIAGONAL_PX
from edge.tracking.eye.views import close_up, overview
from edge.tracking.tracker import Steps, Tracker, run_alone
from firmware_bridge.sample import EyeSample, EyeState

# The networks' layout, which training shares.
CELL_PX = 8  # of the classifier's map: per cell a score, the offset to the pupil, and its log size
PUPIL_PX = 18  # the major axis, in a close-up that fits

SURELY_OPEN = -2.0  # the classifier's logit below which a lost pupil is not taken for a blink
SURELY_ABSENT = 2.0  # the regressor's logit above which a closer look is no use
# Expected errors are in close-up pixels, and so relative to the pupil's size.
REPORTED_ERROR_PX = 2.5  # beyond this, a dark patch among lashes is likelier than a pupil
FOLLOWED_ERROR_PX = 1.4
FOLLOWED_ABSENT = -1.5
FRAMES_BETWEEN_SEARCHES = 30  # bounds how long a look-alike could be followed
MOST_CLOSE_UPS = 3
SETTLED_OFFSET_PX = 3.5  # beyond these, a better centred close-up measures better
SETTLED_LOG_SIZE = 0.2
# How the logarithm of the expected error falls with the share of the outline that is found.
SUPPORT_GAIN, USUAL_SUPPORT = 1.0, 0.5
GLINT_REACH_PX = 5, 14  # from the close-up's middle: inside the pupil, and well beyond it
GLINT_CONTRAST = 1.1

CLOSED = EyeSample(EyeState.CLOSED)


class _Guess(NamedTuple):
    x: float
    y: float
    major: float


class _Measurement(NamedTuple):
    x: float
    y: float
    major: float
    minor: float
    angle_deg: float
    absent: float  # logits
    covered: float
    error_px: float  # expected, in the close-up
    next_look: _Guess | None  # None if it is too unclear to follow


class EyeTracker(Tracker[EyeSample]):
    """Finds the state of one eye and its pupil. Each result rests on its own frame alone: the
    frame before only says where to look first.
    """

    METHODS = ("default",)
    SHIPPED = EYE_MODELS

    def reset(self) -> None:
        self._followed: _Guess | None = None
        self._frames_followed = 0
        self._unchecked: np.ndarray | None = None  # an overview of the frame before
        self._shape: tuple[int, ...] = ()

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        if self._unchecked is not None:
            yield from self._check_followed(self._unchecked)
        followed, self._followed = self._followed, None
        if followed and pixels.shape == self._shape:
            found = yield from self._measure(pixels, followed, 2, FOLLOWED_ABSENT)
            if found and found.next_look:
                self._frames_followed += 1
                if self._frames_followed % FRAMES_BETWEEN_SEARCHES == 0:
                    self._unchecked = self._overview(pixels)
                return self._report(found, found.absent)

        self._shape, self._frames_followed = pixels.shape, 0
        closed, guess = yield from self._search(self._overview(pixels))
        if closed > 0:
            return CLOSED
        found = yield from self._measure(pixels, guess, MOST_CLOSE_UPS, SURELY_ABSENT)
        if found:
            absent = (closed + found.absent) / 2
            if _sigmoid(-absent) * _chance_within(REPORTED_ERROR_PX, found.error_px) > 0.5:
                return self._report(found, absent)
        return CLOSED if closed > SURELY_OPEN else EyeSample(EyeState.MEDIUM)

    def catch_up(self) -> None:
        if self._unchecked is not None:
            run_alone(self._check_followed(self._unchecked))

    def _check_followed(self, view: np.ndarray) -> Steps[None]:
        """Lets go of a pupil that a search would not have picked."""
        followed, self._unchecked = self._followed, None
        closed, guess = yield from self._search(view)
        if followed and (closed > 0 or math.dist(guess[:2], followed[:2]) > followed.major / 2):
            self._followed = None

    def _overview(self, pixels: np.ndarray) -> np.ndarray:
        _, height, width = self.runners["classifier"].input_shape
        return overview(pixels, width, height)

    def _search(self, view: np.ndarray) -> Steps[tuple[float, _Guess]]:
        values = yield self.runners["classifier"], view
        height, width = view.shape[2:]
        cells = values[1:].reshape(5, -1)
        best = int(cells[0].argmax())
        _, right, down, log_width, log_height = cells[:, best].tolist()
        row, column = divmod(best, width // CELL_PX)
        cell_height = CELL_PX * self._shape[0] / height
        cell_width = CELL_PX * self._shape[1] / width
        return float(values[0]), _Guess(
            (column + 0.5 + right) * cell_width - 0.5,
            (row + 0.5 + down) * cell_height - 0.5,
            max(_exp(log_width) * cell_width, _exp(log_height) * cell_height),
        )

    def _measure(
        self, pixels: np.ndarray, guess: _Guess, passes: int, most_absent: float
    ) -> Steps[_Measurement | None]:
        regressor = self.runners["regressor"]
        x, y, major = guess
        for _ in range(passes):
            look, step_px = _Guess(x, y, major), major / PUPIL_PX
            view = close_up(pixels, x, y, step_px, regressor.input_shape[1])
            values = yield regressor, view
            right, down, log_size, stretch, shear, log_error, absent, covered = values.tolist()
            if not absent < most_absent:
                return None
            x, y, major = x + right * step_px, y + down * step_px, major * _exp(log_size)
            misfit = max(
                math.hypot(right, down) / SETTLED_OFFSET_PX, abs(log_size) / SETTLED_LOG_SIZE
            )
            if misfit < 1:
                break
        if _is_glint(view[0, 0]):
            return None
        if misfit > 0.3:  # otherwise the close-up stays put: resampling anew would add jitter
            look = _Guess(x, y, major)

        minor = major * _exp(-math.hypot(stretch, shear))
        angle_deg = math.degrees(math.atan2(shear, stretch)) / 2 % 180
        x, y, support = centre_on_edge(pixels, x, y, major, minor, angle_deg)
        error_px = _exp(log_error - SUPPORT_GAIN * (support - USUAL_SUPPORT))
        clear = absent < FOLLOWED_ABSENT and error_px < FOLLOWED_ERROR_PX and misfit < 1
        return _Measurement(
            x, y, major, minor, angle_deg, absent, covered, error_px, look if clear else None
        )

    def _report(self, found: _Measurement, absent: float) -> EyeSample:
        if not self.stills:
            self._followed = found.next_look
        hit_px = HIT_PX * math.hypot(*self._shape[:2]) / REFERENCE_DIAGONAL_PX
        hit_chance = _chance_within(hit_px, found.error_px * found.major / PUPIL_PX)
        state = EyeState.MEDIUM if found.covered > 0 else EyeState.OPEN
        return EyeSample(state, *found[:5], _sigmoid(-absent) * hit_chance)


def _is_glint(view: np.ndarray) -> bool:
    """A camera's sharpening draws a dark ring round a glint, which can pass for a small pupil."""
    middle, far = len(view) // 2, GLINT_REACH_PX[1]
    centre, left, right = (view.item(middle, middle + step) for step in (0, -far, far))
    if centre <= min(left, right):  # nearly every frame, so it must be quick
        return False
    rows = (slice(middle - reach, middle + reach) for reach in GLINT_REACH_PX)
    core, around = (view[each, each] for each in rows)
    bright = core > int(GLINT_CONTRAST * cv2.mean(around)[0])
    return 2 * int(np.count_nonzero(bright)) > bright.size


def _chance_within(distance: float, expected_error: float) -> float:
    """Errors are close to log-logistic around the expected one."""
    return 1 / (1 + (expected_error / distance) ** 2.5)


def _exp(value: float) -> float:
    return math.exp(min(max(value, -3.0), 3.0))


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
