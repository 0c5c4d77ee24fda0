"""Pixels to rays and back, for OpenCV's radial and fisheye lens models."""

import math
from bisect import bisect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import field_validator, model_validator

from calibration.ball import capped
from calibration.stored import Number, Row, Size, Stored

MIN_DEPTH = 0.02  # of a unit ray: anything further back is drawn 89 degrees off the axis
MIN_SLOPE = 0.05  # below this, a distortion polynomial is about to fold back


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def angles_deg(rays: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Between unit rays, (..., 3) each."""
    chords = np.linalg.norm(rays - others, axis=-1)
    return np.degrees(2 * np.arcsin(np.minimum(chords / 2, 1)))


def directions_deg(rays: np.ndarray) -> np.ndarray:
    """(..., 3) unit rays to (..., 2) angles, rightwards and downwards."""
    across = np.arctan2(rays[..., 0], rays[..., 2])
    return np.degrees(np.stack([across, np.arcsin(rays[..., 1])], axis=-1))


def resized_px(point: Any, old: Size, new: Size) -> np.ndarray:
    """Where a point lies after its image is resized."""
    return (np.asarray(point) + 0.5) * np.divide(new, old) - 0.5


def same_shape(size: Size, other: Size) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=0.005)


class Lens(Stored):
    """A camera's intrinsics, under the names that Pupil Capture uses.

    Past the image's corners, or where the polynomial would fold back, distortion stays constant,
    so that a ray from outside the field of view never lands inside the image.
    """

    camera_matrix: tuple[Row, Row, Row]
    dist_coefs: tuple[Number, ...] = ()
    resolution: Size
    cam_type: Literal["radial", "fisheye"] = "radial"

    @field_validator("dist_coefs", mode="before")
    @classmethod
    def _flatten(cls, value: Any) -> Any:
        return np.ravel(value).tolist()  # OpenCV nests them as a row or a column

    @field_validator("cam_type", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> str:
        return str(value).strip().lower()

    @model_validator(mode="after")
    def _check(self) -> "Lens":
        (fx, _, _), (_, fy, _), bottom = self.camera_matrix
        if min(fx, fy) < 1 or bottom != (0, 0, 1):
            raise ValueError("camera_matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in px")
        most = 4 if self.cam_type == "fisheye" else 8
        if any(self.dist_coefs[most:]):
            raise ValueError(f"a {self.cam_type} lens has at most {most} dist_coefs")
        return self

    @classmethod
    def pinhole(cls, size: Size, focal_px: float, centre_px: Any) -> "Lens":
        matrix = ((focal_px, 0, centre_px[0]), (0, focal_px, centre_px[1]), (0, 0, 1))
        return cls(camera_matrix=matrix, resolution=size)

    @classmethod
    def from_fov(cls, size: Size, horizontal_fov_deg: float) -> "Lens":
        focal_px = size[0] / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)
        return cls.pinhole(size, focal_px, np.subtract(size, 1) / 2)

    def rescaled(self, size: Size) -> "Lens":
        """The same lens with the whole image resized. Another shape means a crop: ValueError."""
        if tuple(size) == self.resolution:
            return self
        if not same_shape(size, self.resolution):
            raise ValueError(
                "the lens was measured at {}×{}, but the scene is {}×{}; measure it again with "
                "`gazed intrinsics`".format(*self.resolution, *size)
            )
        matrix = np.array(self.camera_matrix)
        matrix[:2, :2] *= np.divide(size, self.resolution)[:, None]
        matrix[:2, 2] = resized_px(matrix[:2, 2], self.resolution, size)
        return self.model_validate(
            dict(self) | {"camera_matrix": matrix.tolist(), "resolution": size}
        )

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """(n, 3) unit rays to (n, 2) pixels."""
        x, y = rays[:, :2].T / np.maximum(rays[:, 2], MIN_DEPTH)
        return np.column_stack(self.projector(np.arctan)(x, y))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2) pixels to (n, 3) unit rays."""
        project, matrix = self.projector(np.arctan), np.array(self.camera_matrix)
        focal, centre = matrix.diagonal()[:2], matrix[:2, 2]
        radii, distorted = self._profile(self._limit())
        aim = (pixels - centre) / focal
        for _ in range(6):  # the table undoes the radial part; repeating undoes the tangential
            length = np.linalg.norm(aim, axis=1, keepdims=True) + 1e-12
            plane = aim / length * np.tan(np.interp(length, distorted, np.arctan(radii)))
            aim = aim + (pixels - np.column_stack(project(*plane.T))) / focal
        return unit(np.column_stack([plane, np.ones(len(plane))]))

    def projector(self, atan: Callable[[Any], Any] = math.atan) -> Callable[[Any, Any], Any]:
        """A quick function from x/z and y/z to pixels: for floats, or arrays with `np.arctan`."""
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix
        distort = self._distortion(self._limit(), atan)

        def project(x: Any, y: Any) -> tuple[Any, Any]:
            x, y = distort(x, y)
            return fx * x + cx, fy * y + cy

        return project

    def unprojector(self) -> Callable[[float, float], tuple[float, float]]:
        """The inverse of `projector`: as `rays`, but a hundred times quicker for one pixel."""
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix
        project = self.projector()
        radii, distorted = (it[1:] for it in self._profile(self._limit()))
        lengths, scales = distorted[:-1].tolist(), (radii / distorted).tolist()

        def undo_radial(x: float, y: float) -> tuple[float, float]:
            x, y = (x - cx) / fx, (y - cy) / fy
            length = math.hypot(x, y)
            n = min(max(bisect(lengths, length), 1), len(lengths) - 1)
            part = min((length - lengths[n - 1]) / (lengths[n] - lengths[n - 1]), 1)
            scale = scales[n - 1] + part * (scales[n] - scales[n - 1])
            return x * scale, y * scale

        def unproject(x: float, y: float) -> tuple[float, float]:
            aim_x, aim_y = x, y
            for _ in range(2 * tangential):
                got_x, got_y = project(*undo_radial(aim_x, aim_y))
                aim_x, aim_y = aim_x + x - got_x, aim_y + y - got_y
            return undo_radial(aim_x, aim_y)

        tangential = self.cam_type == "radial" and any(self.dist_coefs[2:4])
        return unproject

    def _distortion(
        self, limit: float, atan: Callable[[Any], Any], tangential: bool = True
    ) -> Callable[[Any, Any], Any]:
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.dist_coefs, *[0.0] * 8)[:8]
        widest = math.atan(limit)

        def fisheye(x: Any, y: Any) -> tuple[Any, Any]:
            radius = (x * x + y * y) ** 0.5 + 1e-12
            angle = atan(radius)
            s = capped(angle, widest) ** 2
            scale = angle / radius * (1 + s * (k1 + s * (k2 + s * (p1 + s * p2))))
            return x * scale, y * scale

        def radial(x: Any, y: Any) -> tuple[Any, Any]:
            square = x * x + y * y + 1e-12
            s = capped(square, limit * limit)
            scale = (1 + s * (k1 + s * (k2 + s * k3))) / (1 + s * (k4 + s * (k5 + s * k6)))
            skew = s * tangential
            scale += 2 * (p1 * y + p2 * x) * skew / square
            return x * scale + p2 * skew, y * scale + p1 * skew

        return fisheye if self.cam_type == "fisheye" else radial

    def _profile(self, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """Distances from the axis at z = 1, before and after radial distortion."""
        radii = np.tan(np.linspace(0, math.acos(MIN_DEPTH), 2000))
        return radii, self._distortion(limit, np.arctan, tangential=False)(radii, 0.0)[0]

    def _limit(self) -> float:
        """How far from the axis the polynomial can be trusted."""
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix
        width, height = self.resolution
        corner = math.hypot(max(cx, width - cx) / fx, max(cy, height - cy) / fy)
        with np.errstate(all="ignore"):
            radii, distorted = self._profile(1 / MIN_DEPTH)
        slopes = np.diff(distorted) / np.diff(np.arctan(radii))
        sound = (slopes > MIN_SLOPE) & (distorted[:-1] < corner)
        return float(radii[np.append(sound, False).argmin()])


class QuickLens(NamedTuple):
    project: Callable[[Any, Any], Any]  # of arrays
    unproject: Callable[[float, float], tuple[float, float]]


@lru_cache(maxsize=4)
def quick(lens: Lens) -> QuickLens:
    """For work on every frame, which cannot afford to prepare the lens each time."""
    return QuickLens(lens.projector(np.arctan), lens.unprojector())
