"""Follows a headset that slips, from the skin around each eye."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from calibration.model import Calibration, Eye
from calibration.pairs import MIN_CONFIDENCE
from edge.core.frame import Frame
from edge.core.view import View
from edge.pipeline.anchor import Anchor, Match, Sketch
from firmware_bridge.sample import EyeSample, GazeSample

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


class Slippage:
    """Measures how far each eye has moved since `follow`. Its sketches stay in memory.

    It looks only at an eye's cut of the frame: the rest may be housing, or the other eye.
    """

    def __init__(self, cuts: Mapping[Eye, View] | None = None) -> None:
        self._cuts = cuts or {}
        self._calibration: Calibration | None = None
        self._watches: dict[Eye, EyeWatch] = {}
        self._frames: dict[Eye, Frame] = {}
        self._taken_s: dict[Eye, float] = {}
        self._now_s = 0.0

    @property
    def lost(self) -> list[Eye]:
        return [eye for eye, watch in self._watches.items() if watch.lost]

    def follow(self, calibration: Calibration | None, keep_sketches: bool = False) -> None:
        """The calibration, at the cameras' present sizes, is right for the eyes as they are now.

        Keep the sketches if they are those of the procedure that made it: they show the skin
        under many directions of gaze.
        """
        self._calibration = calibration
        for watch in self._watches.values():
            watch.restart()
        if not keep_sketches:
            self.forget()

    def forget(self) -> None:
        """Drops the sketches so far, but not what has been learnt from them."""
        for watch in self._watches.values():
            watch.forget()

    def wants(self, eye: Eye) -> bool:
        return self._now_s - self._taken_s.get(eye, -math.inf) >= FRAME_EVERY_S

    def add_frame(self, eye: Eye, frame: Frame) -> None:
        if self.wants(eye):
            self._frames[eye], self._taken_s[eye] = frame, frame.capture_ns / 1e9

    def add_sample(self, sample: GazeSample) -> Calibration | None:
        """The shifted calibration, when a slip has just been found."""
        self._now_s, changed = sample.capture_ns / 1e9, False
        for eye, frame in list(self._frames.items()):
            if frame.capture_ns <= sample.capture_ns:
                changed |= self._add(eye, self._frames.pop(eye).pixels, getattr(sample, eye))
        if not changed or self._calibration is None:
            return None
        return self._calibration.shifted({e: watch.shift_px for e, watch in self._watches.items()})

    def status(self) -> dict[str, Any]:
        shift_deg = max((watch.shift_deg for watch in self._watches.values()), default=0.0)
        if self._calibration is None:
            state, message = "off", ""
        elif lost := self.lost:
            state = "lost"
            message = (
                f"slippage cannot be followed: the skin around the {' and '.join(lost)} eye no "
                "longer matches, or shows too little; look at the marker and recentre"
            )
        elif shift_deg:
            state, message = "compensating", f"the headset has slipped by {shift_deg:.1f}° of gaze"
        else:
            state, message = "watching", ""
        return {"state": state, "shift_deg": shift_deg, "message": message}

    def _add(self, eye: Eye, pixels: np.ndarray, pupil: EyeSample | None) -> bool:
        if not pupil:
            return False
        pixels, pupil = self._cuts.get(eye, View()).cut_out(pixels, pupil)
        if pupil.x is None or pupil.y is None or pupil.confidence < MIN_CONFIDENCE:
            return False
        if eye not in self._watches or self._watches[eye].size != pixels.shape:
            self._watches[eye] = EyeWatch(pixels.shape)
        eye_map = self._calibration.eyes.get(eye) if self._calibration else None
        sketch = Sketch.of(pixels, (pupil.x, pupil.y))
        return self._watches[eye].add(sketch, eye_map.radius_px if eye_map else None)
