"""The contract of stored frames, which are read as fast as they decode."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from edge.files.images import decode_jpeg

BATCH_BYTES, BATCH_ITEMS = 2_000_000, 64

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Shot:
    index: int
    pixels: np.ndarray | None  # None for a corrupt frame in a video, and for a packed one
    file: str = ""  # an image's name
    time_s: float | None = None  # images have none
    jpeg: bytes | None = None

    @property
    def size_bytes(self) -> int:
        return 0 if self.pixels is None else self.pixels.nbytes

    def unpacked(self, colour: bool = False) -> "Shot":
        """A packed shot has only its JPEG, so that one who skips it pays for no decoding."""
        if self.pixels is not None or self.jpeg is None:
            return self
        try:
            pixels = decode_jpeg(self.jpeg, colour)
        except ValueError:
            return Shot(self.index, None, self.file, self.time_s)
        return Shot(self.index, pixels, self.file, self.time_s, self.jpeg)


@dataclass(frozen=True)
class Footage:
    """Can be iterated once. `count` is what the file claims, good enough for a progress bar."""

    shots: Generator[Shot, None, None]
    count: int | None
    stills: bool = False
    readers: ExitStack = field(default_factory=ExitStack, init=False)

    def __iter__(self) -> Iterator[Shot]:
        return self.shots

    def __enter__(self) -> "Footage":
        return self

    def __exit__(self, *_: object) -> None:
        self.readers.close()  # first, because a thread may be in the middle of a shot
        self.shots.close()


def read_ahead(footage: Footage) -> Generator[Shot, None, None]:
    """Decodes on another thread, which ends when the footage is closed."""
    return footage.readers.enter_context(closing(_on_a_thread(footage.shots)))


def batches(
    items: Iterable[Item], size_of: Callable[[Item], int]
) -> Generator[list[Item], None, None]:
    """An error comes after all the items that came before it."""
    batch, size = [], 0
    try:
        for item in items:
            batch.append(item)
            size += size_of(item)
            if size >= BATCH_BYTES or len(batch) == BATCH_ITEMS:
                yield batch
                batch, size = [], 0
    except Exception:
        yield batch
        raise
    yield batch


def _on_a_thread(source: Iterator[Shot]) -> Generator[Shot, None, None]:
    """In batches, because waking a thread costs as much as decoding a small frame."""
    made = batches(source, lambda shot: shot.size_bytes)
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, made, None) for _ in range(2))
        while (batch := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, made, None))
            yield from batch
    finally:
        pool.shutdown(cancel_futures=True)
