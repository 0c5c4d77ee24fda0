"""The images that an export is tuned on, and the others that it is verified on."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from edge.cameras.footage import open_footage
from edge.files.images import list_images, read_grey
from edge.recording.reader import is_recording
from edge.simulator.stills import random_eye

MIN_IMAGES = 20
MAX_IMAGES = 1600
MAX_BYTES = 1 << 30
BLOCKS = 10  # neighbours in a video are nearly equal, so whole runs go to one side or the other


class Samples(NamedTuple):
    origin: str
    tuning: list[np.ndarray]
    held_out: list[np.ndarray]


def rendered_samples() -> Samples:
    random = np.random.default_rng(4)
    draws = tqdm(range(MAX_IMAGES), "Drawing eyes", disable=None, leave=False)
    return _split("rendered eyes", [random_eye(random).drawing.pixels for _ in draws])


def read_samples(source: Path) -> Samples:
    """From a video, a recording, or the images in and below a folder; evenly spread if many."""
    distinct: dict[int, np.ndarray] = {}
    for pixels in _spread(source):
        distinct.setdefault(hash(pixels.tobytes()), pixels)
    if len(distinct) < MIN_IMAGES:
        raise ValueError(
            f"{source} holds {len(distinct)} different images; "
            f"an export needs at least {MIN_IMAGES}, and is best with some hundreds"
        )
    return _split("own images", list(distinct.values()))


def _spread(source: Path) -> Iterator[np.ndarray]:
    if source.is_dir() and not is_recording(source):
        paths = [path for folder in _folders(source) for path in list_images(folder)]
        if paths:
            stride = _stride(len(paths), read_grey(paths[0]))
            for path in tqdm(paths[::stride], "Reading images", disable=None, leave=False):
                yield read_grey(path)
        return
    with open_footage(source) as footage:
        for shot in tqdm(footage, "Reading frames", footage.count, disable=None, leave=False):
            if shot.pixels is not None and not shot.index % _stride(footage.count, shot.pixels):
                yield shot.pixels


def _folders(top: Path) -> list[Path]:
    below = (path for path in top.rglob("*") if path.is_dir())
    return [top, *sorted(path for path in below if "/." not in f"/{path.relative_to(top)}")]


def _stride(count: int | None, example: np.ndarray) -> int:
    return -(-(count or 1) // max(MIN_IMAGES, min(MAX_IMAGES, MAX_BYTES // example.nbytes)))


def _split(origin: str, images: list[np.ndarray]) -> Samples:
    sides: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for index, pixels in enumerate(images):
        sides[index * BLOCKS // len(images) % 2].append(pixels)
    return Samples(origin, *sides)
