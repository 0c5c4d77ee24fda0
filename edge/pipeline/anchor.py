"""Where the eye's corners and the skin around them lie in the image.

They move with the eyeball when the headset slips. The lids also drag them a little as the eye
turns, so an image is compared with earlier ones in which the eye looked the same way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

# In a sketch's pixels
SIDE, REACH, BORDER = 96, 24, 4
# In radii of the eyeball
IRIS_RADIUS, FAMILIAR_DISTANCE = 0.6, 0.12
STEADY_VARIANCE = 0.02
MIN_FAMILIAR = 3
SIDE_SHARE = 0.3  # of the sketch, that each of its four sides takes in


@dataclass(frozen=True)
class Sketch:
    """An eye image reduced to its fine detail, whatever the exposure."""

    detail: np.ndarray
    step_px: np.ndarray  # the size of one of its pixels in the eye image
    pupil_px: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, pupil_px: tuple[float, float]) -> "Sketch":
        size = np.array(pixels.shape[1::-1])
        reduced = np.maximum(size * SIDE / math.sqrt(size.prod()), 4 * BORDER).astype(int)
        small = cv2.resize(pixels, reduced.tolist(), interpolation=cv2.INTER_AREA)
        grey = np.atleast_3d(small).mean(axis=2, dtype=np.float32)
        wide = cv2.GaussianBlur(grey, (0, 0), 2.0)
        detail = (cv2.GaussianBlur(grey, (0, 0), 0.8) - wide) / (wide + 20)
        detail /= np.hypot(detail, np.float32(0.01))  # so that a glint outweighs no wrinkle
        return cls(detail.astype(np.float16), size / reduced, np.array(pupil_px))


class Match(NamedTuple):
    shift_px: np.ndarray  # in the eye image
    score: float  # a weighted correlation, at most 1
    lead: float  # over the score at the shift that is in force
    least_lead: float = 0.0  # on any one side: a slip moves them all, a squint does not
    familiar: bool = False  # the eye has looked this way before, so the shift can be trusted


class Anchor:
    """What held still over some seconds of sketches, away from the iris."""

    def __init__(self, sketches: Sequence[Sketch], radius_px: float) -> None:
        self._details = np.array([sketch.detail for sketch in sketches])  # float16, to save memory
        details = self._details.astype(np.float32)
        self._pupils_px = np.array([sketch.pupil_px for sketch in sketches])
        self._step_px, self._radius_px = sketches[0].step_px, radius_px
        self._usual = np.median(details, axis=0)
        variance = cv2.GaussianBlur(np.mean((details - self._usual) ** 2, axis=0), (0, 0), 2)
        self._inside = np.pad(np.ones(np.subtract(variance.shape, 2 * BORDER), np.float32), BORDER)
        self._weights = self._inside * (STEADY_VARIANCE / (variance + STEADY_VARIANCE)) ** 2
        iris = round(IRIS_RADIUS * radius_px / self._step_px[0])
        for pupil in (self._pupils_px / self._step_px).astype(int).tolist():
            cv2.circle(self._weights, pupil, iris, (0,), -1)

    def match(self, recent: Sequence[Sketch], held_px: np.ndarray) -> Match:
        """How far the recent sketches have moved. `held_px` is the shift in force."""
        details = np.array([sketch.detail for sketch in recent], np.float32)
        rough = self._align(np.median(details, axis=0), self._usual, held_px)
        unslipped_px = np.array([sketch.pupil_px for sketch in recent]) - rough.shift_px
        distances_px = np.linalg.norm(unslipped_px[:, None] - self._pupils_px, axis=2)
        familiar = distances_px.min(axis=1) < FAMILIAR_DISTANCE * self._radius_px
        if familiar.sum() < MIN_FAMILIAR:
            return rough
        alike = self._details[distances_px[familiar].argmin(axis=1)].astype(np.float32)
        fine = self._align(details[familiar].mean(axis=0), alike.mean(axis=0), held_px)
        return fine._replace(familiar=True)

    def _align(self, now: np.ndarray, then: np.ndarray, held_px: np.ndarray) -> Match:
        now, weighted = now * self._inside, then * self._weights
        energy = _correlate(now * now, self._weights) * _correlate(self._inside, then * weighted)
        scores = _correlate(now, weighted) / np.sqrt(np.maximum(energy, 1.0))
        y, x = divmod(int(scores.argmax()), len(scores))
        if max(abs(x - REACH), abs(y - REACH)) == REACH:  # the true peak lies further out
            return Match(held_px, 0.0, 0.0)
        peak = x + _vertex(scores[y, x - 1 : x + 2]), y + _vertex(scores[y - 1 : y + 2, x])
        held = cv2.getRectSubPix(scores, (1, 1), (held_px / self._step_px + REACH).tolist()).item()
        best, shift = float(scores[y, x]), np.subtract(peak, REACH)
        leads = self._sides(now, then, shift) - self._sides(now, then, held_px / self._step_px)
        return Match(shift * self._step_px, best, best - held, float(leads.min()))

    def _sides(self, now: np.ndarray, then: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The scores of the top, bottom, left and right alone, at one shift."""
        height, width = now.shape
        move = np.column_stack([np.eye(2), -shift])
        back, seen = (cv2.warpAffine(it, move, (width, height)) for it in (now, self._inside))
        terms = np.array([back * then, back * back, then * then * seen]) * self._weights
        rows, columns = round(SIDE_SHARE * height), round(SIDE_SHARE * width)
        sides = terms[:, :rows], terms[:, -rows:], terms[..., :columns], terms[..., -columns:]
        both, ours, theirs = np.transpose([side.sum(axis=(1, 2)) for side in sides])
        return both / np.sqrt(np.maximum(ours * theirs, 1.0))


def _correlate(image: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return cv2.matchTemplate(np.pad(image, REACH), pattern, cv2.TM_CCORR)


def _vertex(three: np.ndarray) -> float:
    """How far the top of a parabola lies from the middle value."""
    before, middle, after = three.tolist()
    return (after - before) / (2 * (2 * middle - before - after) + 1e-9)
