"""Pictures of what a tracker found."""

import cv2
import numpy as np

from firmware_bridge.sample import EyeSample

FOUND_BGR = (0, 160, 255)
_BITS = 4  # OpenCV draws between pixels in fixed point


def draw_pupil(picture: np.ndarray, eye: EyeSample, zoom: float = 1.0) -> None:
    """Onto a BGR copy of the frame, `zoom` times its size."""
    if eye.x is None or eye.y is None:
        return
    x, y = (round(((value + 0.5) * zoom - 0.5) * 2**_BITS) for value in (eye.x, eye.y))
    cv2.circle(picture, (x, y), 24, FOUND_BGR, -1, cv2.LINE_AA, _BITS)
    if eye.major and eye.minor:
        axes = [round(length / 2 * zoom * 2**_BITS) for length in (eye.major, eye.minor)]
        angle = eye.angle_deg or 0.0
        cv2.ellipse(picture, (x, y), axes, angle, 0, 360, FOUND_BGR, 1, cv2.LINE_AA, _BITS)
