"""A face as a webcam sees it: six landmarks, and each pupil relative to its eye's corners."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.core.view import View
from firmware_bridge.sample import EyeSample, EyeState

# Pupils, then corners from left to right. Here l is the eye on the left of the image.
POINTS = ("lp", "rp", "lo", "li", "ri", "ro")
COLUMNS = tuple(f"{point}_{axis}" for point in POINTS for axis in "xy")
BY_EYE = np.array([[0, 2, 3], [1, 4, 5]])  # each eye's pupil, left corner and right corner
MIRRORED = np.array([1, 0, 5, 4, 3, 2])

EYE_SIZE = (240, 100)  # of a virtual eye camera that is fixed to the head
EYES_APART_PX = 400

UNSEEN = EyeSample(EyeState.MEDIUM)


@dataclass(frozen=True)
class FaceSample:
    """`left` and `right` are the person's own eyes, in the pixels of the virtual eye camera."""

    # (6, 2) in the frame. A shut eye's pupil is on its lids, and a hidden eye's points are NaN.
    points_px: np.ndarray | None = None
    left: EyeSample = UNSEEN
    right: EyeSample = UNSEEN

    def cells(self) -> list[float | None]:
        if self.points_px is None:
            return [None] * len(COLUMNS)
        return [None if math.isnan(value) else value for value in self.points_px.ravel().tolist()]


NO_FACE = FaceSample()


def as_delivered(face: FaceSample, view: View, frame_shape: tuple[int, ...]) -> FaceSample:
    """Moves a face found in the view to the camera's own frame, as `View.restore` does an eye."""
    if view.whole or face.points_px is None:
        return face
    points_px = np.array([view.restore_px(x, y, frame_shape) for x, y in face.points_px.tolist()])
    if not view.flip:
        return FaceSample(points_px, face.left, face.right)
    left, right = (
        eye if eye.x is None else replace(eye, x=EYE_SIZE[0] - eye.x)
        for eye in (face.right, face.left)
    )
    return FaceSample(points_px[MIRRORED], left, right)


def eye_centres(points_px: np.ndarray) -> np.ndarray:
    """(2, 2): midway between each eye's corners, which stay put when the eye turns."""
    return (points_px[2::2] + points_px[3::2]) / 2


def face_sample(
    frame_shape: tuple[int, ...],
    points_px: np.ndarray,
    states: Sequence[EyeState | None],
    confidences: Sequence[float],
) -> FaceSample:
    """`states` and `confidences` run from left to right in the image. None is a hidden eye."""
    height, width = frame_shape[:2]
    pupils = [complex(*pupil) for pupil in points_px[:2].tolist()]
    hidden = [
        state is None or not (0 <= pupil.real <= width - 1 and 0 <= pupil.imag <= height - 1)
        for pupil, state in zip(pupils, states, strict=True)
    ]
    if all(hidden):
        return NO_FACE
    if any(hidden):  # the other pupil cannot be placed without the line between the eyes
        points_px = points_px.copy()
        points_px[BY_EYE[hidden]] = np.nan
        return FaceSample(points_px)

    centres = [complex(*centre) for centre in eye_centres(points_px).tolist()]
    # The line between the eyes is a longer, and so steadier, yardstick than one eye's width.
    to_head = EYES_APART_PX / (centres[1] - centres[0] or 1)
    eyes = []
    for pupil, centre, state, confidence in zip(pupils, centres, states, confidences, strict=True):
        if state is EyeState.CLOSED:
            eyes.append(EyeSample(state))
        elif state:
            seen = (pupil - centre) * to_head + complex(*EYE_SIZE) / 2
            eyes.append(EyeSample(state, seen.real, seen.imag, confidence=confidence))
    return FaceSample(points_px, left=eyes[1], right=eyes[0])
