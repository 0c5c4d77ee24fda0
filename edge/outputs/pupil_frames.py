"""The `frame.*` topics of Pupil's Network API."""

from typing import Any

import cv2

from edge.core.frame import Frame
from edge.files.images import jpeg_of
from edge.recording.pupil_terms import EYE_OF_ID
from firmware_bridge.sample import CameraName

FORMATS = ("jpeg", "bgr", "gray")
TOPICS: dict[CameraName, str] = {"scene": "frame.world"}
TOPICS |= {eye: f"frame.eye.{id_}" for id_, eye in EYE_OF_ID.items()}


def frame_fields(frame: Frame, format_: str) -> dict[str, Any]:
    width, height = frame.size
    return {"width": width, "height": height, "index": frame.sequence, "format": format_}


def image_of(frame: Frame, format_: str) -> bytes:
    if format_ == "jpeg":
        return jpeg_of(frame)
    pixels = frame.pixels
    if (pixels.ndim == 2) != (format_ == "gray"):
        pixels = cv2.cvtColor(
            pixels, cv2.COLOR_GRAY2BGR if format_ == "bgr" else cv2.COLOR_BGR2GRAY
        )
    return pixels.tobytes()
