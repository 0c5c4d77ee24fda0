"""Labelled faces, with the irises and lids that their labels leave out."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.files.images import read_image
from edge.labels.faces import FaceLabel
from edge.tracking.face.sample import BY_EYE, eye_centres
from edge.tracking.face.tracker import MIN_APART_PX
from edge.tracking.face.views import Cut
from training.face.strips import APART_PX, COLUMNS, HEIGHT, IRIS_PX, MIDDLE_PX, WIDTH

WHOLE_PX = 256
MOST_MISPLACED_PX = 2  # of a labelled pupil
OUTLINE_WEIGHT = 0.75  # against the label, since a shadow on the white can mislead it
UNCOVERED_DEG = np.r_[-10:65:5, 120:195:5]  # where lids seldom hide the iris's outline


class Lids(NamedTuple):
    """For each column of the strip: -1 to 1 between the corners, and the rows of both lids."""

    across: np.ndarray
    upper: np.ndarray
    lower: np.ndarray


class Portrait(NamedTuple):
    colours: np.ndarray  # the strip, in BGR
    points_px: np.ndarray
    lids: list[Lids]
    whole: np.ndarray  # the photograph, small and grey

    def lids_at(self, x: np.ndarray) -> list[np.ndarray]:
        """The upper and the lower lids' rows, as one line each through both eyes."""
        left, right = self.lids
        lines = np.where(np.arange(WIDTH) < MIDDLE_PX[0], left[1:], right[1:])
        return [np.interp(x, COLUMNS, line).astype(np.float32) for line in lines]


def read_portrait(label: FaceLabel) -> Portrait:
    _check_points(label)
    pixels, eyes_px = read_image(label.path, colour=True), eye_centres(label.points_px)
    cut = Cut.along(eyes_px, APART_PX, eyes_px.mean(axis=0))
    colours = cut.sample(pixels, WIDTH, HEIGHT)
    points_px = cut.from_frame(label.points_px) + MIDDLE_PX
    red = colours[..., 2].astype(np.float32)  # in which skin is nearly as pale as the whites
    for eye, middle_px in enumerate(eye_centres(points_px)):
        if abs(points_px[eye, 0] - middle_px[0]) < IRIS_PX / 2:  # or a corner hides the outline
            points_px[eye] = _centred_in_iris(red, points_px[eye])
    grey = colours.mean(axis=2, dtype=np.float32)
    whole = cv2.resize(pixels[..., 1], (WHOLE_PX, WHOLE_PX), interpolation=cv2.INTER_AREA)
    lids = [_find_lids(grey, *points_px[rows]) for rows in BY_EYE]
    return Portrait(colours, points_px, lids, whole)


def _check_points(label: FaceLabel) -> None:
    points_px = label.points_px
    if not np.isfinite(points_px).all():
        raise ValueError(f"{label.path} has no labelled eye corners, which training needs")
    eyes_px = eye_centres(points_px)
    across_px = eyes_px[1] - eyes_px[0]
    if (apart_px := np.hypot(*across_px)) < MIN_APART_PX:
        problem = f"its eyes under {MIN_APART_PX} pixels apart; give the points in pixels"
    elif across_px[0] < 0 or (np.diff(points_px[2:] @ across_px) <= 0).any():
        problem = "its corners out of order; lo, li, ri and ro run from the image's left to right"
    elif np.linalg.norm(points_px[:2] - eyes_px, axis=1).max() > apart_px / 3:
        problem = "a pupil outside its eye; check its labels"
    else:
        return
    raise ValueError(f"{label.path} has {problem}")


def _centred_in_iris(light: np.ndarray, pupil: np.ndarray) -> np.ndarray:
    """Labels stray towards the flash's glint, and a network would learn to follow glints."""
    steps = np.linspace(-MOST_MISPLACED_PX, MOST_MISPLACED_PX, 21)
    shifts = np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 1, 2)
    rays = np.column_stack([np.cos(angles := np.radians(UNCOVERED_DEG)), np.sin(angles)])
    radii = IRIS_PX * np.linspace(0.71, 1.29, 27)
    circles = (pupil + shifts + radii[:, None, None, None] * rays).astype(np.float32)
    rings = np.array([cv2.remap(light, circle, None, cv2.INTER_LINEAR) for circle in circles])
    # The root favours an edge all the way round over a strong one on one side.
    edges = np.sqrt(np.maximum(rings[8:] - rings[:-8], 0)).mean(axis=2).max(axis=0)
    return pupil + OUTLINE_WEIGHT * shifts[edges.argmax(), 0] * edges.any()


def _find_lids(grey: np.ndarray, pupil: np.ndarray, left: np.ndarray, right: np.ndarray) -> Lids:
    """The upper lid is the arch with dark lashes above white; the lower one ends the iris."""
    corners_x = left[0], max(right[0], left[0] + 1)
    across = np.interp(COLUMNS, corners_x, (-1, 1))
    line = np.interp(COLUMNS, corners_x, (left[1], right[1]))
    arch = np.maximum(1 - across**2, 1e-6) ** 0.8
    column = int(np.clip(pupil[0], 3, WIDTH - 4))

    def through(row: float, skew: float) -> np.ndarray:
        bulge = arch * (1 + skew * across)
        return (line + (row - line[column]) * bulge / max(bulge[column], 0.3)).astype(np.float32)

    def step_up(rows: np.ndarray, columns: np.ndarray) -> float:
        x = np.tile(COLUMNS[columns], (2, 1))
        y = rows[columns] + np.array([[-1], [1]], np.float32)
        above, below = cv2.remap(grey, x, y, cv2.INTER_LINEAR).mean(axis=1)
        return float(below - above)

    under_pupil = np.abs(COLUMNS - column) < 3
    whites = (np.abs(across) < 0.75) & (np.abs(COLUMNS - column) > 1.1 * IRIS_PX)
    whites = whites if whites.any() else under_pupil
    uppers = [
        through(pupil[1] - height * IRIS_PX, skew)
        for height in np.arange(0.1, 1.1, 0.07)
        for skew in (-0.3, -0.15, 0, 0.15, 0.3)
    ]
    lowers = [through(pupil[1] + depth * IRIS_PX, 0) for depth in np.arange(0.5, 1.2, 0.05)]
    upper = max(uppers, key=lambda rows: step_up(rows, whites))
    lower = max(lowers, key=lambda rows: step_up(rows, under_pupil)) + 0.7 * arch
    return Lids(across.astype(np.float32), upper, np.maximum(lower, upper).astype(np.float32))
