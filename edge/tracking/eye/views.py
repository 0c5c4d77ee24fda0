"""What the networks see of a frame: all of it shrunk, or a square around the pupil."""

import math

import cv2
import numpy as np

_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_MOST_SHRINKING = 2.0  # more would skip pixels, so they are first averaged
_MOST_SHRINKING_OF_OVERVIEW = 2.2  # a search needs no sub-pixel detail


def overview(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """The whole frame, stretched to (1, 1, height, width)."""
    rows, columns = pixels.shape[:2]
    if max(rows / height, columns / width) <= _MOST_SHRINKING_OF_OVERVIEW:
        return _as_input(cv2.resize(pixels, (width, height)))
    pixels = cv2.resize(pixels, (2 * width, 2 * height))
    return _as_input(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def close_up(pixels: np.ndarray, x: float, y: float, step_px: float, side: int) -> np.ndarray:
    """(1, 1, side, side) samples, `step_px` apart and centred on x, y. Edges repeat outwards."""
    reach = step_px * (side - 1) / 2
    left, top = x - reach, y - reach
    if step_px > _MOST_SHRINKING:
        halvings = math.ceil(math.log2(step_px / _MOST_SHRINKING))
        halvings = min(halvings, min(pixels.shape[:2]).bit_length() - 1)
        block = 1 << halvings
        rows = _blocks(top, y + reach, block, pixels.shape[0])
        columns = _blocks(left, x + reach, block, pixels.shape[1])
        pixels = pixels[rows, columns]
        for _ in range(halvings):  # OpenCV halves far faster than it takes any other average
            pixels = cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA)
        left, top = (
            (left - columns.start + 0.5) / block - 0.5,
            (top - rows.start + 0.5) / block - 0.5,
        )
        step_px /= block
    to_frame = np.array(((step_px, 0, left), (0, step_px, top)))
    return _as_input(
        cv2.warpAffine(pixels, to_frame, (side, side), None, _WARP, cv2.BORDER_REPLICATE)
    )


def _blocks(first: float, last: float, block: int, length: int) -> slice:
    """Whole blocks of pixels round a span, and at least the nearest one. They keep to one grid, so
    that a still eye gives the same samples.
    """
    most = length // block
    start = min(max(int(first) // block - 1, 0), most - 1)
    return slice(start * block, min(max(int(last) // block + 2, start + 1), most) * block)


def _as_input(view: np.ndarray) -> np.ndarray:
    if view.ndim == 3:
        view = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)
    return view[None, None]
