"""Comparing an export with its source through the real tracker, in users' terms."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from edge.tracking.eye.hits import REFERENCE_DIAGONAL_PX
from edge.tracking.face.sample import FaceSample
from edge.tracking.tracker import Tracker
from firmware_bridge.sample import EyeSample

# Shifts are at the reference diagonal, at which a hit lies within 5 px.
MAX_MEDIAN_SHIFT_PX, MAX_SHIFT_PX = 0.5, 1.0  # the second at the 95th percentile
MOVED_PX = 2.5
MAX_MOVED_SHARE = 0.02
MAX_CHANGED_STATE_SHARE = 0.015
MAX_LENGTH_CHANGE = 0.05
MAX_ADDED_JITTER_SHARE, MAX_ADDED_JITTER_PX = 0.4, 0.03  # the two add up

LENGTHS = ("major", "minor", "aperture_px", "iris_px")
FIXATION_FRAMES = 4
SENSOR_NOISE = 2.0  # grey levels


class Trace(NamedTuple):
    """What a tracker made of some images. A centre that it did not find is NaN."""

    states: np.ndarray
    centres_px: np.ndarray  # (images, pupils, 2), at the reference diagonal
    lengths_px: np.ndarray  # (images, LENGTHS); NaN too where a model measures none
    time_us: float


@dataclass(frozen=True)
class Change:
    """From one trace to another. Shifts are None if they have no pupil in common."""

    images: int
    state_agreement: float
    median_shift_px: float | None
    p95_shift_px: float | None
    moved_share: float  # of the images: a pupil shifted by over MOVED_PX
    length_change: float  # the median, as a share, of the length that changes most


class Reference:
    """The source's answers, for any number of exports to be held against."""

    def __init__(self, tracker: Tracker, images: list[np.ndarray]) -> None:
        self.images = images
        self.trace = trace(tracker, images)
        self.with_pupil = np.flatnonzero(np.isfinite(self.trace.centres_px).all(axis=(1, 2)))
        random = np.random.default_rng(0)

        def retaken(pixels: np.ndarray) -> np.ndarray:
            return np.clip(random.normal(pixels + 0.5, SENSOR_NOISE), 0, 255).astype(np.uint8)

        self.under_noise = _change(self.trace, trace(tracker, list(map(retaken, images))))
        self.fixations = [
            retaken(images[index])
            for index in random.permutation(self.with_pupil)[: max(8, len(images) // 4)]
            for _ in range(FIXATION_FRAMES)
        ]
        self.jitter_px = _jitter_px(tracker, self.fixations)


@dataclass(frozen=True)
class Comparison(Change):
    """Jitter is None if the source found no pupil."""

    jitter_px: float | None
    source_jitter_px: float | None
    time_us: float
    source_time_us: float
    source_under_noise: Change

    def strains(self) -> dict[str, float]:
        """Each way of differing, in words, and how much of its limit is used.

        On hard images the source itself is less steady than the limits, and that is the limit.
        """
        one_image = 1 / self.images  # any set may hold one borderline eye
        noise = self.source_under_noise
        most_changed = max(MAX_CHANGED_STATE_SHARE, 1 - noise.state_agreement)
        strains = {
            f"agrees on the eye's state in only {self.state_agreement:.1%} of images": (
                (1 - self.state_agreement) / (most_changed + one_image)
            ),
            f"moves the pupil by over {MOVED_PX} px in {self.moved_share:.1%} of images": (
                self.moved_share / (max(MAX_MOVED_SHARE, noise.moved_share) + one_image)
            ),
            f"changes the size of the pupil, iris or lids by {self.length_change:.1%}": (
                self.length_change / max(MAX_LENGTH_CHANGE, noise.length_change)
            ),
        }
        if (shift_px := self.median_shift_px) is not None:
            most_px = max(MAX_MEDIAN_SHIFT_PX, noise.median_shift_px or 0)
            strains[f"shifts half of the pupils by {shift_px:.2f} px"] = shift_px / most_px
        if (shift_px := self.p95_shift_px) is not None:
            most_px = max(MAX_SHIFT_PX, noise.p95_shift_px or 0)
            strains[f"shifts one pupil in twenty by {shift_px:.2f} px"] = shift_px / most_px
        if (after := self.jitter_px) is not None and (before := self.source_jitter_px) is not None:
            allowed_px = MAX_ADDED_JITTER_SHARE * before + MAX_ADDED_JITTER_PX
            strains[f"raises jitter from {before:.3f} to {after:.3f} px"] = (
                after - before
            ) / allowed_px
        return strains

    def faults(self, leeway: float = 1.0) -> list[str]:
        """Empty if the export is good. A `leeway` under 1 tightens every limit."""
        return [words for words, strain in self.strains().items() if strain > leeway]


def compare(tracker: Tracker, reference: Reference) -> Comparison:
    found = trace(tracker, reference.images)
    return Comparison(
        **vars(_change(reference.trace, found)),
        jitter_px=_jitter_px(tracker, reference.fixations),
        source_jitter_px=reference.jitter_px,
        time_us=found.time_us,
        source_time_us=reference.trace.time_us,
        source_under_noise=reference.under_noise,
    )


def _change(expected: Trace, found: Trace) -> Change:
    shifts_px = np.linalg.norm(found.centres_px - expected.centres_px, axis=2).max(axis=1)
    lost = np.isnan(found.centres_px) != np.isnan(expected.centres_px)
    agreeing = (found.states == expected.states) & ~lost.any(axis=(1, 2))
    shifts_px = shifts_px[np.isfinite(shifts_px)]
    median, p95 = np.percentile(shifts_px, [50, 95]).tolist() if len(shifts_px) else (None, None)
    moved_share = float((shifts_px > MOVED_PX).sum() / len(agreeing))
    changes = np.abs(found.lengths_px - expected.lengths_px) / np.maximum(expected.lengths_px, 1)
    known = [each[np.isfinite(each)] for each in changes.T]
    length_change = max((float(np.median(each)) for each in known if len(each)), default=0.0)
    return Change(len(agreeing), float(agreeing.mean()), median, p95, moved_share, length_change)


def trace(tracker: Tracker, images: list[np.ndarray]) -> Trace:
    states, centres, lengths, times_ns = [], [], [], []
    for pixels in tqdm(images, "Tracking", disable=None, leave=False, delay=1):
        start_ns = time.perf_counter_ns()
        result = tracker.track(pixels)
        times_ns.append(time.perf_counter_ns() - start_ns)
        state, pupils_px = _reading(result)
        states.append(state)
        centres.append(pupils_px * REFERENCE_DIAGONAL_PX / math.hypot(*pixels.shape[:2]))
        lengths.append([getattr(result, name, None) for name in LENGTHS])
    time_us = float(np.median(times_ns)) / 1e3
    return Trace(np.array(states), np.array(centres), np.array(lengths, float), time_us)


def _reading(result: EyeSample | FaceSample) -> tuple[str, np.ndarray]:
    if isinstance(result, EyeSample):
        return result.state.value, np.array([(result.x, result.y)], float)
    pupils_px = np.array(result.cells(), float).reshape(-1, 2)[:2]
    return f"{result.left.state.value} {result.right.state.value}", pupils_px


def _jitter_px(tracker: Tracker, fixations: list[np.ndarray]) -> float | None:
    """The median, over still eyes under sensor noise, of the RMS step between frames."""
    if not fixations:
        return None
    centres = trace(tracker, fixations).centres_px
    steps = np.diff(centres.reshape(-1, FIXATION_FRAMES, *centres.shape[1:]), axis=1)
    rms_px = np.sqrt(np.square(steps).sum(axis=3).mean(axis=(1, 2)))
    return float(np.median(rms_px[np.isfinite(rms_px)])) if np.isfinite(rms_px).any() else None
