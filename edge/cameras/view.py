"""The part of a frame that a tracker sees, turned upright, and the way back from it."""

from dataclasses import replace

import cv2
import numpy as np

from edge.cameras.settings import CameraSettings
from firmware_bridge.sample import EyeSample

_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class View:
    """Crops, then rotates clockwise, then flips."""

    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self.whole = settings == settings.capture

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if self.whole:
            return pixels
        left, top, width, height = self._region(pixels.shape)
        pixels = pixels[top : top + height, left : left + width]
        if rotation := self._settings.rotation:
            pixels = cv2.rotate(pixels, _ROTATIONS[rotation])
        if flip := self._settings.flip:
            pixels = cv2.flip(pixels, 1 if flip == "horizontal" else 0)
        return np.ascontiguousarray(pixels)

    def restore(self, eye: EyeSample, delivered_shape: tuple[int, ...]) -> EyeSample:
        """Moves a pupil found in the view to the frame as the camera delivered it."""
        if self.whole or eye.x is None or eye.y is None:
            return eye
        x, y = self.restore_px(eye.x, eye.y, delivered_shape)
        angle_deg, settings = eye.angle_deg, self._settings
        if angle_deg is not None:
            angle_deg = ((-angle_deg if settings.flip else angle_deg) - settings.rotation) % 180
        return replace(eye, x=x, y=y, angle_deg=angle_deg)

    def restore_px(
        self, x: float, y: float, delivered_shape: tuple[int, ...]
    ) -> tuple[float, float]:
        left, top, width, height = self._region(delivered_shape)
        rotation, flip = self._settings.rotation, self._settings.flip
        if rotation % 180:
            width, height = height, width
        x = width - 1 - x if flip == "horizontal" else x
        y = height - 1 - y if flip == "vertical" else y
        for _ in range(rotation // 90):
            x, y, width, height = y, width - 1 - x, height, width
        return left + x, top + y

    def _region(self, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        height, width = shape[:2]
        if half := self._settings.half:
            return (0 if half == "left" else width - width // 2), 0, width // 2, height
        crop = self._settings.crop or (0, 0, width, height)
        if crop[0] + crop[2] > width or crop[1] + crop[3] > height:
            raise ValueError(
                f"crop {list(crop)} reaches outside the {width}×{height} frames of "
                f"{self._settings.source}; it is [x, y, width, height]"
            )
        return crop
