"""Follows a headset that slips, from the skin around each eye."""

import logging
import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from calibration.mapper import MIN_CONFIDENCE
from calibration.model import Calibration, Eye
from edge.calibrating.keeper import Keeper
from edge.core.frame import Frame
from edge.core.notices import Notice, ProcedureStarted, ProcedureStopped, Slipped
from edge.core.services import Service
from edge.core.status import SlipStatus
from edge.core.view import View
from edge.pipeline.anchor import Anchor, Match, Sketch
from firmware_bridge.sample import CameraName, GazeSample

log = logging.getLogger(__name__)

FRAME_EVERY_S = 0.2
KEPT_FRAMES, ANCHOR_FRAMES, RECENT_FRAMES, FRAMES_PER_MATCH = 60, 30, 5, 3
# Real skin creeps by a degree or two with no slip, but then the old place matches nearly as well.
MIN_SLIP_DEG, MIN_LEAD, SURE_LEAD = 1.5, 0.12, 0.3
MIN_SCORE = 0.55
MIN_SIDE_SHARE = 0.2  # of the lead, that every side of the eye must show by itself
AGREEMENT_DEG, MIN_CHANGE_DEG = 1.0, 0.5
STREAK, SURE_STREAK, MATCHES_UNTIL_LOST = 6, 2, 10


class EyeWatch:
    """One eye's recent sketches, and the shift that they have shown."""

    def __init__(self, size: tuple[int, ...]) -> None:
        self.size = size
        self._sketches: deque[Sketch] = deque(maxlen=KEPT_FRAMES)
        self.restart()

    def restart(self) -> None:
        """The sketches that are kept, and the next ones, show the eye where it belongs."""
        self.shift_px, self.shift_deg = np.zeros(2), 0.0
        self._anchor: Anchor | None = None
        self._streak: deque[np.ndarray] = deque(maxlen=STREAK)
        self._frames = self._misses = 0

    @property
    def lost(self) -> bool:
        return self._misses >= MATCHES_UNTIL_LOST

    def forget(self) -> None:
        self._sketches.clear()

    def add(self, sketch: Sketch, radius_px: float | None) -> bool:
        """Whether the shift has changed. The eyeball's radius is None until it is calibrated."""
        self._sketches.append(sketch)
        self._frames += 1
        if radius_px is None:
            return False
        if self._anchor is None:
            if len(self._sketches) >= ANCHOR_FRAMES:
                self._anchor = Anchor(self._sketches, radius_px)
            return False
        if self._frames % FRAMES_PER_MATCH:
            return False
        recent = list(self._sketches)[-RECENT_FRAMES:]
        return self._weigh(self._anchor.match(recent, self.shift_px), radius_px)

    def _weigh(self, match: Match, radius_px: float) -> bool:
        """Acts on a streak of good matches that agree: a grimace or a hard blink is soon over."""

        def degrees(shift_px: np.ndarray) -> float:
            return math.degrees(math.hypot(*shift_px) / radius_px)

        squinting = match.lead >= MIN_LEAD and match.least_lead < MIN_SIDE_SHARE * match.lead
        self._misses = self._misses + 1 if squinting or match.score < MIN_SCORE else 0
        convincing = match.lead >= (MIN_LEAD if match.familiar else SURE_LEAD)
        refining = match.familiar and self.shift_deg > 0
        if self._misses or not (convincing or refining):
            self._streak.clear()
            return False
        if self._streak and degrees(match.shift_px - self._streak[-1]) > AGREEMENT_DEG:
            self._streak.clear()
        self._streak.append(match.shift_px)
        if len(self._streak) < (SURE_STREAK if refining or match.lead >= SURE_LEAD else STREAK):
            return False
        shift_px = np.mean(self._streak, axis=0)
        shift_px *= degrees(shift_px) >= MIN_SLIP_DEG
        if degrees(shift_px - self.shift_px) < MIN_CHANGE_DEG:
            return False
        self.shift_px, self.shift_deg = shift_px, degrees(shift_px)
        return True


class Slippage(Service):
    """A slow stage: measures how far each eye has moved, and shifts the calibration in force.

    It looks only at an eye's cut of the frame: the rest may be housing, or the other eye. With no
    `cuts` it is off. Its sketches stay in memory.
    """

    def __init__(
        self,
        keeper: Keeper,
        cuts: Mapping[Eye, View],
        announce: Callable[[Notice], None] = lambda _: None,
    ) -> None:
        self._keeper, self._cuts, self._announce = keeper, cuts, announce
        self._followed: Calibration | None = None
        self._in_procedure = False
        self._watches: dict[Eye, EyeWatch] = {}
        self._frames: dict[Eye, Frame] = {}
        self._taken_s: dict[CameraName, float] = {}
        self._now_s = 0.0

    def wants_frames(self, camera: CameraName) -> bool:
        watching = camera in self._cuts and (self._in_procedure or bool(self._keeper.in_force))
        return watching and self._now_s - self._taken_s.get(camera, -math.inf) >= FRAME_EVERY_S

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        self._frames[cast(Eye, camera)], self._taken_s[camera] = frame, frame.capture_ns / 1e9

    def on_notice(self, notice: Notice) -> None:
        """A procedure's sketches show the skin under many directions of gaze."""
        if isinstance(notice, ProcedureStarted | ProcedureStopped):
            self._in_procedure = isinstance(notice, ProcedureStarted)
            for watch in self._watches.values() if self._in_procedure else ():
                watch.forget()

    def on_sample(self, sample: GazeSample) -> None:
        self._now_s = sample.capture_ns / 1e9
        if self._keeper.in_force is not self._followed:  # it is right for the eyes as they are now
            self._followed = self._keeper.in_force
            for watch in self._watches.values():
                watch.restart()
                if not self._keeper.just_made:
                    watch.forget()
        for eye, frame in list(self._frames.items()):
            if frame.capture_ns <= sample.capture_ns:
                self._compare(eye, self._frames.pop(eye), sample)

    def status(self) -> SlipStatus:
        calibration = self._keeper.in_force
        watches = self._watches.copy() if calibration is self._followed else {}
        shift_deg = max((watch.shift_deg for watch in watches.values()), default=0.0)
        if calibration is None or not self._cuts:
            return SlipStatus(state="off", shift_deg=shift_deg, message="")
        if lost := [eye for eye, watch in watches.items() if watch.lost]:
            message = (
                f"slippage cannot be followed: the skin around the {' and '.join(lost)} eye no "
                "longer matches, or shows too little; look at the marker and recentre"
            )
            return SlipStatus(state="lost", shift_deg=shift_deg, message=message)
        if shift_deg:
            message = f"the headset has slipped by {shift_deg:.1f}° of gaze"
            return SlipStatus(state="compensating", shift_deg=shift_deg, message=message)
        return SlipStatus(state="watching", shift_deg=0.0, message="")

    def _compare(self, eye: Eye, frame: Frame, sample: GazeSample) -> None:
        if not (pupil := getattr(sample, eye)):
            return
        pixels, pupil = self._cuts[eye].cut_out(frame.pixels, pupil)
        if pupil.x is None or pupil.y is None or pupil.confidence < MIN_CONFIDENCE:
            return
        if eye not in self._watches or self._watches[eye].size != pixels.shape:
            self._watches[eye] = EyeWatch(pixels.shape)
        watch, followed = self._watches[eye], self._followed
        eye_map = followed.eyes.get(eye) if followed else None
        before_px, was_lost = watch.shift_px, watch.lost
        moved = watch.add(
            Sketch.of(pixels, (pupil.x, pupil.y)), eye_map.radius_px if eye_map else None
        )
        if moved and followed:
            self._followed = self._keeper.shift(followed, {eye: watch.shift_px - before_px})
        if watch.lost and not was_lost:
            log.warning("%s", self.status()["message"])
        if moved or (watch.lost and not was_lost):
            self._announce(Slipped(sample.capture_ns, self.status()))
