"""The file of surfaces, and pictures of their tags."""

import json
import logging
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import ValidationError, model_validator

from calibration.stored import Stored
from calibration.surface import CELLS, SQUARE, TAG_IDS, Surface, Unit
from edge.calibrating.files import load_stored
from edge.calibrating.markers import MARKER_ID, tag_cells
from edge.files.atomic import write_atomically
from edge.files.folders import state_folder
from firmware_bridge.wire import MAX_SURFACES

MAX_PICTURE_PX = 10_000
PRINTED_PX = 3000  # along the longer side of a picture in millimetres
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *[x×] *(\d+(?:\.\d+)?) *(px|mm)")

log = logging.getLogger(__name__)


class SurfaceFile(Stored):
    format_version: Literal[1] = 1
    surfaces: tuple[Surface, ...]

    @model_validator(mode="after")
    def _check(self) -> "SurfaceFile":
        if len(self.surfaces) > MAX_SURFACES:
            raise ValueError(f"there may be at most {MAX_SURFACES} surfaces")
        if len({surface.name for surface in self.surfaces}) < len(self.surfaces):
            raise ValueError("two surfaces have the same name")
        return self


def load_surfaces(path: Path) -> tuple[Surface, ...]:
    trouble = "is not a file of surfaces ({}); restore it, or remove it and add them again"
    return load_stored(SurfaceFile, path, trouble).surfaces


def parse_size(text: str) -> tuple[tuple[float, float], Unit]:
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise ValueError(f"{text[:40]!r} is not a size; write it as 1920x1080px or 297x210mm")
    return (float(match[1]), float(match[2])), "px" if match[3] == "px" else "mm"


class SurfaceStore:
    """Thread-safe. It follows the file, which a command may change while a daemon runs."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or state_folder() / "surfaces.json"
        self.surfaces: tuple[Surface, ...] = ()
        self._lock = threading.Lock()
        self._version: object = None
        if path:  # the user's to mend, where the usual file must not keep a headset from starting
            self.read()
        self.refresh()

    def refresh(self) -> None:
        """A damaged file must not stop a headset, so it is only told of, once."""
        with self._lock:
            if self._stamp() != self._version:
                try:
                    self._read()
                except (ValueError, OSError) as error:
                    log.warning("The surfaces were not read: %s", error)

    def read(self) -> tuple[Surface, ...]:
        with self._lock:
            return self._read()

    def named(self, name: str) -> Surface:
        surfaces = {surface.name: surface for surface in self.read()}
        if name not in surfaces:
            known = ", ".join(surfaces) or "none"
            raise ValueError(f"there is no surface {name[:40]!r}; those in {self.path}: {known}")
        return surfaces[name]

    def add_framed(self, name: str, size: tuple[float, float], unit: Unit) -> Surface:
        """It takes the lowest tags that are free, or keeps those that it had."""

        if unit == "px" and max(size) > MAX_PICTURE_PX:
            raise ValueError(f"a screen has at most {MAX_PICTURE_PX} pixels a side")

        def make(taken: set[int]) -> Surface:
            own = [id_ for it in self.surfaces if it.name == name for id_ in it.tags]
            free = [id_ for id_ in range(TAG_IDS) if id_ not in taken]
            return Surface.framed(name, size, unit, own if len(own) == 4 else free[:4])

        return self.add(name, make)

    def add(self, name: str, make: Callable[[set[int]], Surface]) -> Surface:
        """Replaces any of that name. `make` is given the tags that others use."""
        with self._lock:
            others = [surface for surface in self._read() if surface.name != name]
            try:
                surface = make({MARKER_ID, *(id_ for other in others for id_ in other.tags)})
                self._write([*others, surface])
            except ValidationError as error:
                raise ValueError(_refusal(error, name)) from None
            return surface

    def remove(self, name: str) -> None:
        self.named(name)
        with self._lock:
            self._write([surface for surface in self.surfaces if surface.name != name])

    def _stamp(self) -> object:
        with suppress(OSError):
            stat = self.path.stat()
            return stat.st_ino, stat.st_mtime_ns, stat.st_size
        return None

    def _read(self) -> tuple[Surface, ...]:
        self._version = self._stamp()
        self.surfaces = load_surfaces(self.path) if self._version else ()
        return self.surfaces

    def _write(self, surfaces: Sequence[Surface]) -> None:
        stored = SurfaceFile(surfaces=tuple(surfaces)).model_dump()
        # One surface's corners fill a page if each number has its line.
        text = re.sub(r"\s+(?=[-\d\]\[])(?<!: )", "", json.dumps(stored, indent=1))
        write_atomically(self.path, text + "\n")
        self._read()


def _refusal(error: ValidationError, name: str) -> str:
    first = error.errors()[0]
    if first["loc"][:1] == ("name",):
        return f"{name[:40]!r} cannot name a surface; use up to 32 letters a-z, digits, - and _"
    if first["loc"][:1] == ("size",):
        return "a surface's width and height must be above 0.001 and at most 100000"
    return first["msg"].removeprefix("Value error, ")


def tags_svg(surface: Surface) -> str:
    """As large as the surface, and clear between the tags."""
    shapes = ""
    for id_, corners in surface.tags.items():
        origin, right, _, below = np.array(corners)
        steps = np.array([right - origin, below - origin]) / (CELLS - 2)
        matrix = " ".join(f"{it:g}" for it in (*steps.flat, *(origin - steps.sum(axis=0))))
        squares = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(tag_cells(id_) == 0))
        shapes += (
            f'<g transform="matrix({matrix})"><rect width="{CELLS}" height="{CELLS}" fill="#fff"/>'
            f'<path d="{squares}"/></g>'
        )
    (width, height), unit = surface.size, surface.unit
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}{unit}" '
        f'height="{height:g}{unit}" viewBox="0 0 {width:g} {height:g}" '
        f'preserveAspectRatio="none">{shapes}</svg>\n'
    )


def tags_image(surface: Surface) -> np.ndarray:
    """The same as BGRA. A surface in pixels is drawn pixel for pixel."""
    scale = 1 if surface.unit == "px" else PRINTED_PX / max(surface.size)
    width, height = (max(round(side * scale), 1) for side in surface.size)
    if max(width, height) > MAX_PICTURE_PX:
        raise ValueError(f"a picture has at most {MAX_PICTURE_PX} pixels a side; ask for an .svg")
    image = np.full((height, width, 4), (255, 255, 255, 0), np.uint8)
    for id_, corners in surface.tags.items():
        black, shown = 0.5 + (CELLS - 2) * SQUARE, np.multiply(corners, scale) - 0.5
        cells = cv2.cvtColor(tag_cells(id_), cv2.COLOR_GRAY2BGRA)
        cv2.warpPerspective(
            cells.repeat(8, axis=0).repeat(8, axis=1),
            cv2.findHomography((black + 0.5) * 8 - 0.5, shown)[0],
            (width, height),
            image,
            cv2.INTER_NEAREST,
            cv2.BORDER_TRANSPARENT,
        )
    return image
