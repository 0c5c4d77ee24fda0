"""The contract of every source of frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Start = Callable[[], int]  # when time 0 of several files plays; 0 until that is decided


@dataclass(frozen=True, slots=True)
class Frame:
    """Times are on `time.monotonic_ns()`. The pixels belong to the frame and are never reused."""

    pixels: np.ndarray  # uint8: (height, width) grey, or (height, width, 3) BGR
    capture_ns: int
    arrival_ns: int  # when its bytes reached this process, before decoding
    sequence: int  # a gap is a frame that the source dropped
    jpeg: bytes | None = None  # the camera's own encoding of `pixels`, if it sent one


class CorruptFrame(OSError):
    """One frame was damaged. Reading may go on."""


class Camera(Protocol):
    def read(self, timeout_s: float) -> Frame | None:
        """The next frame, or None if none came in time.

        Raises EOFError at the end of a file, and OSError when the camera must be reopened.
        """

    def close(self) -> None: ...
