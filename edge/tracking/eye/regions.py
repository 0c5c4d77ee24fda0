"""The part of a frame that is worth looking at."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.tracking.eye.pupil import Disc

FLAT_LEVELS = 3  # a border that has been compressed is not quite even
LEAST_BORDER = 0.03  # of the frame's side
LEAST_SIDE_PX = 24
SAMPLES = 32  # along each row or column


class Region(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def whole(cls, pixels: np.ndarray) -> "Region":
        return cls(0, 0, pixels.shape[1], pixels.shape[0])

    def of(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.top : self.bottom, self.left : self.right]

    def without_border(self, pixels: np.ndarray) -> "Region":
        """Less the bars or frame of one shade that a picture has been padded with."""
        part = self.of(pixels) if pixels.ndim == 2 else self.of(pixels)[..., 0]
        top, bottom = _borders(part)
        left, right = _borders(part[top : len(part) - bottom].T)
        return Region(self.left + left, self.top + top, self.right - right, self.bottom - bottom)

    def in_frame(self, disc: Disc) -> Disc:
        """From a place that counts from this region's corner."""
        return Disc(self.left + disc.x, self.top + disc.y, disc.width)

    def half_without(self, eye: Disc) -> "Region":
        """Where a second eye would be, if the longer side were shared between two cameras."""
        if self.right - self.left >= self.bottom - self.top:
            return self.side_of(eye._replace(x=self.left + self.right - eye.x), eye)
        return self.side_of(eye._replace(y=self.top + self.bottom - eye.y), eye)

    def side_of(self, kept: Disc, other: Disc) -> "Region":
        """Cut midway between two eyes."""
        x, y = round((kept.x + other.x) / 2), round((kept.y + other.y) / 2)
        x, y = (
            min(max(x, self.left + 1), self.right - 1),
            min(max(y, self.top + 1), self.bottom - 1),
        )
        if abs(kept.x - other.x) >= abs(kept.y - other.y):
            return self._replace(right=x) if kept.x < other.x else self._replace(left=x)
        return self._replace(bottom=y) if kept.y < other.y else self._replace(top=y)


def _borders(pixels: np.ndarray) -> tuple[int, int]:
    """How many rows at the top and at the bottom."""
    samples = pixels[:, :: max(1, pixels.shape[1] // SAMPLES)]
    first, last = _border(samples), _border(samples[::-1])
    return (first, last) if len(pixels) - first - last >= LEAST_SIDE_PX else (0, 0)


def _border(rows: np.ndarray) -> int:
    outermost = rows[0].tolist()
    if max(outermost) - min(outermost) > FLAT_LEVELS:  # nearly every frame, so it must be quick
        return 0
    rows = np.ascontiguousarray(rows)
    differs = cv2.absdiff(rows, np.full_like(rows, outermost[0])) > FLAT_LEVELS
    count = int(differs.any(1).argmax())
    # Padding ends all at once. Burnt-out skin, or the dark around an eye, fades away.
    sudden = differs[count : count + 3].any(0).mean() > 0.25
    return count if sudden and count >= LEAST_BORDER * len(rows) else 0
