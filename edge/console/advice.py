"""What to adjust on an eye camera, judged from its last few pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np

from firmware_bridge.sample import EyeSample

DARK_GREY = 50  # of the brightest tenth of the picture
BURNT_SHARE = 0.3
WASHED_OUT_GREY = 130  # of the pupil
BORDER = 0.15  # of the frame's width or height
SMALL_PUPIL_PX = 10
_TURNS = np.linspace(0, math.tau, 24, endpoint=False)[:, None]
_RADII = np.linspace(0.3, 1.7, 29)


@dataclass(frozen=True)
class PupilLook:
    x_share: float
    y_share: float
    # NaN, and so never a fault, with models that give no outline.
    major_px: float = math.nan
    grey: float = math.nan
    blur: float = math.nan  # the width of its edge, where 1 is as wide as will do


@dataclass(frozen=True)
class Look:
    highlight_grey: float
    burnt_share: float
    pupil: PupilLook | None


@dataclass(frozen=True)
class Advice:
    topic: str
    good: bool | None  # None: it cannot be judged yet
    text: str


def look_at(grey: np.ndarray, eye: EyeSample | None) -> Look:
    stride = max(1, min(grey.shape) // 48)
    sparse = grey[::stride, ::stride]
    return Look(
        highlight_grey=float(np.percentile(sparse, 90)),
        burnt_share=float((sparse >= 250).mean()),
        pupil=_look_at_pupil(grey, eye) if eye else None,
    )


def advise(looks: Sequence[Look]) -> list[Advice]:
    """Medians over a few seconds keep blinks and glances from changing the advice."""
    pupils = [look.pupil for look in looks if look.pupil]
    if len(pupils) < len(looks) / 2:
        pupils = []
    return [_framing(pupils), _exposure(looks, pupils), _focus(pupils)]


def _framing(pupils: list[PupilLook]) -> Advice:
    if not pupils:
        return Advice("Framing", False, "No pupil in view. Aim the camera at the open eye.")
    x, y = median(p.x_share for p in pupils), median(p.y_share for p in pupils)
    gap, edge = min((x, "left"), (1 - x, "right"), (y, "top"), (1 - y, "bottom"))
    if gap < BORDER:
        return Advice("Framing", False, f"The pupil is at the {edge} edge. Re-aim the camera.")
    if median(p.major_px for p in pupils) < SMALL_PUPIL_PX:
        return Advice("Framing", False, "The pupil is tiny. Move closer or raise the resolution.")
    return Advice("Framing", True, "The pupil is well inside the picture.")


def _exposure(looks: Sequence[Look], pupils: list[PupilLook]) -> Advice:
    if median(look.highlight_grey for look in looks) < DARK_GREY:
        return Advice("Exposure", False, "Too dark. Check the infrared LEDs or raise the exposure.")
    washed_out = bool(pupils) and median(p.grey for p in pupils) > WASHED_OUT_GREY
    if washed_out or median(look.burnt_share for look in looks) > BURNT_SHARE:
        return Advice("Exposure", False, "Too bright. Lower the exposure or the gain.")
    return Advice("Exposure", True, "Neither too dark nor too bright.")


def _focus(pupils: list[PupilLook]) -> Advice:
    if not pupils:
        return Advice("Focus", None, "Judged once a pupil is in view.")
    if math.isnan(blur := median(p.blur for p in pupils)):
        return Advice("Focus", None, "These models give no outline to judge it by.")
    if blur > 1:
        return Advice("Focus", False, "Blurred. Clean the lens, or turn it to sharpen the pupil.")
    return Advice("Focus", True, "The pupil's edge is sharp.")


def _look_at_pupil(grey: np.ndarray, eye: EyeSample) -> PupilLook | None:
    if eye.x is None or eye.y is None:
        return None
    height, width = grey.shape
    if not (eye.major and eye.minor):
        return PupilLook(eye.x / width, eye.y / height)
    rim = eye.major / 2 * np.cos(_TURNS) + 1j * eye.minor / 2 * np.sin(_TURNS)
    rim *= np.exp(1j * math.radians(eye.angle_deg or 0))
    spokes = (complex(eye.x, eye.y) + rim * _RADII).astype(np.complex64)
    profiles = cv2.remap(
        grey, spokes.real, spokes.imag, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    # The median over spokes ignores glints and lashes. An edge is as wide as its rise over its
    # steepest slope, whatever the contrast.
    profile = np.median(profiles, axis=0)
    steepest = max((profile[2:] - profile[:-2]).max() / 2, 1e-6)
    width_px = np.ptp(profile) / steepest * (_RADII[1] - _RADII[0]) * np.abs(rim).mean()
    return PupilLook(
        x_share=eye.x / width,
        y_share=eye.y / height,
        major_px=eye.major,
        grey=float(profile[0]),
        blur=float(width_px) / min(0.035 * math.hypot(width, height), 0.4 * eye.major),
    )
