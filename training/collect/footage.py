"""Existing footage as reels of frames. Nothing here writes."""

import logging
import os
import re
import zlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edge.core.errors import describe
from edge.core.view import View
from edge.files.images import list_images, read_grey
from edge.labels.eyes import LABELS, Label, labels_file, read_rows
from edge.sources.footage import open_footage, recorded_view, recording_at
from firmware_bridge.sample import EYES, Eye

log = logging.getLogger(__name__)

Wanted = Callable[[int], bool]


class Picture(NamedTuple):
    number: int
    pixels: np.ndarray
    given: Label | None = None  # by a labelled folder


@dataclass(frozen=True)
class Reel:
    """One camera's frames, as its tracker would see them. It can be read many times."""

    path: Path
    name: str  # of the folder for its frames, which is the same whenever the reel is opened
    count: int | None
    read: Callable[[Wanted, float], Generator[Picture, None, None]]  # up to a frame's number


def open_reels(path: Path, camera: Eye | None, half: Literal["left", "right"] | None) -> list[Reel]:
    """A recording has one for each eye."""
    if recording := recording_at(path):
        if recording.from_webcam:
            raise ValueError(f"{path} was recorded with a webcam; gazed collect takes eye cameras")
        eyes = [camera] if camera else [eye for eye in EYES if eye in recording.cameras]
        return [_filmed(path, eye, recorded_view(recording, eye, half)) for eye in eyes or EYES]
    if camera:
        raise ValueError(f"--camera chooses an eye of a recording, and {path} is not one")
    view = recorded_view(None, "right", half)
    if path.suffix.lower() == ".csv" or (path / LABELS).is_file():
        if half:
            raise ValueError(f"the labels of {path} are for whole images; leave out --half")
        folder = labels_file(path).parent
        stills = [(folder / label.file, label) for label in read_rows(path)]
        return [Reel(folder, _name(path), len(stills), partial(_read_stills, stills, view))]
    if path.is_dir() and (images := [(image, None) for image in list_images(path)]):
        return [Reel(path, _name(path, half), len(images), partial(_read_stills, images, view))]
    return [_filmed(path, None, view)]


def _filmed(path: Path, eye: Eye | None, view: View) -> Reel:
    def read(wanted: Wanted, last: float) -> Generator[Picture, None, None]:
        with open_footage(path, name=eye, packed=True) as footage:
            for shot in takewhile(lambda it: it.index <= last, footage):
                if wanted(shot.index) and (pixels := shot.unpacked().pixels) is not None:
                    yield Picture(shot.index, view.apply(pixels))

    with open_footage(path, name=eye) as footage:
        return Reel(path, _name(path, eye, view.half), footage.count, read)


def _read_stills(
    stills: Sequence[tuple[Path, Label | None]], view: View, wanted: Wanted, last: float
) -> Generator[Picture, None, None]:
    for number, (path, label) in enumerate(stills):
        if number <= last and wanted(number):
            try:
                pixels = read_grey(path)
            except (OSError, ValueError) as error:
                _warn_once(f"Skipped an image: {describe(error)}")
            else:
                yield Picture(number, view.apply(pixels), label)


_warn_once = lru_cache(1024)(partial(log.warning, "%s"))


def _name(path: Path, *parts: str | None) -> str:
    path = path.resolve()
    words = [re.sub(r"\W+", "-", path.stem)[:40], *filter(None, parts)]
    return "-".join(["from", *words, f"{zlib.crc32(os.fsencode(path)):08x}"])
