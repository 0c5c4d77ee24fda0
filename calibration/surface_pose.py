"""Follows a surface's pose from its tags, frame by frame.

Two tags at one side say little of where the far side is. So this is a Kalman filter in which
the head turns freely but travels slowly, and the surface keeps its shape: what all the tags
showed a moment ago then fills in for those that are hidden.
"""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from calibration.lens import Lens, angles_deg, unit
from calibration.surface import Placement, Surface, Tags, on_plane, seen_at

MIN_TAGS = 2
MAX_STEP_NS = 250_000_000  # between frames that tell how the head moves
CORNER_PX = 0.3  # how well a corner is found, and is known on the surface
MAX_MISFIT = 0.2  # of a tag's side; beyond, it has been moved or is a picture of that tag
# Standard deviations. The state is the camera's place, in widths of the surface, then the
# surface's aspect and skew, and the bend of a lens whose distortion was never measured.
SPEED = 0.3  # in distances to the surface, each second
SHAPE, SHAPE_A_SECOND = 0.01, 0.05
BEND, BEND_A_SECOND = 0.2, 0.003
MAX_STRETCH, MAX_BEND = 0.5, 1.5  # a fit beyond these would mislead every later one
_MIDDLES = np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)])


class _Fit(NamedTuple):
    ids: list[int]
    turn: np.ndarray
    state: np.ndarray
    spread: np.ndarray
    misfit: float  # of the worst tag


class PoseFilter:
    def __init__(self, surface: Surface, lens: Lens) -> None:
        self.surface, self.lens = surface, lens
        self._layout = {id_: np.divide(it, surface.size) - 0.5 for id_, it in surface.tags.items()}
        self._turn = np.eye(3)
        aspect, skew = _shape_that_squares(self._layout)
        self._drawn, self._leeway = (aspect, skew, 0), (MAX_STRETCH * aspect, MAX_STRETCH, MAX_BEND)
        self._state = np.array([0, 0, -1, *self._drawn])
        bends = 1e-6 if any(lens.dist_coefs) else 1
        self._spread = np.diag(np.square([1, 1, 1, SHAPE, SHAPE, BEND * bends]))
        self._walk = np.array([SHAPE_A_SECOND, SHAPE_A_SECOND, BEND_A_SECOND * bends])
        self._last: tuple[int, np.ndarray] | None = None  # its time, and its matrix
        self._seen_ns: int | None = None
        self.used: list[int] = []  # the tags that placed it in the newest frame

    def update(self, tags_px: Tags, time_ns: int) -> Placement | None:
        """None unless it is seen in this frame and the one before, which give its movement."""
        last, self._last = self._last, None
        seen = {id_: on_plane(self.lens, it) for id_, it in tags_px.items() if id_ in self._layout}
        self.used = []
        with suppress(np.linalg.LinAlgError, cv2.error):  # corners that no view of a plane gives
            self.used = self._locate(seen, time_ns)
        if not self.used:
            return None
        to_rays = self._to_rays()
        self._last, self._seen_ns = (time_ns, matrix := np.linalg.inv(to_rays)), time_ns
        if last is None or not 0 < time_ns - last[0] <= MAX_STEP_NS:
            return None
        size = self.surface.size
        rate = (matrix - last[1]) * 1e9 / (time_ns - last[0])
        rays = unit((_MIDDLES * size) @ to_rays[:, :2].T + to_rays[:, 2])
        across, down = (angles_deg(rays[::2], rays[1::2]) / size).tolist()
        rows, rates = (tuple(it.ravel().tolist()) for it in (matrix, rate))
        bend = float(self._state[5])
        return Placement(self.surface.name, size, time_ns, rows, rates, bend, (across, down))

    def seen_within(self, span_ns: int, time_ns: int) -> bool:
        return self._seen_ns is not None and abs(time_ns - self._seen_ns) <= span_ns

    def expected(self) -> dict[int, np.ndarray]:
        """Where its tags, hidden or not, were in the frame in which it was last placed."""
        points = np.reshape(list(self.surface.tags.values()), (-1, 2))
        pixels = seen_at(self._to_rays(), self._state[5], points, self.lens)
        return dict(zip(self.surface.tags, pixels.reshape(-1, 4, 2), strict=True))

    def _to_rays(self) -> np.ndarray:
        (width, height), (aspect, skew) = self.surface.size, self._state[3:5]
        axes = np.array([[1, skew], [0, aspect], [0, 0]])
        origin = axes @ (-0.5, -0.5) - self._state[:3]
        return self._turn @ np.column_stack([axes / (width, height), origin])

    def _locate(self, seen: dict[int, np.ndarray], time_ns: int) -> list[int]:
        followed = self.seen_within(MAX_STEP_NS, time_ns)
        step_s = 0 if self._seen_ns is None else min(abs(time_ns - self._seen_ns) / 1e9, 1)
        travel = np.linalg.norm(self._state[:3]) * SPEED * step_s if followed else 100
        walk = np.square([*[travel] * 3, *self._walk * step_s])
        prior, choices = np.linalg.inv(self._spread + np.diag(walk)), [sorted(seen)]
        while len(choices[0]) >= MIN_TAGS:
            fits = (self._fit({id_: seen[id_] for id_ in ids}, prior, followed) for ids in choices)
            best = min(fits, key=lambda fit: fit.misfit)
            if best.misfit < MAX_MISFIT:
                self._turn, self._state, self._spread = best.turn, best.state, best.spread
                return best.ids
            choices = [[id_ for id_ in best.ids if id_ != out] for out in best.ids]
        return []

    def _fit(self, tags: Tags, prior: np.ndarray, followed: bool) -> _Fit:
        """Gauss-Newton over the turn and the state."""
        points, quads = (
            np.concatenate([self._layout[it] for it in tags]),
            np.array([*tags.values()]),
        )
        seen = quads.reshape(-1, 2)
        turn, state = self._turn, self._state.copy()
        squares = np.square(seen).sum(axis=1, keepdims=True)
        if not followed:
            straight = seen / (1 + state[5] * squares)
            turn, state[:3] = _first_pose(_in_space(points, state), straight)
        weight = (self.lens.camera_matrix[0][0] / CORNER_PX) ** 2
        for _ in range(8):
            rays = (_in_space(points, state) - state[:3]) @ turn.T
            depth, bent = np.maximum(rays[:, 2:], 1e-3), 1 + state[5] * squares
            plane = rays[:, :2] / depth
            misses = seen - plane * bent
            by_ray = (np.eye(3)[:2] - plane[..., None] * (0, 0, 1)) * (bent / depth)[..., None]
            by_space = by_ray @ turn
            by_turn = by_ray @ (rays @ _CROSS).reshape(-1, 3, 3)
            by_shape = by_space[..., 1::-1] * points[:, 1, None, None]
            slopes = np.dstack([by_turn, -by_space, by_shape, plane * squares]).reshape(-1, 9)
            information, pull = weight * slopes.T @ slopes, weight * slopes.T @ misses.ravel()
            information[3:, 3:] += prior
            pull[3:] += prior @ (self._state - state)
            spread = np.linalg.inv(information + 1e-6 * np.eye(9))
            step = spread @ pull
            turn, state = cv2.Rodrigues(step[:3])[0] @ turn, state + step[3:]
            if abs(step).max() < 2e-3:
                break
        misses = np.linalg.norm(
            misses.reshape(-1, 4, 2) - (slopes @ step).reshape(-1, 4, 2), axis=2
        )
        sides = np.linalg.norm(quads - quads[:, [1, 2, 3, 0]], axis=2)
        plausible = sides.min() > 0 and (abs(state[3:] - self._drawn) < self._leeway).all()
        misfit = (misses.sum(axis=1) / sides.sum(axis=1)).max() if plausible else np.inf
        return _Fit(list(tags), turn, state, spread[3:, 3:], misfit)


# A ray times this is the matrix that takes a small turn to the ray's change.
_CROSS = np.array([np.cross(np.eye(3), axis).T.ravel() for axis in np.eye(3)])


def _in_space(points: np.ndarray, state: np.ndarray) -> np.ndarray:
    return points @ np.array([[1, 0, 0], [state[4], state[3], 0]])


def _first_pose(points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, turn, shift = cv2.solvePnP(points, seen, np.eye(3), None, flags=cv2.SOLVEPNP_IPPE)
    if not (found and np.isfinite([turn, shift]).all()):
        return np.eye(3), np.array([0, 0, -1.0])
    turn = cv2.Rodrigues(turn)[0]
    return turn, -turn.T @ shift.ravel()


def _shape_that_squares(layout: Tags) -> tuple[float, float]:
    """The aspect and skew at which the tags are squares, so that no size need be true."""
    a, b, c, d = np.swapaxes(list(layout.values()), 0, 1)
    (ux, uy), (vx, vy) = (b - a + c - d).T, (d - a + c - b).T
    equal = np.column_stack([2 * (ux * uy - vx * vy), uy * uy - vy * vy, vx * vx - ux * ux])
    upright = 2 * np.column_stack([ux * vy + uy * vx, uy * vy, -ux * vx])
    rows = np.concatenate([equal, upright])
    skew, square = np.linalg.lstsq(rows[:, :2], rows[:, 2], rcond=None)[0]
    return float(np.sqrt(max(square - skew * skew, 1e-6))), float(skew)
