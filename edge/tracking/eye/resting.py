"""Measures a pupil that has hardly moved by how the picture of its edge has, with no network.

The method is that of Lucas and Kanade (1981), along the rays of an edge fit. Every frame is
compared with the one that was fitted, so errors do not add up.
"""

import cv2
import numpy as np

from edge.tracking.eye.edge_fit import HARMONICS, REACH, STEPS, Fit, Rays, rays_in

LEAST_SUPPORT, LEAST_TRUST = 0.2, 0.5  # of the fit, and of a ray that must look the same
# Of the squares of the rays' rises: after the move is undone, and before.
MOST_CHANGE, HOPELESS_CHANGE = 0.15, 0.8
# In radii. Further on, the pupil is seen from another angle and has another shape.
SETTLED, MOST_MOVE, MOST_GROWTH = 0.025, 0.08, 0.04
MOST_STEPS = 2

_MOVES = np.ascontiguousarray(HARMONICS[:, :3].T)[:, None]  # along, across, and growth
_RISES = np.eye(STEPS - 2, STEPS, 2, np.float32) - np.eye(STEPS - 2, STEPS, 0, np.float32)
# A rise spans two steps, so a change is summed over the same two. Simpson's rule weighs the middle
# 4 times, which overstates the moves of real edges by 2%.
_SUMS = abs(_RISES.T) + 3.5 * np.eye(STEPS, STEPS - 2, -1, np.float32)
_SUMS *= 4 * REACH / (STEPS - 1) / _SUMS.sum(0)
# The light may change in the same three ways. It seldom tilts, and noise would pass for that.
_STEADYING = np.diag(np.array([1, 1, 1, 2e5, 2e5, 1], np.float32))
_UNKNOWNS = len(_STEADYING)
_EVERY_STEP = np.ones((STEPS, 1), np.uint8)


class Rest:
    """Follows on from one frame's `fit`. It works out nothing until it is asked."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._places = fit, fit.rays.places
        self._along = self._across = 0.0  # how far those places lie from the fit's
        self._likeness: tuple[np.ndarray, float] | None = None
        self._response: np.ndarray | None = None

    def move_in(self, pixels: np.ndarray) -> tuple[float, float, float, float] | None:
        """Its x, y, major and minor. None unless the edge lies close by, and looks the same."""
        x, y, major, minor, _, support, first = self._fit
        if support < LEAST_SUPPORT:
            return None
        trusted, energy = self._likeness = self._likeness or _likeness(first)
        xx, xy, yx, yy = first.axes
        for _ in range(MOST_STEPS):
            rays = rays_in(pixels, self._places)
            unlike = cv2.norm(rays, first.shades, cv2.NORM_L2SQR, trusted)
            if unlike > HOPELESS_CHANGE * energy:
                break
            if self._response is None:
                self._response = _response(first, rays)
            change = cv2.subtract(first.shades, rays, None, None, cv2.CV_32F)
            along, across, growth = self._response.dot(change.ravel()).tolist()
            settled = along * along + across * across < SETTLED**2
            along, across = along + self._along, across + self._across
            if not (along * along + across * across < MOST_MOVE**2 and abs(growth) < MOST_GROWTH):
                break
            right, down, size = xx * along + xy * across, yx * along + yy * across, 1 + growth
            if settled:
                alike = unlike < MOST_CHANGE * energy
                return (x + right, y + down, major * size, minor * size) if alike else None
            self._along, self._across = along, across
            self._places = cv2.add(first.places, (right, down))
        return None


def _likeness(first: Rays) -> tuple[np.ndarray, float]:
    """Which samples to compare, and how much edge they show."""
    trusted = first.trust > LEAST_TRUST
    return _EVERY_STEP * trusted, float(np.vdot(first.rises, first.rises * trusted))


def _response(first: Rays, later: np.ndarray) -> np.ndarray:
    """From a change of the rays to a move, even while bands of flicker roll over the picture.

    Noise times itself would pass for a steeper edge, so the slopes are those of a `later` frame.
    """
    light = _MOVES * first.shades[1:-1]
    weights = np.concatenate([_MOVES * first.rises, light]) * first.trust
    slopes = np.concatenate([_MOVES * _RISES.dot(later), light]).reshape(_UNKNOWNS, -1)
    normal = weights.reshape(_UNKNOWNS, -1).dot(slopes.T) + _STEADYING
    return cv2.invert(normal)[1][: len(_MOVES)].dot((_SUMS @ weights).reshape(_UNKNOWNS, -1))
