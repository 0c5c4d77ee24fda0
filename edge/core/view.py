"""The part of a frame that a tracker sees, turned upright, and the way back from it."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from firmware_bridge.sample import EyeSample

_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass(frozen=True)
class View:
    """Crops, then rotates clockwise, then flips. `source` is named in errors."""

    source: str = ""
    half: Literal["left", "right"] | None = None
    crop: tuple[int, int, int, int] | None = None
    rotation: int = 0
    flip: Literal["horizontal", "vertical"] | None = None
    focal_px: float | None = None  # of an eye camera, if it is known

    @property
    def whole(self) -> bool:
        return not (self.half or self.crop or self.rotation or self.flip)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if self.whole:
            return pixels
        left, top, width, height = self.region(pixels.shape)
        pixels = pixels[top : top + height, left : left + width]
        if rotation := self.rotation:
            pixels = cv2.rotate(pixels, _ROTATIONS[rotation])
        if flip := self.flip:
            pixels = cv2.flip(pixels, 1 if flip == "horizontal" else 0)
        return np.ascontiguousarray(pixels)

    def cut_out(self, pixels: np.ndarray, eye: EyeSample) -> tuple[np.ndarray, EyeSample]:
        """The view's part of a delivered frame, not turned, and the frame's pupil within it."""
        part, (left, top) = self.part_of(pixels)
        if eye.x is not None and eye.y is not None:
            eye = replace(eye, x=eye.x - left, y=eye.y - top)
        return part, eye

    def part_of(self, pixels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """The same part, and where its top-left pixel lies in the frame."""
        left, top, width, height = self.region(pixels.shape)
        return pixels[top : top + height, left : left + width], (left, top)

    def restore(self, eye: EyeSample, delivered_shape: tuple[int, ...]) -> EyeSample:
        """Moves a pupil found in the view to the frame as the camera delivered it."""
        if self.whole or eye.x is None or eye.y is None:
            return eye
        x, y = self.restore_px(eye.x, eye.y, delivered_shape)
        if (angle_deg := eye.angle_deg) is not None:
            angle_deg = ((-angle_deg if self.flip else angle_deg) - self.rotation) % 180
        return replace(eye, x=x, y=y, angle_deg=angle_deg)

    def restore_px(
        self, x: float, y: float, delivered_shape: tuple[int, ...]
    ) -> tuple[float, float]:
        left, top, width, height = self.region(delivered_shape)
        rotation, flip = self.rotation, self.flip
        if rotation % 180:
            width, height = height, width
        x = width - 1 - x if flip == "horizontal" else x
        y = height - 1 - y if flip == "vertical" else y
        for _ in range(rotation // 90):
            x, y, width, height = y, width - 1 - x, height, width
        return left + x, top + y

    def region(self, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        height, width = shape[:2]
        if half := self.half:
            return (0 if half == "left" else width - width // 2), 0, width // 2, height
        crop = self.crop or (0, 0, width, height)
        if crop[0] + crop[2] > width or crop[1] + crop[3] > height:
            raise ValueError(
                f"crop {list(crop)} reaches outside the {width}×{height} frames of "
                f"{self.source}; it is [x, y, width, height]"
            )
        return crop
