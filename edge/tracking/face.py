"""A face as a webcam sees it: six landmarks, and each pupil relative to its eye's corners."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.sample import EyeSample, EyeState

# Pupils, then corners from left to right. Here l is the eye on the left of the image.
POINTS = ("lp", "rp", "lo", "li", "ri", "ro")
COLUMNS = tuple(f"{point}_{axis}" for point in POINTS for axis in "xy")
BY_EYE = np.array([[0, 2, 3], [1, 4, 5]])  # each eye's pupil, left corner and right corner

# A virtual eye camera, fixed to the head. No real one has this shape, so the calibration of a
# headset is never taken for that of a webcam.
EYE_SIZE = (240, 100)
EYES_APART_PX = 400

UNSEEN = EyeSample(EyeState.MEDIUM)


@dataclass(frozen=True)
class FaceSample:
    """`left` and `right` are the person's own eyes, in the pixels of the virtual eye camera."""

    points_px: np.ndarray | None = None  # (6, 2) in the frame; a shut eye's pupil is on its lids
    left: EyeSample = UNSEEN
    right: EyeSample = UNSEEN

    def cells(self) -> list[float | None]:
        if self.points_px is None:
            return [None] * len(COLUMNS)
        return self.points_px.ravel().tolist()


NO_FACE = FaceSample()


def eye_centres(points_px: np.ndarray) -> np.ndarray:
    """(2, 2): midway between each eye's corners, which stay put when the eye turns."""
    return (points_px[2::2] + points_px[3::2]) / 2


def face_sample(
    points_px: np.ndarray, states: Sequence[EyeState | None], confidences: Sequence[float]
) -> FaceSample:
    """`states` and `confidences` run from left to right in the image. None is a hidden eye."""
    centres = [complex(*centre) for centre in eye_centres(points_px).tolist()]
    # The line between the eyes is a longer, and so steadier, yardstick than one eye's width.
    to_head = EYES_APART_PX / (centres[1] - centres[0] or 1)
    eyes = []
    for pupil, centre, state, confidence in zip(
        points_px[:2].tolist(), centres, states, confidences, strict=True
    ):
        if state is None or state is EyeState.CLOSED:
            eyes.append(EyeSample(state) if state else UNSEEN)
        else:
            seen = (complex(*pupil) - centre) * to_head + complex(*EYE_SIZE) / 2
            eyes.append(EyeSample(state, seen.real, seen.imag, confidence=confidence))
    return FaceSample(points_px, left=eyes[1], right=eyes[0])
