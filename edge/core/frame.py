"""One picture, with its times."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from firmware_bridge.sample import Eye

LOST_AFTER_NS = 60_000_000


@dataclass(eq=False)
class Frame:
    """Times are on `time.monotonic_ns()`. The pixels belong to the frame and are never reused."""

    pixels: np.ndarray  # uint8: (height, width) grey, or (height, width, 3) BGR
    capture_ns: int
    arrival_ns: int  # when its bytes reached this process, before decoding
    sequence: int  # a gap is a frame that the source dropped
    jpeg: bytes | None = None  # the camera's own encoding of `pixels`, if it sent one

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def grey(self) -> np.ndarray:
        """This and `halved` spare a JPEG that is not decoded yet most of the time and memory."""
        pixels = self.pixels
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)

    def halved(self, times: int) -> np.ndarray:
        pixels = self.pixels
        for _ in range(times):
            pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
        return pixels

    def repeats(self, other: "Frame") -> bool:
        return self._glimpse() == other._glimpse() and np.array_equal(self.pixels, other.pixels)

    def _glimpse(self) -> bytes:
        return self.pixels[::64].tobytes()


class Arrival(NamedTuple):
    """An eye camera's frame, as the pipeline takes it."""

    camera: Eye
    frame: Frame
    period_ns: int  # the camera's usual time between frames


def patience_ns(period_ns: int) -> int:
    """After so long without a frame, a camera counts as lost. A slow one may skip a frame."""
    return max(LOST_AFTER_NS, period_ns * 9 // 4)
