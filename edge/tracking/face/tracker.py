"""Webcam trackers: a detector finds the face, and a network its pupils and eye corners."""

import math
from abc import abstractmethod
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from edge.models.manifest import FACE_MODELS
from edge.tracking.face.detector import FaceDetector
from edge.tracking.face.sample import BY_EYE, NO_FACE, FaceSample, eye_centres, face_sample
from edge.tracking.face.views import Cut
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
JUMP = 0.2  # of that distance, between frames; a nostril or a brow may have slid into view
SURE = 0.5  # the confidence of an eye that could be nothing else
TILTS_DEG = (25, -25)  # the detector puts the eyes of a tilted face almost level


class WebcamTracker(Tracker[FaceSample]):
    SHIPPED = FACE_MODELS

    @cached_property
    def detector(self) -> FaceDetector:
        return FaceDetector()

    def reset(self) -> None:
        self._given: np.ndarray | None = None

    def measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> FaceSample:
        """As `track`, for a face whose eyes are known to lie near the (2, 2) `eyes_px`."""
        self.reset()
        self._given = eyes_px
        return self.track(pixels)

    def steps(self, pixels: np.ndarray) -> Steps[FaceSample]:
        given, self._given = self._given, None
        eyes_px = self.detector.find_eyes(pixels) if given is None else given
        if eyes_px is None or math.dist(*eyes_px) < 1:
            return NO_FACE
        return (yield from self._measure(pixels, eyes_px))

    @abstractmethod
    def _measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[FaceSample]: ...


class _Look(NamedTuple):
    points_px: np.ndarray
    opinions: np.ndarray  # for each eye, the chances of absent, closed, covered and a hit

    def confidences(self) -> list[float]:
        rows = self.opinions.tolist()
        return [(1 - absent) * (1 - closed) * hit for absent, closed, _, hit in rows]

    def sure_eyes(self) -> int:
        return sum(confidence > SURE for confidence in self.confidences())


class FaceTracker(WebcamTracker):
    """Measures a close-up of each eye. The detector rests for as long as both are sure."""

    METHODS = ("face",)

    def reset(self) -> None:
        super().reset()
        self._followed: np.ndarray | None = None

    def steps(self, pixels: np.ndarray) -> Steps[FaceSample]:
        followed, self._followed = self._followed, None
        if followed is not None:
            look = yield from self._settle(pixels, followed)
            if look and look.sure_eyes() == 2 and _moved(followed, look.points_px) < JUMP:
                return self._report(pixels, look)
        return (yield from super().steps(pixels))

    def _measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[FaceSample]:
        look = yield from self._settle(pixels, eyes_px)
        for tilt_deg in () if look and look.sure_eyes() == 2 else TILTS_DEG:
            tilted = yield from self._settle(pixels, _turned(eyes_px, tilt_deg))
            if tilted and tilted.sure_eyes() == 2:
                # At the same place, it would only be the luckier of two opinions.
                if not look or _moved(eye_centres(look.points_px), tilted.points_px) > JUMP:
                    look = tilted
                break
        if not look:
            return NO_FACE
        if self.stills:  # no frame rate to keep up, so more opinions are worth their time
            looks, eyes_px = [], eye_centres(look.points_px)
            for zoom, mirrored in product(STILL_ZOOMS, (False, True)):
                looks.append((yield from self._look(pixels, eyes_px, zoom, mirrored)))
            look = _Look(*(np.mean(part, axis=0) for part in zip(*looks, strict=True)))
        return self._report(pixels, look)

    def _settle(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[_Look | None]:
        for _ in range(MOST_LOOKS):
            look = yield from self._look(pixels, eyes_px)
            sought_px, eyes_px = eyes_px, eye_centres(look.points_px)
            width_px = math.dist(*look.points_px[2:4])
            if math.dist(*eyes_px) < max(MIN_APART_PX, width_px / WIDEST_EYE):
                return None
            if _moved(sought_px, look.points_px) < SETTLED:
                break
        return look

    def _look(
        self, pixels: np.ndarray, eyes_px: np.ndarray, zoom: float = 1, mirrored: bool = False
    ) -> Steps[_Look]:
        network = self.runners["landmarks"]
        points_px, opinions = np.empty((6, 2)), np.empty((2, 4))
        for eye, rows in enumerate(BY_EYE):
            cut = Cut.along(eyes_px, zoom * CLOSE_UP_APART_PX, eyes_px[eye])
            if mirrored:
                cut, rows = cut.mirrored(), rows[[0, 2, 1]]
            values = yield network, cut.as_input(pixels, network.input_shape)
            points_px[rows], opinions[eye] = cut.to_frame(values[:6].reshape(3, 2)), values[6:]
        return _Look(points_px, opinions)

    def _report(self, pixels: np.ndarray, look: _Look) -> FaceSample:
        states: list[EyeState | None] = []
        for absent, closed, covered, _ in look.opinions.tolist():
            state = EyeState.MEDIUM if covered > 0.5 else EyeState.OPEN
            states.append(None if absent > 0.5 else EyeState.CLOSED if closed > 0.5 else state)
        if look.sure_eyes() == 2 and not self.stills:
            self._followed = eye_centres(look.points_px)
        return face_sample(pixels.shape, look.points_px, states, look.confidences())


def _moved(sought_px: np.ndarray, points_px: np.ndarray) -> float:
    """In distances between the eyes."""
    eyes_px = eye_centres(points_px)
    return float(np.abs(eyes_px - sought_px).max()) / math.dist(*eyes_px)


def _turned(eyes_px: np.ndarray, angle_deg: float) -> np.ndarray:
    turn = cv2.getRotationMatrix2D(eyes_px.mean(axis=0).tolist(), angle_deg, 1)
    return cv2.transform(eyes_px[None], turn)[0]


class LarumbeTracker(WebcamTracker):
    """Larumbe-Bergera et al. (2021): one look at the region of both eyes, detected every time."""

    METHODS = ("larumbe",)

    def _measure(self, pixels: np.ndarray, eyes_px: np.ndarray) -> Steps[FaceSample]:
        network = self.runners["landmarks"]
        cut = Cut.along(eyes_px, REGION_APART_PX, eyes_px.mean(axis=0))
        values = yield network, cut.as_input(pixels, network.input_shape)
        closed = values[12:].tolist()
        return face_sample(
            pixels.shape,
            cut.to_frame(values[:12].reshape(6, 2)),
            [EyeState.CLOSED if chance > 0.5 else EyeState.OPEN for chance in closed],
            [1 - chance for chance in closed],
        )
