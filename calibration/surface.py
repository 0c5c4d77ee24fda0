"""A plane that is marked with tags, and how it lies before the scene camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, field_validator

from calibration.lens import Lens, quick
from calibration.stored import Point, Stored

TAG_IDS = 587  # of the family 36h11
CELLS = 10  # across a tag: six of code, a black border and a white margin
FRAME_SHARE = 0.16  # of a framed surface's shorter side, margin included
NEARBY = 0.5  # of a marked surface's size: tags further outside belong to something else
SQUARE = np.array([(0.0, 0.0), (1, 0), (1, 1), (0, 1)])  # the order of every four corners

Unit = Literal["px", "mm"]
Extent = Annotated[float, Field(gt=0.001, le=100_000)]
Quad = tuple[Point, Point, Point, Point]
Tags = Mapping[int, np.ndarray]  # the (4, 2) corners of each tag's black square


class Surface(Stored):
    """Positions count from its top left corner, rightwards and downwards, up to `size`."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]
    size: tuple[Extent, Extent]
    unit: Unit
    tags: Annotated[dict[Annotated[int, Field(ge=0, lt=TAG_IDS)], Quad], Field(min_length=2)]

    @field_validator("tags")
    @classmethod
    def _are_quadrangles(cls, tags: dict[int, Quad]) -> dict[int, Quad]:
        for number, corners in tags.items():
            if not is_convex(np.array(corners)):
                raise ValueError(f"the corners of tag {number} do not go round a square")
        return tags

    @classmethod
    def framed(
        cls, name: str, size: tuple[float, float], unit: Unit, ids: Sequence[int]
    ) -> "Surface":
        """With a tag in each corner. A cell is a whole number of pixels."""
        cell = FRAME_SHARE * min(size) / CELLS
        cell = round(cell) if unit == "px" else cell
        if min(size) > 0 and cell < 0.1:
            raise ValueError("the surface is too small to hold four tags")
        black = cell * (1 + (CELLS - 2) * SQUARE)
        places = SQUARE * np.subtract(size, CELLS * cell)
        tags = {id_: (black + at).round(4).tolist() for id_, at in zip(ids, places, strict=True)}
        return cls(name=name, size=size, unit=unit, tags=tags)

    @classmethod
    def marked(
        cls,
        name: str,
        size: tuple[float, float],
        unit: Unit,
        corners_px: np.ndarray,
        tags_px: Tags,
        lens: Lens,
    ) -> "Surface":
        """From one picture, with its corners marked clockwise from the top left."""
        corners = on_plane(lens, corners_px)
        if not is_convex(corners) or cv2.contourArea(corners.astype(np.float32), True) < 0:
            raise ValueError("mark the four corners clockwise, starting at the top left")
        to_square = cv2.findHomography(corners, SQUARE)[0]
        placed = {id_: transformed(to_square, on_plane(lens, it)) for id_, it in tags_px.items()}
        tags = {
            id_: (quad * size).round(4).tolist()
            for id_, quad in placed.items()
            if (abs(quad - 0.5) < 0.5 + NEARBY).all()
        }
        if len(tags) < 2:
            raise ValueError(
                "fewer than two free tags are seen on or beside the surface; "
                "move closer, or add tags"
            )
        return cls(name=name, size=size, unit=unit, tags=tags)


@dataclass(frozen=True, slots=True)
class Placement:
    """Takes a ray's x/z and y/z to a surface, near one instant. Plain floats, for speed."""

    name: str
    size: tuple[float, float]
    time_ns: int  # on the eyes' clock
    matrix: tuple[float, ...]  # a homography, row by row
    rate: tuple[float, ...]  # its change in a second, as the head moves
    bend: float  # distortion that the lens does not know of
    deg_per_unit: tuple[float, float]

    def position(self, x: float, y: float, time_ns: int) -> tuple[float, float] | None:
        """None for a ray that misses the plane."""
        s, w = (time_ns - self.time_ns) / 1e9, 1 + self.bend * (x * x + y * y)
        a, b, c, d, e, f, g, h, i = self.matrix
        j, k, m, n, o, p, q, r, t = self.rate
        depth = (g + s * q) * x + (h + s * r) * y + (i + s * t) * w
        if depth <= 1e-9 or w <= 0:
            return None
        across = (a + s * j) * x + (b + s * k) * y + (c + s * m) * w
        down = (d + s * n) * x + (e + s * o) * y + (f + s * p) * w
        return across / depth, down / depth

    def pixels(self, points: np.ndarray, lens: Lens) -> np.ndarray:
        """Where (n, 2) points of the surface lie in the scene image."""
        return seen_at(np.linalg.inv(np.reshape(self.matrix, (3, 3))), self.bend, points, lens)


def seen_at(to_rays: np.ndarray, bend: float, points: np.ndarray, lens: Lens) -> np.ndarray:
    rays = points @ to_rays[:, :2].T + to_rays[:, 2]
    x, y = rays[:, :2].T / np.maximum(rays[:, 2], 1e-6)
    scale = 2 / (1 + np.sqrt(np.maximum(1 - 4 * bend * (x * x + y * y), 0)))
    return np.column_stack(quick(lens).project(x * scale, y * scale))


def on_plane(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """(n, 2) pixels to x/z and y/z."""
    unproject = quick(lens).unproject
    return np.array([unproject(x, y) for x, y in pixels.tolist()])


def transformed(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]


def is_convex(corners: np.ndarray) -> bool:
    (x, y) = (np.roll(corners, -1, axis=0) - corners).T
    turns = x * np.roll(y, -1) - y * np.roll(x, -1)
    return bool((turns > 0).all() or (turns < 0).all())
