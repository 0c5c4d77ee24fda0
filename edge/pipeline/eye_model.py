"""The stage that gives each eye's angles and its pupil in millimetres, with no calibration."""

from bisect import bisect_right
from collections.abc import Sequence
from math import exp, inf
from operator import attrgetter

from calibration.ball import Ball, Outline, Ruler, outline_of
from calibration.ball_fit import Optics
from calibration.ball_learner import BallLearner, Rests
from calibration.depth import Sight
from edge.core.view import View
from firmware_bridge.channels import eye_filler
from firmware_bridge.sample import EyeSample, EyeState, Number

MEASURES = ("yaw_deg", "pitch_deg", "pupil_mm", "ball_x", "ball_y", "ball_px")
UNKNOWN = (None,) * len(MEASURES)
SIGHT = ("origin_x_mm", "origin_y_mm", "origin_z_mm", "ray_x", "ray_y", "ray_z")
_NO_SIGHT = (None,) * len(SIGHT)
_fill = eye_filler(MEASURES + SIGHT)
LEAST_CONFIDENCE, LEAST_OPENNESS = 0.7, 0.6  # of a pupil whose shape is learned from
MOST_PX = 1e5
EASING_NS = 300_000_000
CHAPTER_NS = 120_000_000_000

Known = Ball | Ruler | None
Pupil = Sequence[Number]
pupil_of = attrgetter("x", "y", "major", "minor", "angle_deg")


def optics_of(view: View, size: tuple[int, int]) -> Optics:
    """A half is a camera of its own. So is a crop, unless the lens is known."""
    whole = view.crop and view.focal_px
    left, top, width, height = (0, 0, *size) if whole else view.region(size[::-1])
    middle_px = complex(left + (width - 1) / 2, top + (height - 1) / 2)
    return Optics(middle_px, max(width, height), view.focal_px, view.rotation % 180 != 0)


class Gauge:
    """Reads pupils off a ball. A new ball is eased in, since a step would pass for a saccade."""

    def __init__(self) -> None:
        self._known: Known = None
        self._place: tuple[Number, ...] = ()
        self._steps, self._stepped_ns = [0.0, 0.0, 0.0], 0

    def read(self, known: Known, pupil: Pupil, time_ns: int) -> tuple[Number, ...]:
        """The values of MEASURES."""
        x, y, major, minor, angle_deg = pupil
        if known is None:
            self._known = None
            return UNKNOWN
        if x is None or y is None:
            return None, None, None, *_place_of(known)
        pupil_px, outline = complex(x, y), _outline(major, minor, angle_deg)
        values = known.measure(pupil_px, outline)
        if known is not self._known:
            old = self._eased((self._known or known).measure(pupil_px, outline), time_ns)
            self._steps = [
                a - b if self._known and a and b else 0.0 for a, b in zip(old, values, strict=True)
            ]
            self._known, self._place, self._stepped_ns = known, _place_of(known), time_ns
        return self._eased(values, time_ns) + self._place

    def _eased(self, values: tuple[Number, ...], time_ns: int) -> tuple[Number, ...]:
        (yaw_deg, pitch_deg, pupil_mm), (yaw, pitch, size) = values, self._steps
        left = exp(-abs(time_ns - self._stepped_ns) / EASING_NS)
        if yaw_deg is not None and pitch_deg is not None:
            yaw_deg, pitch_deg = yaw_deg + left * yaw, pitch_deg + left * pitch
        return yaw_deg, pitch_deg, pupil_mm and pupil_mm + left * size


class EyeModel:
    """One eye's, for one size of frame. It does at most one step of fitting for each frame."""

    def __init__(self, optics: Optics) -> None:
        self.learner = BallLearner(optics)
        self._rests, self._gauge = Rests(), Gauge()
        self._unlearned: tuple[EyeSample, int] | None = None

    def measure(self, eye: EyeSample, time_ns: int) -> tuple[Number, ...]:
        """The values of MEASURES, from what it has learned of the frames before."""
        self.learn(eye, time_ns)
        return self._gauge.read(self.learner.known, pupil_of(eye), time_ns)

    def learn(self, eye: EyeSample, time_ns: int) -> None:
        """The work is left for `catch_up`, or for the next frame."""
        self.catch_up()
        self._unlearned = eye, time_ns

    def catch_up(self) -> None:
        """Does now what the next frame would begin with. It changes no result."""
        if unlearned := self._unlearned:
            self._unlearned = None
            self._take_in(*unlearned)
            if self.learner.busy:
                self.learner.think()

    def _take_in(self, eye: EyeSample, time_ns: int) -> None:
        clear = eye.state is EyeState.OPEN and eye.confidence >= LEAST_CONFIDENCE
        clear = clear and (eye.openness or 1) >= LEAST_OPENNESS
        outline = _outline(eye.major, eye.minor, eye.angle_deg) if clear else None
        if eye.x is None or eye.y is None:
            self._rests.hide(time_ns)
        elif outline and abs(pupil_px := complex(eye.x, eye.y)) < MOST_PX:
            iris_px = eye.iris_px if outline[0] < (eye.iris_px or 0) < MOST_PX else None
            if look := self._rests.add(pupil_px, outline, iris_px, time_ns):
                self.learner.add(look)


class Hindsight:
    """For stored frames: each is measured with the ball as it was known by the end of its chapter.

    Call `note` after each frame has reached the model, then `finish`, and then `read` in order.
    A chapter ends at a slip, or after two minutes.
    """

    def __init__(self) -> None:
        self._starts_ns: list[int] = []
        self._balls: list[Known] = []
        self._model: EyeModel | None = None
        self._slipped_ns: int | None = None
        self._gauge = Gauge()

    def note(self, model: EyeModel, time_ns: int) -> None:
        learner, start_ns = model.learner, None
        if model is not self._model:
            self.finish()
            self._model, start_ns = model, time_ns
        elif learner.slipped_ns != self._slipped_ns:
            start_ns = max(learner.slipped_ns or 0, self._starts_ns[-1])
        elif learner.ball and time_ns - self._starts_ns[-1] > CHAPTER_NS:
            start_ns = time_ns
        if start_ns is None:
            self._balls[-1] = learner.known
        else:
            self._slipped_ns = learner.slipped_ns
            self._starts_ns.append(start_ns)
            self._balls.append(learner.known)

    @property
    def settled_ns(self) -> float:
        """Frames before this time can be read already."""
        return self._starts_ns[-1] if len(self._starts_ns) > 1 else -inf

    def finish(self) -> None:
        if model := self._model:
            model.catch_up()
            model.learner.settle()
            if model.learner.slipped_ns == self._slipped_ns:
                self._balls[-1] = model.learner.known

    def read(self, pupil: Pupil, time_ns: int) -> tuple[Number, ...]:
        """The values of MEASURES."""
        chapter = max(bisect_right(self._starts_ns, time_ns) - 1, 0)
        return self._gauge.read(self._balls[chapter] if self._balls else None, pupil, time_ns)


def described(
    eye: EyeSample, model: EyeModel | None, time_ns: int, sight: Sight | None
) -> EyeSample:
    """With the model's measures and the line of sight."""
    measures = model.measure(eye, time_ns) if model else UNKNOWN
    if sight:
        return _fill(eye, measures + sight.origin_mm + sight.ray)
    return eye if measures is UNKNOWN else _fill(eye, measures + _NO_SIGHT)


def _place_of(known: Known) -> tuple[Number, ...]:
    if isinstance(known, Ball):
        return known.centre_px.real, known.centre_px.imag, known.radius_px
    return None, None, None


def _outline(major: Number, minor: Number, angle_deg: Number) -> Outline | None:
    if major and minor and angle_deg is not None and 1 <= minor <= major < MOST_PX:
        return outline_of(major, minor, angle_deg)
    return None
