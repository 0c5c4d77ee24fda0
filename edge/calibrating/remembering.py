"""Gives a calibration its memory of how the headset sat, and reads one."""

from collections.abc import Collection, Mapping, Sequence
from statistics import median

import numpy as np

from calibration.ball import Outline, outline_of
from calibration.ball_fit import Look, Optics
from calibration.following import MIN_SCORE, Follower
from calibration.mapper import is_sure
from calibration.memory import Memory
from calibration.model import Calibration, Eye, Quality
from calibration.move import STILL
from calibration.registration import Skin
from calibration.shapes import Shapes
from calibration.sketch import Sketch
from calibration.slip import corrections
from edge.calibrating.seat import Seat, reseated
from edge.core.view import View
from firmware_bridge.sample import EyeSample, EyeState

SKETCH_EVERY_S = 0.2
MIN_SKETCHES, MAX_SKETCHES = 4, 240
MAX_ASPECT = 12  # a mere strip shows no skin to go by
MIN_RECOGNISED = 0.7  # of the sketches
Sketches = Mapping[Eye, Sequence[Sketch]]


def sketch_of(pixels: np.ndarray, eye: EyeSample | None, cut: View) -> Sketch | None:
    """Of the eye's part of a frame, as the rest may be housing. None without a sure pupil."""
    if eye is None or not is_sure(eye):
        return None
    part, corner_px = cut.part_of(pixels)
    if max(part.shape[:2]) > MAX_ASPECT * min(part.shape[:2]):
        return None
    return Sketch.of(
        part, complex(eye.x or 0, eye.y or 0), complex(*corner_px), outline_of_pupil(eye)
    )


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
    known = {"usual_score": usual_score, "shapes": Shapes.of(_looks(sketches), optics)}
    return Memory.of(sketches, radius_px).model_copy(update=known)


def remembering(
    calibration: Calibration, sketches: Sketches, fitting: Collection[Eye] = ()
) -> Calibration:
    """For a calibration that was right while the sketches were taken.

    The eyes that are `fitting` keep the memory that they have. The others' is made afresh.
    """
    memories = {eye: it for eye, it in calibration.memories.items() if eye in fitting}
    for eye, eye_map in calibration.eyes.items():
        if eye not in memories and (made := memory_of(sketches.get(eye, ()), eye_map.radius_px)):
            memories[eye] = made
    return calibration.model_copy(update={"memories": memories})


def completed(
    calibration: Calibration, remembered: Calibration, quality: Quality | None
) -> Calibration | None:
    """What to store after a good validation, or None if `remembered` has nothing to add."""
    if (memories := calibration.memories | remembered.memories) == calibration.memories:
        return None
    return calibration.model_copy(update={"memories": memories, "quality": quality})


def seated(calibration: Calibration, sketches: Sketches) -> tuple[Calibration, list[Eye]]:
    """Corrected for how the headset sat in the sketches, and the eyes that were recognised."""
    seen = {}
    for eye, memory in calibration.memories.items():
        follower = Follower(memory, calibration.eyes[eye].radius_px)
        recognised = [follower.see(sketch, 0.0) for sketch in sketches.get(eye, ())]
        if recognised and np.mean(recognised) >= MIN_RECOGNISED:
            follower.looks.extend(_looks(sketches[eye]))
            seen[eye] = follower.seen(calibration.eyes[eye])
    seats = {
        eye: Seat("checked", skin_move=seen[eye].skin_move.numbers).corrected(correction)
        for eye, correction in corrections(seen).items()
    }
    return reseated(calibration, seats), list(seen)


def _looks(sketches: Sequence[Sketch]) -> list[Look]:
    return [look for sketch in sketches for look in sketch.looks]
