"""A slow stage: finds how the headset sits, and has the keeper correct for it."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import cast

from calibration.model import Eye
from calibration.move import STILL, Move
from calibration.slip import Correction, corrections
from edge.calibrating.keeper import Keeper
from edge.calibrating.remembering import SKETCH_EVERY_S, keep_sketch, sketch_of
from edge.calibrating.seat import Seat
from edge.core.frame import Frame
from edge.core.notices import Notice, ProcedureStarted, ProcedureStopped, Slipped
from edge.core.services import Service
from edge.core.status import EyeFit, FitState, SlipStatus
from edge.core.view import View
from edge.pipeline.watch import EyeWatch
from firmware_bridge.sample import CameraName, GazeSample, NoGaze

log = logging.getLogger(__name__)

UNSEEN_S = 3.0  # without a pupil for so long, the headset may have been taken off
NEWS_DEG = 1.0  # a smaller change of the correction is not announced
_BEST_FIRST: tuple[FitState, ...] = ("compensating", "watching", "checking", "lost")
_REMEDY = "put the headset on as it was, select the right wearer, or calibrate again"


class Slippage(Service):
    """`cuts` names the eyes to check, with each one's part of its frames. With none it is off."""

    def __init__(
        self,
        keeper: Keeper,
        cuts: Mapping[Eye, View],
        announce: Callable[[Notice], None] = lambda _: None,
    ) -> None:
        self._keeper, self._cuts, self._announce = keeper, cuts, announce
        keeper.check_fit(cuts)
        self._sitting = keeper.sitting
        self._watches: dict[Eye, EyeWatch] = {}
        self._frames: dict[Eye, Frame] = {}
        self._sketched_s: dict[Eye, float] | None = None  # while a procedure is under way
        self._now_s, self._withheld = 0.0, False
        self._told: tuple[frozenset[Eye], float] = frozenset(), 0.0

    def wants_frames(self, camera: CameraName) -> bool:
        eye = cast(Eye, camera)
        return eye in self._cuts and (self._check_is_due(eye) or self._sketch_is_due(eye))

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        self._frames.setdefault(cast(Eye, camera), frame)

    def on_notice(self, notice: Notice) -> None:
        if isinstance(notice, ProcedureStarted):
            self._keeper.sketches, self._sketched_s = {}, {}
        elif isinstance(notice, ProcedureStopped):
            self._keeper.sketches, self._sketched_s = {}, None

    def on_sample(self, sample: GazeSample) -> None:
        self._now_s, self._withheld = sample.capture_ns / 1e9, sample.reason is NoGaze.UNCHECKED
        if self._keeper.sitting != self._sitting:
            self._sitting, self._watches, self._told = self._keeper.sitting, {}, (frozenset(), 0)
        for eye, watch in self._watches.items():
            seat = watch.seat
            if found := getattr(sample, eye):
                watch.note(found, sample.capture_ns)
            if watch.seat is not seat:
                self._publish(eye, watch.seat, sample.capture_ns)
        for eye, frame in list(self._frames.items()):
            if frame.capture_ns <= sample.capture_ns:
                self._look(eye, self._frames.pop(eye), sample)

    def status(self) -> SlipStatus:
        calibration, seats = self._keeper.wearing
        watches = self._watches.copy() if self._keeper.sitting == self._sitting else {}
        eyes = {
            eye: self._eye_fit(seats[eye], watches.get(eye)) for eye in seats if eye in self._cuts
        }
        status = SlipStatus(
            state="off", shift_deg=0.0, message="", error_deg=None, remembered=False, eyes=eyes
        )
        if calibration is None or not eyes:
            return status
        states = {eye: fit["state"] for eye, fit in eyes.items()}
        status["state"] = min(states.values(), key=_BEST_FIRST.index)
        status["remembered"] = set(eyes) <= set(calibration.memories)
        if sound := [eye for eye, state in states.items() if state in _BEST_FIRST[:2]]:
            fit_deg = sum(seats[eye].error_deg for eye in sound) / len(sound)
            status["error_deg"] = math.hypot(calibration.own_error_deg, fit_deg)
            status["shift_deg"] = max(
                (watches[e].shift_deg for e in sound if e in watches), default=0.0
            )
        status["message"] = _message(status)
        return status

    def _eye_fit(self, seat: Seat, watch: EyeWatch | None) -> EyeFit:
        move = Move.of(seat.skin_move)
        unseen = not watch or abs(self._now_s - watch.checked_s) > UNSEEN_S
        state: FitState = "compensating" if seat.eye_map else "watching"
        if seat.state == "misfit":
            state = "lost"
        elif seat.state == "unchecked" or (seat.glimpses and unseen):
            state = "checking"
        shift_px = watch.shift_px if watch else 0j
        return EyeFit(
            state=state,
            shift_px=(shift_px.real, shift_px.imag),
            turn_deg=move.turn_deg,
            scale=move.scale,
        )

    def _check_is_due(self, eye: Eye) -> bool:
        if eye not in self._keeper.wearing.seats:
            return False
        watch = self._watches.get(eye) if self._keeper.sitting == self._sitting else None
        return not watch or watch.is_due(self._now_s, self._withheld)

    def _sketch_is_due(self, eye: Eye) -> bool:
        if self._sketched_s is None:
            return False
        return abs(self._now_s - self._sketched_s.get(eye, -math.inf)) >= SKETCH_EVERY_S

    def _look(self, eye: Eye, frame: Frame, sample: GazeSample) -> None:
        keeper, cut = self._keeper, self._cuts[eye]
        sketch = sketch_of(frame.pixels, getattr(sample, eye), cut, frame.capture_ns / 1e9)
        if sketch is None:
            return
        if self._sketched_s is not None and self._sketch_is_due(eye):
            self._sketched_s[eye] = self._now_s
            keep_sketch(keeper.sketches.setdefault(eye, []), sketch)
        calibration, seat = keeper.in_force, keeper.wearing.seats.get(eye)
        if calibration is None or seat is None or keeper.sitting != self._sitting:
            return
        if eye not in self._watches:
            self._watches[eye] = EyeWatch(
                calibration.eyes[eye], calibration.memories.get(eye), seat
            )
        watch = self._watches[eye]
        if not watch.is_due(self._now_s, self._withheld):
            return
        before, (part, corner_px) = watch.seat, cut.part_of(frame.pixels)
        if watch.see(sketch, part, complex(*corner_px), self._now_s):
            watch.seat = watch.seat.corrected(self._corrections().get(eye))
        if watch.seat is not before:
            self._publish(eye, watch.seat, sample.capture_ns)

    def _corrections(self) -> dict[Eye, Correction]:
        followed = {
            eye: (watch.follower, watch.eye_map)
            for eye, watch in self._watches.items()
            if watch.follower and watch.seat.state == "checked"
        }
        if all(follower.move == STILL for follower, _ in followed.values()):
            return {}
        alone = len(followed) == 1
        return corrections({eye: it.seen(map_, alone) for eye, (it, map_) in followed.items()})

    def _publish(self, eye: Eye, seat: Seat, time_ns: int) -> None:
        self._keeper.seat(eye, seat, self._sitting)
        watches, (was_lost, was_deg) = self._watches, self._told
        lost = frozenset(eye for eye, watch in watches.items() if watch.seat.state == "misfit")
        shift_deg = max(watch.shift_deg for watch in watches.values())
        if lost != was_lost or abs(shift_deg - was_deg) >= NEWS_DEG:
            self._told, status = (lost, shift_deg), self.status()
            if lost - was_lost:
                log.warning("%s", status["message"])
            self._announce(Slipped(time_ns, status))


def _message(status: SlipStatus) -> str:
    lost = " and ".join(eye for eye, fit in status["eyes"].items() if fit["state"] == "lost")
    if status["state"] == "lost":
        return f"the calibration does not fit what the {lost} eye camera shows; {_REMEDY}"
    if lost:
        return f"the {lost} eye does not fit the calibration and is left out; {_REMEDY}"
    if status["state"] == "checking":
        return "waiting for a clear view of an eye, to check how the headset sits"
    if status["state"] == "compensating":
        return f"the headset has slipped by {status['shift_deg']:.1f}° of gaze, which is corrected"
    if not status["remembered"]:
        return "the calibration does not remember how the headset sat; validate it to add that"
    return ""
