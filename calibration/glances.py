"""What the skin around an eye should look like, for any direction of gaze."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from calibration.memory import Memory, beyond_iris, skin_mask
from calibration.move import Move
from calibration.sketch import blurred, cells, inside

# Neighbouring cells say much the same, so only every other row and column is compared.
POINTS_TO_CELLS = Move(2, 0)
# In radii of the eyeball
BLEND, FURTHEST_DRAG = 0.1, 0.3
FAR_SKIN = 2.5  # beyond this, it may be housing
LOOSE_DRAG = 0.5  # skin that moves by this share of the pupil's motion counts half
_ZERO, _UNIT = 128, 40  # in the bytes that a glance is kept in


class Expected(NamedTuple):
    """At each point."""

    pupil: complex
    detail: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray  # (2, rows, columns): of the detail for a step of one cell across, and down


class Glances:
    """A memory, unpacked. Places and lengths are in its cells."""

    def __init__(self, memory: Memory, radius: float) -> None:
        pupils, details = [complex(*pupil) for pupil in memory.pupils], memory.details()
        self.radius, self.shape = radius, details[0].shape
        self.centre = sum(pupils) / len(pupils)  # where the pupil was, on average
        self.points = _at_points(cells(self.shape))
        self._across, self._down = self.points[0].real.copy(), self.points[:, 0].imag.copy()
        self.pupils: list[complex] = []
        self._pictures: list[np.ndarray] = []  # the detail, its two slopes, and where it is known
        self._coarse: list[np.ndarray] = []
        self._sums = np.zeros((2, *self.shape), np.float32)  # of the details and their masks
        self._inside = _at_points(inside(self.shape))
        self._from_eye = abs(self.points - self.centre) / np.float32(radius)
        self._nearness = (0.1 + self._from_eye**3) ** -2
        # Of the pupil's steps between glances: their sums of squares, and the flows weighed by them
        self._spread = (BLEND * radius) ** 2 * np.eye(2) / 4
        self._flow = np.zeros((2, *self.points.shape, 2), np.float32)
        for pupil, detail in zip(pupils, details, strict=True):
            self._keep(pupil, detail, skin_mask(self.shape, pupil, radius))
        self._fit_drag()

    def add(self, pupil: complex, detail: np.ndarray, seen: np.ndarray) -> None:
        mask = seen * skin_mask(self.shape, pupil, self.radius)
        self._keep(pupil, detail * mask, mask)
        self._fit_drag()

    def expect(self, pupil: complex) -> Expected:
        """A blend of the nearest glances, each dragged as far as the pupil lies from its own."""
        squares = [(abs(pupil - it) / (BLEND * self.radius)) ** 2 for it in self.pupils]
        nearest, *others = sorted(range(len(squares)), key=squares.__getitem__)[:3]
        blend, total = self._dragged(nearest, pupil), 1.0
        for glance in others:
            if (share := math.exp((squares[nearest] - squares[glance]) / 2)) > 0.1:
                dragged, total = self._dragged(glance, pupil), total + share
                blend = cv2.addWeighted(blend, 1 - share / total, dragged, share / total, 0)
        planes = cv2.transpose(blend.reshape(-1, 4)).astype(np.float32).reshape(4, *blend.shape[:2])
        planes -= _ZERO
        planes *= 1 / _UNIT
        # The further the eye looks from every glance, the less is known of the lids.
        unknown = squares[nearest] * (BLEND / FURTHEST_DRAG) ** 2
        weights = self._weights * planes[3] * planes[3] / (1 + unknown * self._nearness)
        weights *= beyond_iris(self._across, self._down, pupil, self.radius)
        return Expected(pupil, planes[0], weights, planes[1:3])

    def _dragged(self, glance: int, pupil: complex) -> np.ndarray:
        offset = pupil - self.pupils[glance]
        offset /= max(abs(offset) / (FURTHEST_DRAG * self.radius), 1)
        places = np.array([1, -offset.real, -offset.imag], np.float32).dot(self._dragging)
        picture, places = self._pictures[glance], places.reshape(*self.points.shape, 2)
        return cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderValue=(_ZERO,) * 4)  # type: ignore[call-overload]

    def _keep(self, pupil: complex, detail: np.ndarray, mask: np.ndarray) -> None:
        """Also measures how the skin flows to this glance from the nearest of the earlier ones."""
        coarse, offsets = cv2.pyrDown(detail) * 100 + 128, pupil - np.array(self.pupils)
        for other in np.argsort(abs(offsets))[:2].tolist():
            pair = self._coarse[other], coarse
            flow = cv2.calcOpticalFlowFarneback(*pair, None, 0.5, 1, 7, 3, 5, 1.1, 0)  # type: ignore[call-overload]
            step = np.array([offsets[other].real, offsets[other].imag], np.float32)
            self._spread += np.outer(step, step)
            self._flow += np.multiply.outer(2 * step, flow)
        slopes = (cv2.Sobel(detail, -1, *way, ksize=1, scale=0.5) for way in ((1, 0), (0, 1)))
        planes = cv2.merge([detail, *slopes, mask])
        self._pictures.append(cv2.convertScaleAbs(planes, alpha=_UNIT, beta=_ZERO))
        self._coarse.append(coarse)
        self._sums += detail, mask
        self.pupils.append(pupil)

    def _fit_drag(self) -> None:
        """How far each point moves for a step of the pupil to the right, and for one downwards."""
        drag = np.linalg.inv(self._spread).astype(np.float32).dot(self._flow.reshape(2, -1))
        self._dragging = np.vstack([self.points.view(np.float32).ravel(), drag])
        squares = (drag[0] ** 2 + drag[1] ** 2).reshape(*self.points.shape, 2)
        looseness = (squares[..., 0] + squares[..., 1]) / LOOSE_DRAG**2
        self._weights = self._inside / (1 + looseness) / (1 + (self._from_eye / FAR_SKIN) ** 4)
        # How much detail each point has that stays put as the eye turns
        detail, shown = self._sums / len(self.pupils)
        away = self._weights * np.minimum(self._from_eye, 1.5) * _at_points(shown) ** 2
        self.steadiness = np.sqrt(_at_points(blurred(detail * detail, 2.0))) * away * away


def _at_points(image: np.ndarray) -> np.ndarray:
    return image[::2, ::2].copy()
