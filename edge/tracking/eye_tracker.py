"""The default tracker: a classifier searches the frame, and a regressor measures a close-up."""

import math
from typing import NamedTuple

import numpy as np

from edge.models.manifest import EYE_MODELS
from edge.tracking.metrics import HIT_PX, REFERENCE_DIAGONAL_PX
from edge.tracking.tracker import Steps, Tracker
from edge.tracking.views import close_up, overview
from firmware_bridge.sample import EyeSample, EyeState

# The networks' layout, which training shares.
CELL_PX = 8  # of the classifier's map: per cell a score, the offset to the pupil, and its log size
PUPIL_PX = 18  # the major axis, in a close-up that fits

SURELY_CLOSED = 2.0  # the classifier's logit above which the regressor is skipped
# A pupil is followed without a search only while it is this surely there, and this clear.
FOLLOWED_ABSENT = -3.0
FOLLOWED_LOG_ERROR = 0.0
FRAMES_BETWEEN_SEARCHES = 30  # bounds how long a look-alike could be followed
MOST_CLOSE_UPS = 3
SETTLED_OFFSET_PX = 3.0  # in the close-up; beyond these, a better centred one measures better
SETTLED_LOG_SIZE = 0.15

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
    hit_chance: float  # given that this is the pupil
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
        self._shape: tuple[int, ...] = ()

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        followed, self._followed = self._followed, None
        if followed and pixels.shape == self._shape:
            self._frames_followed += 1
            found = yield from self._measure(pixels, followed, passes=2, give_up=0.0)
            if found.next_look:
                return self._report(found, found.absent)

        self._shape, self._frames_followed = pixels.shape, 0
        closed, guess = yield from self._search(pixels)
        if closed > SURELY_CLOSED:
            return CLOSED
        found = yield from self._measure(pixels, guess, MOST_CLOSE_UPS, give_up=4.0)
        absent = (closed + found.absent) / 2
        if absent < 0 and found.absent < 2:
            return self._report(found, absent)
        return CLOSED if closed > -2 else EyeSample(EyeState.MEDIUM)

    def _search(self, pixels: np.ndarray) -> Steps[tuple[float, _Guess]]:
        classifier = self.runners["classifier"]
        _, height, width = classifier.input_shape
        values = yield classifier, overview(pixels, width, height)
        cells = values[1:].reshape(5, -1)
        best = int(cells[0].argmax())
        _, right, down, log_width, log_height = cells[:, best].tolist()
        row, column = divmod(best, width // CELL_PX)
        cell_height = CELL_PX * pixels.shape[0] / height
        cell_width = CELL_PX * pixels.shape[1] / width
        return float(values[0]), _Guess(
            (column + 0.5 + right) * cell_width - 0.5,
            (row + 0.5 + down) * cell_height - 0.5,
            max(_exp(log_width) * cell_width, _exp(log_height) * cell_height),
        )

    def _measure(
        self, pixels: np.ndarray, guess: _Guess, passes: int, give_up: float
    ) -> Steps[_Measurement]:
        regressor = self.runners["regressor"]
        x, y, major = guess
        for _ in range(passes):
            look, step_px = _Guess(x, y, major), major / PUPIL_PX
            values = yield regressor, close_up(pixels, x, y, step_px, regressor.input_shape[1])
            right, down, log_size, stretch, shear, log_error, absent, covered = values.tolist()
            x, y, major = x + right * step_px, y + down * step_px, major * _exp(log_size)
            misfit = max(
                math.hypot(right, down) / SETTLED_OFFSET_PX, abs(log_size) / SETTLED_LOG_SIZE
            )
            if absent > give_up or misfit < 1:
                break
        if misfit > 0.4:  # otherwise the close-up stays put: resampling anew would add jitter
            look = _Guess(x, y, major)
        clear = absent < FOLLOWED_ABSENT and log_error < FOLLOWED_LOG_ERROR and misfit < 1
        tolerance_px = HIT_PX * math.hypot(*pixels.shape[:2]) / REFERENCE_DIAGONAL_PX
        margin = math.log(tolerance_px / step_px) - log_error
        return _Measurement(
            x,
            y,
            major,
            major * _exp(-math.hypot(stretch, shear)),
            math.degrees(math.atan2(shear, stretch)) / 2 % 180,
            absent,
            covered,
            _sigmoid(2.5 * margin),  # errors are close to log-logistic around the predicted one
            look if clear else None,
        )

    def _report(self, found: _Measurement, absent: float) -> EyeSample:
        if self._frames_followed < FRAMES_BETWEEN_SEARCHES and not self.stills:
            self._followed = found.next_look
        state = EyeState.MEDIUM if found.covered > 0 else EyeState.OPEN
        return EyeSample(state, *found[:5], _sigmoid(-absent) * found.hit_chance)


def _exp(value: float) -> float:
    return math.exp(min(max(value, -3.0), 3.0))


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
