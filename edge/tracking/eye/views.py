"""What the networks see of a frame: all of it shrunk, or a square around the pupil."""

from typing import Any

import cv2
import numpy as np

_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
# Shrinking by more than this skips pixels, so the view is sampled at twice its size and halved.
# That is far quicker for a large frame than a true area average.
_MOST_SHRINKING = 1.5
_MOST_SHRINKING_OF_OVERVIEW = 2.2  # a search needs no sub-pixel detail
# A new frame is not in the processor's cache, and a copy fetches a large part far sooner than
# scattered samples do. These are pixels from one sample to the next.
_LEAST_FETCHED, _MOST_FETCHED = 1.2, 6.0
NO_MAP: Any = None  # the first map holds both coordinates


def overview(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """The whole frame, stretched to (1, 1, height, width)."""
    rows, columns = pixels.shape[:2]
    if max(rows / height, columns / width) <= _MOST_SHRINKING_OF_OVERVIEW:
        return _as_input(cv2.resize(pixels, (width, height)))
    pixels = cv2.resize(pixels, (2 * width, 2 * height))
    return _as_input(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def close_up(pixels: np.ndarray, x: float, y: float, step_px: float, side: int) -> np.ndarray:
    """(1, 1, side, side) samples, `step_px` apart and centred on x, y. Edges repeat outwards."""
    samples = side
    if step_px > _MOST_SHRINKING:
        samples, step_px = 2 * side, step_px / 2
    reach = step_px * (samples - 1) / 2
    left, top = x - reach, y - reach
    if _LEAST_FETCHED < step_px < _MOST_FETCHED:
        column, row = max(int(left), 0), max(int(top), 0)
        part = pixels[row : max(int(y + reach) + 2, 0), column : max(int(x + reach) + 2, 0)]
        if part.size:
            pixels, left, top = part.copy(), left - column, top - row
    to_frame = np.array(((step_px, 0, left), (0, step_px, top)))
    view = cv2.warpAffine(pixels, to_frame, (samples, samples), None, _WARP, cv2.BORDER_REPLICATE)
    if samples != side:
        view = cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA)
    return _as_input(view)


def sampled(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """At (rows, columns, 2) places. Edges repeat outwards."""
    return cv2.remap(image, points, NO_MAP, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _as_input(view: np.ndarray) -> np.ndarray:
    if view.ndim == 3:
        view = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)
    return view[None, None]
