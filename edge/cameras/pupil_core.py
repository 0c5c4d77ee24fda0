"""The cameras of a Pupil Core, known by their USB names, and how Pupil Capture sets them."""

import re
from typing import NamedTuple

from firmware_bridge.sample import CameraName

_NAME = re.compile(r"Pupil Cam(\d) ID([012])")
_ROLES: dict[str, CameraName] = {"0": "right", "1": "left", "2": "scene"}


class Light(NamedTuple):
    exposure_us: int | None
    controls: dict[str, int]


def role_of(name: str) -> CameraName | None:
    match = _NAME.match(name)
    return _ROLES[match[2]] if match else None


def usual_light(name: str, fps: float | None) -> Light:
    """Left to itself, an eye camera gives other pictures than those of Capture's recordings."""
    if role_of(name) not in ("right", "left"):
        return Light(None, {})
    if _is_older_eye(name):
        return Light(6300, {"saturation": 0, "gamma": 100, "backlight_compensation": 2})
    rate = round(fps or 200)
    exposure_us = 2800 if rate > 180 else 3100 if rate == 180 else 3200
    return Light(exposure_us, {"saturation": 0, "gamma": 200})


def jpeg_bits_per_pixel(name: str) -> float:
    """What to reserve on the bus. Capture allows any other camera 2 as well."""
    return 1.3 if _is_older_eye(name) else 2.0


def _is_older_eye(name: str) -> bool:
    return name.startswith(("Pupil Cam1 ID0", "Pupil Cam1 ID1"))
