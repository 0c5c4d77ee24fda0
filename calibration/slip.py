"""From the movement of the skin around each eye to the correction of its map.

If an eye camera alone has moved, its image has, and the map moves with it. If the whole headset
has, the scene camera went along, and only the eyeball's new place matters. The eyeball lies behind
the skin, so that takes the headset's turn, which shows in the pupils' shapes and between the eyes.
Lengths are in radii of the eyeball.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from calibration.ball import Ball
from calibration.ball_fit import RADIUS_MM, USUAL_PERSPECTIVE
from calibration.depth import USUAL_IPD_MM
from calibration.eyeball import EyeMap
from calibration.model import Eye
from calibration.move import STILL, Move
from calibration.shapes import Located

AHEAD, BETWEEN_EYES = np.array([0, 0, 1.0]), np.array([USUAL_IPD_MM / RADIUS_MM, 0, 0])
# Standard deviations: of a headset's turn, of how far the skin lies before the eyeball's centre,
# of the skin's turn against the headset's, and of one eye's movement against the other's.
TURN, SKIN_DEPTH, SKIN_TURN, BETWEEN = math.radians(2.5), 0.2, math.radians(1.5), 0.08
TURN_A_SHIFT = 0.25  # radians for each radius
BALL_SHARE = 0.85  # of a map's radius, which takes in the nearness of the pupil
MARGIN = 2.0  # by which the whole headset must explain better what is seen
MAX_COST, UNLIKE = 40.0, 0.015
_GAZES = np.array([(x, y, 1) for x in (-0.3, 0, 0.3) for y in (-0.2, 0, 0.2)])


class Seen(NamedTuple):
    eye_map: EyeMap
    skin_move: Move
    ball: Ball | None = None  # as it lay at the calibration
    located: Located | None = None  # and now


class Correction(NamedTuple):
    eye_map: EyeMap
    ball_move: Move
    doubt_deg: float = 0.0


def corrections(eyes: Mapping[Eye, Seen]) -> dict[Eye, Correction]:
    """Empty if nothing has moved."""
    moved = {
        eye: Correction(eye_map.moved(move.matrix), move)
        for eye, (eye_map, move, *_) in eyes.items()
        if move != STILL
    }
    if len(eyes) < 2 or not moved:  # one camera cannot tell the two cases apart
        return {
            eye: it._replace(doubt_deg=_unseen_turn_deg(eyes[eye])) for eye, it in moved.items()
        }
    views = {eye: _View(seen) for eye, seen in eyes.items()}
    errors, scores = partial(_errors, views), np.zeros(4)
    for _ in range(2):  # it is all but linear
        here = errors(scores)
        slopes = np.array([errors(scores + step) - here for step in np.eye(4) / 100]).T * 100
        scores = scores - np.linalg.lstsq(slopes, here, rcond=None)[0]
    cost = float((errors(scores) ** 2).sum())
    if cost < MAX_COST and cost + MARGIN < _cost_alone(list(views.values())):
        doubt = TURN * math.sqrt(np.linalg.inv(slopes.T @ slopes).diagonal()[:2].sum())
        return {eye: it.correction(scores, math.degrees(doubt) / 2) for eye, it in views.items()}
    return moved


def _unseen_turn_deg(seen: Seen) -> float:
    """A headset that has plainly moved has probably turned too, and the scene camera with it."""
    centre_px = complex(*seen.eye_map.centre_px)
    shift = abs(seen.skin_move(centre_px) - centre_px) / seen.eye_map.radius_px
    return math.degrees(min(TURN_A_SHIFT * shift, TURN))


class _View:
    """One eye from its camera: x and y along the image, and z towards the camera.

    `scores` are the headset's turn about the scene camera's axes, and the skin's depth, in
    standard deviations.
    """

    def __init__(self, seen: Seen) -> None:
        self.eye_map, self.move, ball, self.located = seen
        self._centre_px = ball.centre_px if ball else complex(*self.eye_map.centre_px)
        self._distance = 1 / (ball.perspective if ball else USUAL_PERSPECTIVE)
        self._focal_px = self._distance * (
            ball.radius_px if ball else BALL_SHARE * self.eye_map.radius_px
        )
        to_scene, to_ball = _rotation(self.eye_map.to_scene), _rotation(self.eye_map.to_ball)
        self.from_scene = np.vstack([to_ball.T @ to_scene[:, :2].T, to_scene[:, 2]])
        self._handedness = np.linalg.det(self.from_scene)

    def travel(self, scores: np.ndarray) -> np.ndarray:
        """How far the eyeball's centre has moved."""
        depth = 1 + SKIN_DEPTH * scores[3]
        x, y, z = depth * self.from_scene @ AHEAD
        before, after = self._distance - z, (self._distance - z) / self.move.scale
        skin_px = self.move(self._centre_px + self._focal_px * complex(x, y) / before)
        across = (skin_px - self._centre_px) * after / self._focal_px - complex(x, y)
        swing = depth * TURN * self.from_scene @ (scores[1], -scores[0], 0)
        return np.array([across.real, across.imag, before - after]) + swing

    def errors(self, scores: np.ndarray) -> list[float]:
        turn = -TURN * self._handedness * self.from_scene[2] @ scores[:3]
        ball = self.located.surprise(self._ball_px(self.travel(scores))) if self.located else ()
        return [(math.radians(self.move.turn_deg) - turn) / SKIN_TURN, *ball]

    def cost_alone(self) -> float:
        """If the image has simply moved."""
        ball = self.located.surprise(self.move(self._centre_px)) if self.located else ()
        return float(np.square([math.radians(self.move.turn_deg) / TURN, *ball]).sum())

    def correction(self, scores: np.ndarray, doubt_deg: float) -> Correction:
        """Finds where the pupil now lies for each of some directions of gaze."""
        travel, old_px = self.travel(scores), self.eye_map.pupils_px(_GAZES)
        centre_px = self._centre_px.real, self._centre_px.imag
        sines = np.hypot(*(old_px - centre_px).T) * (self._distance - 1) / self._focal_px
        depths = self._distance - np.sqrt(np.maximum(1 - sines[:, None] ** 2, 0))
        across_px = (old_px - centre_px) * depths + self._focal_px * travel[:2]
        new_px = centre_px + across_px / (depths - travel[2])
        matrix = np.linalg.lstsq(np.c_[old_px, np.ones(len(old_px))], new_px, rcond=None)[0].T
        scale = self._distance / (self._distance - travel[2])
        ball_move = Move.about(self._centre_px, scale, self._ball_px(travel) - self._centre_px)
        return Correction(self.eye_map.moved(matrix), ball_move, doubt_deg)

    def _ball_px(self, travel: np.ndarray) -> complex:
        return self._centre_px + self._focal_px * complex(*travel[:2]) / (
            self._distance - travel[2]
        )


def _errors(views: Mapping[Eye, _View], scores: np.ndarray) -> np.ndarray:
    errors = [*scores, *(error for view in views.values() for error in view.errors(scores))]
    right, left = (it.from_scene.T @ it.travel(scores) for it in (views["right"], views["left"]))
    return np.r_[errors, (right - left + np.cross(TURN * scores[:3], BETWEEN_EYES)) / BETWEEN]


def _cost_alone(views: list[_View]) -> float:
    """Two cameras are hardly knocked at once, and each in its own way."""
    cost = sum(view.cost_alone() for view in views)
    if len(moves := [view.move for view in views if view.move != STILL]) == 2:
        scales, turns = np.array([(it.scale, abs(math.radians(it.turn_deg))) for it in moves]).T
        cost += (np.ptp(scales) ** 2 + np.ptp(turns) ** 2) / UNLIKE**2
    return cost


def _rotation(matrix: object) -> np.ndarray:
    """The nearest turn, or turn and mirroring."""
    left, _, right = np.linalg.svd(np.array(matrix))
    return left @ right
