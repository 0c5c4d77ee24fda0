"""Follows a headset that slips, from the skin around each eye."""

import math
from collections import deque
from typing import Any

import numpy as np

from calibration.eyeball import EyeMap
from calibration.model import Calibration, Eye
from calibration.pairs import MIN_CONFIDENCE
from edge.calibrating.anchor import Anchor, Match, Sketcher
from edge.cameras.frame import Frame
from firmware_bridge.sample import EyeSample, GazeSample

FRAME_EVERY_S = 0.2
ANCHOR_FRAMES, RECENT_FRAMES, FRAMES_PER_MATCH = 24, 5, 3
# Skin moves a little with the lids, so a slip must be larger than that before it is believed.
MIN_SLIP_DEG, MIN_CHANGE_DEG = 1.5, 0.4
MIN_SCORE, MIN_LEAD = 0.55, 0.02
MATCHES_UNTIL_LOST = 10


class EyeWatch:
    """One eye. It is given an open eye's image a few times a second."""

    def __init__(self, eye: EyeMap, size: tuple[int, int]) -> None:
        self.size, self.shift_px = size, np.zeros(2)
        self._deg_per_px = math.degrees(1 / eye.radius_px)
        self._sketcher = Sketcher(eye, size)
        self._sketches: deque[np.ndarray] = deque(maxlen=ANCHOR_FRAMES)
        self._pupils: list[list[int]] = []
        self._anchor: Anchor | None = None
        self._previous: Match | None = None
        self._frames = self._misses = 0

    @property
    def lost(self) -> bool:
        return self._misses >= MATCHES_UNTIL_LOST or not self._sketcher.usable

    @property
    def shift_deg(self) -> float:
        return self._degrees(self.shift_px)

    def add(self, pixels: np.ndarray, pupil_px: tuple[float, float]) -> bool:
        """Whether the shift has changed."""
        if not self._sketcher.usable:
            return False
        self._sketches.append(self._sketcher.sketch(pixels))
        self._frames += 1
        if self._anchor is None:
            self._pupils.append(self._sketcher.place(pupil_px))
            if self._frames == ANCHOR_FRAMES:
                self._anchor = Anchor(self._sketches, self._pupils)
            return False
        if self._frames % FRAMES_PER_MATCH:
            return False
        recent = list(self._sketches)[-RECENT_FRAMES:]
        return self._weigh(self._anchor.match(recent, self._sketcher.step_px, self.shift_px))

    def _weigh(self, match: Match) -> bool:
        """Acts on two good matches in a row that agree."""
        good = match.score >= MIN_SCORE
        previous, self._previous = self._previous, match if good else None
        if not good or not previous or self._degrees(match.shift_px - previous.shift_px) > 1:
            self._misses += 1
            return False
        self._misses = 0
        shift_px = match.shift_px
        if self._degrees(shift_px) < MIN_SLIP_DEG * (0.7 if self.shift_px.any() else 1):
            shift_px = np.zeros(2)
        elif match.lead < MIN_LEAD:
            return False
        if self._degrees(shift_px - self.shift_px) < MIN_CHANGE_DEG:
            return False
        self.shift_px = shift_px
        return True

    def _degrees(self, shift_px: np.ndarray) -> float:
        return math.hypot(*shift_px) * self._deg_per_px


class Slippage:
    """Measures how far each eye has moved since `follow`. Its images stay in memory."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._calibration: Calibration | None = None
        self._watches: dict[Eye, EyeWatch] = {}
        self._frames: dict[Eye, Frame] = {}
        self._taken_s: dict[Eye, float] = {}
        self._now_s = 0.0

    @property
    def lost(self) -> list[Eye]:
        return [eye for eye, watch in self._watches.items() if watch.lost]

    def follow(self, calibration: Calibration | None) -> None:
        """The calibration, at the cameras' present sizes, is right for the eyes as they are now."""
        self._calibration = calibration if self._enabled else None
        self._watches.clear()
        self._frames.clear()

    def wants(self, eye: Any) -> bool:
        if self._calibration is None or eye not in self._calibration.eyes:
            return False
        return self._now_s - self._taken_s.get(eye, -math.inf) >= FRAME_EVERY_S

    def add_frame(self, eye: Any, frame: Frame) -> None:
        if self.wants(eye):
            self._frames[eye], self._taken_s[eye] = frame, frame.capture_ns / 1e9

    def add_sample(self, sample: GazeSample) -> Calibration | None:
        """The shifted calibration, when a slip has just been found."""
        self._now_s, changed = sample.capture_ns / 1e9, False
        for eye, frame in list(self._frames.items()):
            if frame.capture_ns <= sample.capture_ns:
                changed |= self._add(eye, self._frames.pop(eye), getattr(sample, eye))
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

    def _add(self, eye: Eye, frame: Frame, pupil: EyeSample | None) -> bool:
        if self._calibration is None or pupil is None or pupil.x is None or pupil.y is None:
            return False
        size = frame.pixels.shape[1], frame.pixels.shape[0]
        if eye not in self._watches:
            self._watches[eye] = EyeWatch(self._calibration.eyes[eye], size)
        watch = self._watches[eye]
        usable = pupil.confidence >= MIN_CONFIDENCE and size == watch.size
        return usable and watch.add(frame.pixels, (pupil.x, pupil.y))
