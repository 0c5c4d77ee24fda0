"""Moves a nearly right ellipse onto the pupil's edge, which is steadier than a small network."""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

from edge.tracking.eye.views import sampled

RAYS, STEPS = 64, 11
REACH = 0.4  # of the radius, to each side of the expected edge
TOLERANCE = 0.25  # of the radius: an edge further off than this belongs to something else
PRIOR_RAYS = 2.5  # the given ellipse counts for this many perfect rays
LEAST_CONTRAST = 3.0  # in grey levels: a flat patch supports no ellipse

_ANGLES = np.arange(RAYS) * (2 * np.pi / RAYS)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
_OFFSETS = np.linspace(-REACH, REACH, STEPS)
_SAMPLES = ((1 + _OFFSETS[:, None, None]) * _DIRECTIONS).astype(np.float32)
_MOMENTS = np.stack([np.ones(STEPS - 2), _OFFSETS[1:-1] / TOLERANCE]).astype(np.float32)
# A shift moves the edge by the first harmonic; size and shape take up the others.
HARMONICS = np.column_stack(
    [_DIRECTIONS, np.ones(RAYS), np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)]
).astype(np.float32)
_PRIOR = np.eye(5, dtype=np.float32) * PRIOR_RAYS
_ZEROS, _ONES = np.zeros(RAYS, np.float32), np.ones(RAYS, np.float32)  # quicker than scalars


class Rays(NamedTuple):
    """What a fit rests on. Each column is a ray."""

    places: np.ndarray
    shades: np.ndarray
    rises: np.ndarray  # from the pupil's shade to the iris's, over two steps
    trust: np.ndarray
    axes: tuple[float, float, float, float]  # from the unit circle to the frame


class Fit(NamedTuple):
    x: float
    y: float
    major: float
    minor: float
    angle_deg: float
    support: float  # the share of the outline that was found
    rays: Rays


def fit_edge(
    pixels: np.ndarray,
    x: float,
    y: float,
    major: float,
    minor: float,
    angle_deg: float,
    bright: bool = False,
) -> Fit:
    """Rays that meet a glint, a lash or a lid lose their weight; with none left, nothing moves."""
    cos, sin = math.cos(math.radians(angle_deg)) / 2, math.sin(math.radians(angle_deg)) / 2
    xx, xy, yx, yy = cos * major, -sin * minor, sin * major, cos * minor
    places = cv2.transform(_SAMPLES, np.array(((xx, xy, x), (yx, yy, y))))
    rays = rays_in(pixels, places)

    # A ray's edge lies at the mean of its rises. Squaring them mutes noise and shading.
    inner, outer = (rays[2:], rays[:-2]) if bright else (rays[:-2], rays[2:])
    rises = cv2.subtract(outer, inner).astype(np.float32)
    moments = _MOMENTS.dot(rises * rises)
    energy = moments[0] + _ONES
    offsets, contrast = moments[1] / energy, np.sqrt(energy)
    unusual = contrast / max(np.sort(contrast).item(RAYS // 2), LEAST_CONTRAST) - _ONES
    trust = np.maximum(_ONES - offsets * offsets - unusual * unusual, _ZEROS)
    weighted = HARMONICS.T * (trust * trust)
    normal = weighted.dot(HARMONICS) + _PRIOR
    step = cv2.solve(normal, weighted.dot(offsets)[:, None], None, cv2.DECOMP_CHOLESKY)[1]
    along, across, growth, stretch, shear = (step[:, 0] * TOLERANCE).tolist()
    # The shape is a complex number as long as the log of the axes' ratio, at twice the angle.
    shape = math.log(major / minor) + 2 * complex(stretch, shear)
    size, flatness = math.sqrt(major * minor) * (1 + growth), math.exp(abs(shape) / 2)
    return Fit(
        x + xx * along + xy * across,
        y + yx * along + yy * across,
        size * flatness,
        size / flatness,
        (angle_deg + math.degrees(cmath.phase(shape)) / 2) % 180,
        (normal.item(2, 2) - PRIOR_RAYS) / RAYS,
        Rays(places, rays, rises, trust, (xx, xy, yx, yy)),
    )


def rays_in(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    rays = sampled(pixels, places)
    return cv2.cvtColor(rays, cv2.COLOR_BGR2GRAY) if rays.ndim == 3 else rays
