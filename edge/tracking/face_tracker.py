"""Webcam trackers: a detector finds the face, and a network its pupils and eye corners."""

import math
from abc import abstractmethod
from functools import cached_property
from itertools import product

import numpy as np

from edge.models.manifest import FACE_MODELS
from edge.tracking.face import BY_EYE, NO_FACE, FaceSample, eye_centres, face_sample
from edge.tracking.face_detector import FaceDetector
from edge.tracking.face_views import Cut
from edge.tracking.tracker import Steps, Tracker
from firmware_bridge.sample import EyeState

# The distance between the eyes in each network's input, which training shares.
CLOSE_UP_APART_PX = 80
REGION_APART_PX = 128

SETTLED = 0.06  # of that distance; an eye further from where it was sought is measured again
MOST_LOOKS = 4
STILL_ZOOMS = (0.9, 1.0, 1.1)
MIN_APART_PX = 12
WIDEST_EYE = 0.8  # of that distance; beyond it, both close-ups show the same eye
FOLLOWED_CONFIDENCE = 0.5  # of the better eye; a brow could pass for a closed one


class WebcamTracker(Tracker[FaceSample]):
    SHIPPED = FACE_MODELS

    @cached_property
    def detector(self) -> FaceDetector:
        return FaceDetector()

    def reset(self) -> None:
        self._followed: np.ndarray | None = None
        self._given: np.ndarray | None = None

    def measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> FaceSample:
        """As `track`, for a face whose eyes are known to lie near the (2, 2) `eyes_px`."""
        self._given = eyes_px
        return self.track(pixels)

    def steps(self, pixels: np.ndarray) -> Steps[FaceSample]:
        given, self._given = self._given, None
        if given is not None:
            return (yield from self._measure(pixels, given))
        if self._followed is not None:
            face = yield from self._measure(pixels, self._followed)
            if self._followed is not None:
                return face
        eyes_px = self.detector.find_eyes(pixels)
        if eyes_px is None or math.dist(*eyes_px) < 1:
            return NO_FACE
        return (yield from self._measure(pixels, eyes_px))

    @abstractmethod
    def _measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[FaceSample]: ...


class FaceTracker(WebcamTracker):
    """Measures a close-up of each eye. The detector rests for as long as both stay in sight."""

    METHODS = ("face",)

    def _measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[FaceSample]:
        self._followed = None
        for _ in range(MOST_LOOKS):
            points_px, opinions = yield from self._look(pixels, eyes_px)
            sought_px, eyes_px = eyes_px, eye_centres(points_px)
            apart_px, width_px = math.dist(*eyes_px), math.dist(*points_px[2:4])
            if apart_px < max(MIN_APART_PX, width_px / WIDEST_EYE):
                return NO_FACE
            if np.abs(eyes_px - sought_px).max() < SETTLED * apart_px:
                break
        if self.stills:  # no frame rate to keep up, so more opinions are worth their time
            looks = []
            for zoom, mirrored in product(STILL_ZOOMS, (False, True)):
                looks.append((yield from self._look(pixels, eyes_px, zoom, mirrored)))
            points_px, opinions = (np.mean(part, axis=0) for part in zip(*looks, strict=True))

        states: list[EyeState | None] = []
        confidences = []
        for absent, closed, covered, hit in opinions.tolist():
            state = EyeState.MEDIUM if covered > 0.5 else EyeState.OPEN
            states.append(None if absent > 0.5 else EyeState.CLOSED if closed > 0.5 else state)
            confidences.append((1 - absent) * (1 - closed) * hit)
        if all(states) and max(confidences) > FOLLOWED_CONFIDENCE and not self.stills:
            self._followed = eyes_px
        return face_sample(points_px, states, confidences)

    def _look(
        self, pixels: np.ndarray, eyes_px: np.ndarray, zoom: float = 1, mirrored: bool = False
    ) -> Steps[tuple[np.ndarray, np.ndarray]]:
        network = self.runners["landmarks"]
        points_px, opinions = np.empty((6, 2)), np.empty((2, 4))
        for eye, rows in enumerate(BY_EYE):
            cut = Cut.along(eyes_px, zoom * CLOSE_UP_APART_PX, eyes_px[eye])
            if mirrored:
                cut, rows = cut.mirrored(), rows[[0, 2, 1]]
            values = yield network, cut.as_input(pixels, network.input_shape)
            points_px[rows], opinions[eye] = cut.to_frame(values[:6].reshape(3, 2)), values[6:]
        return points_px, opinions


class LarumbeTracker(WebcamTracker):
    """Larumbe-Bergera et al. (2021): one look at the region of both eyes, detected every time."""

    METHODS = ("larumbe",)

    def _measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[FaceSample]:
        network = self.runners["landmarks"]
        cut = Cut.along(eyes_px, REGION_APART_PX, eyes_px.mean(axis=0))
        values = yield network, cut.as_input(pixels, network.input_shape)
        closed = values[12:].tolist()
        return face_sample(
            cut.to_frame(values[:12].reshape(6, 2)),
            [EyeState.CLOSED if chance > 0.5 else EyeState.OPEN for chance in closed],
            [1 - chance for chance in closed],
        )
