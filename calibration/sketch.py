"""An eye image reduced to the fine detail of its lids and skin, whatever the exposure."""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from calibration.ball import Outline
from calibration.ball_fit import Look
from calibration.move import Move

SIDE = 96  # cells along each side of a square image
BORDER = 3  # cells that the image's edge has spoilt
DARK_LEVEL = 20  # keeps the noise of a black corner from counting as detail
FAINT = 0.005  # a contrast that is more likely noise than skin


@dataclass(frozen=True, eq=False)
class Sketch:
    detail: np.ndarray  # about -2 to 2
    placement: Move  # from its cells to the eye image
    pupil_px: complex
    outline: Outline | None = None  # of the pupil
    light: float = math.nan  # the mean grey level
    time_s: float = math.nan  # of its frame

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        pupil_px: complex,
        corner_px: complex = 0j,
        outline: Outline | None = None,
    ) -> "Sketch":
        """`pixels` may be a part of the eye image, whose top-left pixel is then `corner_px`."""
        step = math.sqrt(pixels.shape[0] * pixels.shape[1]) / SIDE
        small, left = pixels, step
        while left >= 2:  # far quicker than one exact reduction, and it skips no pixel either
            small, left = cv2.resize(small, None, None, 0.5, 0.5, cv2.INTER_AREA), left / 2
        small = cv2.resize(small, None, None, 1 / left, 1 / left)
        grey = small.astype(np.float32) if small.ndim == 2 else small.mean(2, np.float32)
        wide = blurred(grey, 2.0)
        detail = (blurred(grey, 0.7) - wide) / (wide + DARK_LEVEL)
        detail /= np.sqrt(blurred(detail * detail, 2.0) + FAINT**2)  # a glint outweighs no wrinkle
        placement = Move.about(-0.5 - 0.5j, step, corner_px)
        return cls(detail, placement, pupil_px, outline, cv2.mean(grey)[0])

    @property
    def looks(self) -> list[Look]:
        """The pupil's shape, if it is known."""
        if self.outline is None:
            return []
        return [Look(self.pupil_px, self.outline[1], self.outline[0], math.nan, 0)]

    @property
    def pupil(self) -> complex:
        """In cells."""
        return self.placement.undone()(self.pupil_px)


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    width = 2 * math.ceil(2.5 * sigma) + 1
    return cv2.GaussianBlur(image, (width, width), sigma)


def pulled(image: np.ndarray, move: Move, shape: tuple[int, ...]) -> np.ndarray:
    """An image of that shape, in which each point shows what lies where the move takes it."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, move.matrix, (shape[1], shape[0]), flags=flags)


@cache
def cells(shape: tuple[int, ...]) -> np.ndarray:
    """The position of each."""
    rows, columns = np.indices(shape)
    return (columns + 1j * rows).astype(np.complex64)


@cache
def inside(shape: tuple[int, ...]) -> np.ndarray:
    """One, except at the border."""
    mask = np.zeros(shape, np.float32)
    mask[BORDER:-BORDER, BORDER:-BORDER] = 1
    return mask
