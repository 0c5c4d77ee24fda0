"""Upright, grey cuts of a face, scaled to the distance between its eyes."""

from typing import NamedTuple

import cv2
import numpy as np

_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_MOST_SAMPLES = 4  # a side, for each pixel of the cut


class Cut(NamedTuple):
    """A frame point is `axes @ cut point + centre_px`, with cut points from the cut's middle."""

    axes: np.ndarray
    centre_px: np.ndarray

    @classmethod
    def along(cls, eyes_px: np.ndarray, eyes_apart_px: float, centre_px: np.ndarray) -> "Cut":
        x, y = (eyes_px[1] - eyes_px[0]) / eyes_apart_px
        return cls(np.array(((x, -y), (y, x))), centre_px)

    def mirrored(self) -> "Cut":
        return Cut(self.axes * (-1, 1), self.centre_px)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes.T + self.centre_px

    def from_frame(self, points_px: np.ndarray) -> np.ndarray:
        return (points_px - self.centre_px) @ np.linalg.inv(self.axes).T

    def sample(self, pixels: np.ndarray, width: int, height: int) -> np.ndarray:
        """Keeps the channels. A large face is averaged down, since skipping pixels adds noise."""
        samples = min(max(round(float(np.hypot(*self.axes[0]))), 1), _MOST_SAMPLES)
        size = samples * width, samples * height
        axes = self.axes / samples
        corner_px = self.centre_px - axes @ (np.array(size) - 1) / 2
        to_frame = np.column_stack([axes, corner_px])
        view = cv2.warpAffine(pixels, to_frame, size, None, _WARP, cv2.BORDER_REPLICATE)
        if samples > 1:
            view = cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA)
        return view

    def as_input(self, pixels: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
        view = self.sample(pixels, shape[2], shape[1])
        return (cv2.cvtColor(view, cv2.COLOR_BGR2GRAY) if view.ndim == 3 else view)[None, None]
