"""The contract of stored frames, which are read as fast as they decode."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np

BATCH_BYTES = 2_000_000


@dataclass(frozen=True, slots=True)
class Shot:
    index: int
    pixels: np.ndarray | None  # None for a corrupt frame in a video
    file: str = ""  # an image's name
    time_s: float | None = None  # images have none
    jpeg: bytes | None = None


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
    return footage.readers.enter_context(closing(_in_batches(footage.shots)))


def _in_batches(source: Iterator[Shot]) -> Generator[Shot, None, None]:
    """Waking a thread costs as much as decoding a small frame."""

    def next_batch() -> list[Shot]:
        batch, size = [], 0
        for shot in source:
            batch.append(shot)
            size += 0 if shot.pixels is None else shot.pixels.nbytes
            if size >= BATCH_BYTES or len(batch) == 64:
                break
        return batch

    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next_batch) for _ in range(2))
        while batch := pending.popleft().result():
            pending.append(pool.submit(next_batch))
            yield from batch
    finally:
        pool.shutdown(cancel_futures=True)
