"""Gives a calibration its memory of how the headset sat, and reads one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from statistics import median
from types import MappingProxyType

import numpy as np

from calibration.ball import Outline, outline_of
from calibration.ball_fit import Look, Optics
from calibration.fit import TOLERANCE_DEG
from calibration.following import MIN_SCORE, SURE_SCORE, Follower
from calibration.mapper import is_sure
from calibration.memory import Memory
from calibration.model import Calibration, Eye, Quality
from calibration.move import STILL
from calibration.pairs import Pairs
from calibration.registration import Skin
from calibration.shapes import Shapes
from calibration.sketch import Sketch
from calibration.slip import corrections
from calibration.verdict import misses_deg
from edge.calibrating.seat import Seat
from edge.core.view import View
from firmware_bridge.sample import EyeSample, EyeState

SKETCH_EVERY_S, SAME_FRAME_S = 0.2, 0.03
MIN_SKETCHES, MAX_SKETCHES = 4, 240
MAX_ASPECT = 12  # a mere strip shows no skin to go by
MIN_RECOGNISED = 0.7  # of the sketches
Sketches = Mapping[Eye, Sequence[Sketch]]


def sketch_of(
    pixels: np.ndarray, eye: EyeSample | None, cut: View, time_s: float = math.nan
) -> Sketch | None:
    """Of the eye's part of a frame, as the rest may be housing. None without a sure pupil."""
    if eye is None or not is_sure(eye):
        return None
    part, corner_px = cut.part_of(pixels)
    if max(part.shape[:2]) > MAX_ASPECT * min(part.shape[:2]):
        return None
    pupil_px = complex(eye.x or 0, eye.y or 0)
    sketch = Sketch.of(part, pupil_px, complex(*corner_px), outline_of_pupil(eye))
    return replace(sketch, time_s=time_s)


def outline_of_pupil(eye: EyeSample) -> Outline | None:
    """None if a lid may have bent it."""
    if eye.state is EyeState.OPEN and eye.major and eye.minor and eye.angle_deg is not None:
        return outline_of(eye.major, eye.minor, eye.angle_deg)
    return None


def keep_sketch(sketches: list[Sketch], sketch: Sketch) -> None:
    """A long procedure's are thinned out."""
    if sketches and sketches[0].detail.shape != sketch.detail.shape:
        sketches.clear()
    if len(sketches) >= MAX_SKETCHES:
        del sketches[::2]
    sketches.append(sketch)


def memory_of(sketches: Sequence[Sketch], radius_px: float) -> Memory | None:
    """None if half of the sketches do not recognise the rest: the camera shows too little skin."""
    if len(sketches) < MIN_SKETCHES:
        return None
    trial = Skin(Memory.of(sketches[::2], radius_px), radius_px)
    scores = np.array([trial.compare(sketch, STILL).score for sketch in sketches[1::2]])
    if np.mean(scores >= MIN_SCORE) < MIN_RECOGNISED:
        return None
    usual_score = round(min(median(scores.tolist()), 1), 3)
    rows, columns = sketches[0].detail.shape
    placement = sketches[0].placement
    optics = Optics(
        placement(complex(columns - 1, rows - 1) / 2), placement.scale * max(rows, columns)
    )
    known = {
        "usual_score": usual_score,
        "light": max(round(median(sketch.light for sketch in sketches), 1), 1.0),
        "shapes": Shapes.of(_looks(sketches), optics),
    }
    return Memory.of(sketches, radius_px).model_copy(update=known)


def remembering(
    calibration: Calibration,
    sketches: Sketches,
    pairs: Mapping[Eye, Pairs] | None = None,
    seats: Mapping[Eye, Seat] = MappingProxyType({}),
) -> Calibration:
    """Adds the memory that it lacks to a calibration that these pairs have made or passed.

    An eye that the `seats` found to fit keeps the memory that it has, as does one with no camera.
    Without pairs, gaze is taken to have been right in every sketch.
    """
    memories = {
        eye: memory
        for eye, memory in calibration.memories.items()
        if eye not in seats or seats[eye].state == "checked"
    }
    for eye in [it for it in calibration.eyes if it in sketches and it not in memories]:
        vouched = sketches[eye]
        if pairs is not None:
            vouched = _while_gaze_was_right(calibration, eye, pairs.get(eye), vouched)
        if made := memory_of(vouched, calibration.eyes[eye].radius_px):
            memories[eye] = made
    return calibration.model_copy(update={"memories": memories})


def completed(
    calibration: Calibration, remembered: Calibration, quality: Quality | None
) -> Calibration | None:
    """What to store after a good validation, or None if `remembered` has nothing to add."""
    if (memories := calibration.memories | remembered.memories) == calibration.memories:
        return None
    return calibration.model_copy(update={"memories": memories, "quality": quality})


def seats_in(calibration: Calibration, sketches: Sketches) -> dict[Eye, Seat]:
    """How the headset sat in the sketches. Without them or a memory, it is assumed to fit."""
    seats, seen = dict.fromkeys(calibration.eyes, Seat("assumed")), {}
    for eye in [it for it in calibration.memories if sketches.get(it)]:
        follower = Follower(calibration.memories[eye], calibration.eyes[eye].radius_px)
        if np.mean([follower.see(sketch, 0.0) for sketch in sketches[eye]]) < MIN_RECOGNISED:
            seats[eye] = Seat("misfit")
            continue
        follower.looks.extend(_looks(sketches[eye]))
        seen[eye] = follower.seen(calibration.eyes[eye], alone=len(sketches) == 1)
        seats[eye] = Seat("checked", follower.error_deg, skin_move=follower.move.numbers)
    return seats | {eye: seats[eye].corrected(it) for eye, it in corrections(seen).items()}


def _while_gaze_was_right(
    calibration: Calibration, eye: Eye, rows: Pairs | None, sketches: Sequence[Sketch]
) -> list[Sketch]:
    """If the headset moved meanwhile, the other way that it sat must not be remembered as right."""
    if not (rows := rows and rows[rows.seen]):
        return []
    right = misses_deg(calibration, eye, rows) <= TOLERANCE_DEG
    apart_s = (abs(rows.time_s - sketch.time_s) for sketch in sketches)
    verdicts = [bool(right[it.argmin()]) if it.min() <= SAME_FRAME_S else None for it in apart_s]
    if not (vouched := list(compress(sketches, verdicts))):
        return []
    # No pair speaks for the ends of a sweep, or for a blink. There, the skin must not have moved.
    radius_px = calibration.eyes[eye].radius_px
    skin = Skin(Memory.of(vouched, radius_px), radius_px)
    return [
        sketch
        for sketch, verdict in zip(sketches, verdicts, strict=True)
        if verdict or (verdict is None and skin.compare(sketch, STILL).score >= SURE_SCORE)
    ]


def _looks(sketches: Sequence[Sketch]) -> list[Look]:
    return [look for sketch in sketches for look in sketch.looks]
