"""The contract of every source of frames."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from edge.core.frame import Frame
from edge.files.images import decode_jpeg, jpeg_size

Start = Callable[[], int]  # when time 0 of several files plays; 0 until that is decided
MOST_SHRINK = 8


class JpegFrame(Frame):
    """A JPEG, decoded only if its pixels are asked for. Damage shows then, or at `check`."""

    jpeg: bytes

    def __init__(
        self, jpeg: bytes, capture_ns: int, arrival_ns: int, sequence: int, colour: bool = True
    ) -> None:
        self.capture_ns, self.arrival_ns, self.sequence = capture_ns, arrival_ns, sequence
        self.jpeg, self._colour = jpeg, colour
        self._thumbnail = np.empty(0)

    @cached_property
    def pixels(self) -> np.ndarray:  # type: ignore[override]
        return decode_frame(self.jpeg, self._colour)

    @property
    def size(self) -> tuple[int, int]:
        return jpeg_size(self.jpeg)

    @cached_property
    def grey(self) -> np.ndarray:
        return decode_frame(self.jpeg, colour=False) if self._colour else self.pixels

    def halved(self, times: int) -> np.ndarray:
        if 2**times > MOST_SHRINK:
            return super().halved(times)
        return decode_frame(self.jpeg, self._colour, 2**times) if times else self.pixels

    def check(self) -> None:
        self._thumbnail = decode_frame(self.jpeg, colour=False, shrink=MOST_SHRINK)

    def _glimpse(self) -> bytes:
        return self._thumbnail.tobytes()


def decode_frame(jpeg: bytes, colour: bool, shrink: int = 1) -> np.ndarray:
    try:
        return decode_jpeg(jpeg, colour, shrink)
    except ValueError as error:
        raise CorruptFrame(f"a corrupt JPEG frame ({error})") from error


class CorruptFrame(OSError):
    """One frame was damaged. Reading may go on."""


class Camera(Protocol):
    def read(self, timeout_s: float) -> Frame | None:
        """The next frame, or None if none came in time.

        Raises EOFError at the end of a file, and OSError when the camera must be reopened.
        """

    def close(self) -> None: ...
