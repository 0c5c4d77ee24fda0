"""The pixels of frames that a worker has tracked. The check of the fit looks at a few of them."""

import math
import os
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice

import numpy as np

from edge.core.frame import Frame
from edge.core.processes import memory_file
from edge.files.shots import Shot
from edge.sources.footage import open_footage
from edge.sources.tracked import StoredCamera

RING_BYTES = 24_000_000
RECENT_SHOTS = 8
_LABEL = struct.Struct("3q")  # a frame's number, height and width


class Ring:
    """A worker's newest grey frames, in memory that it shares. They need no second decoding."""

    def __init__(self) -> None:
        self.file, self._shape = memory_file(), ()

    def put(self, number: int, pixels: np.ndarray) -> None:
        """Only frames of the first size are kept, because others would lie across them."""
        self._shape = self._shape or pixels.shape
        if pixels.shape == self._shape and pixels.ndim == 2 and pixels.flags.c_contiguous:
            label = _LABEL.pack(number, *pixels.shape)
            os.pwritev(self.file, [label, pixels.data], _place(number, pixels.shape))

    def get(self, number: int, shape: tuple[int, int]) -> np.ndarray | None:
        """The label is written first and read last, so an overwritten frame cannot pass."""
        pixels, place = np.empty(shape, np.uint8), _place(number, shape)
        os.preadv(self.file, [pixels.data], place + _LABEL.size)
        kept = os.pread(self.file, _LABEL.size, place) == _LABEL.pack(number, *shape)
        return pixels if kept else None

    def close(self) -> None:
        os.close(self.file)


def _place(number: int, shape: tuple[int, ...]) -> int:
    size = _LABEL.size + math.prod(shape)
    return number % max(RING_BYTES // size, 1) * size


class Pictures:
    """Decodes those that the ring lacks, which is quick while they are asked for in order."""

    def __init__(self, camera: StoredCamera, ring: Ring) -> None:
        self._camera, self._ring, self._stack = camera, ring, ExitStack()
        self._recent: deque[Shot] = deque(maxlen=RECENT_SHOTS)
        self._shots: Iterator[Shot] = iter(())

    def at(self, number: int, size: tuple[int, int]) -> np.ndarray:
        if (pixels := self._ring.get(number, size[::-1])) is not None:
            return pixels
        recent, camera = self._recent, self._camera
        if not recent or number < recent[0].index:
            self.close()
            footage = open_footage(camera.source, name=camera.name, packed=True)
            self._shots = iter(self._stack.enter_context(footage))
        recent.extend(islice(self._shots, max(number - (recent[-1].index if recent else -1), 0)))
        shot = next((it.unpacked() for it in reversed(recent) if it.index == number), None)
        if shot is None or shot.pixels is None:
            raise ValueError(f"{camera.source} changed while it was read; run the command again")
        return shot.pixels

    def close(self) -> None:
        self._recent.clear()
        self._stack.close()


class LazyFrame(Frame):
    def __init__(self, pictures: Pictures, number: int, time_ns: int, size: tuple[int, int]):
        self._pictures, self._size = pictures, size
        self.capture_ns, self.arrival_ns, self.sequence = time_ns, time_ns, number

    @cached_property
    def pixels(self) -> np.ndarray:  # type: ignore[override]
        return self._pictures.at(self.sequence, self._size)

    @property
    def size(self) -> tuple[int, int]:
        return self._size
