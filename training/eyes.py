"""Rendered and real eye images in one form: a square canvas, and a row of label values."""

import math
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from edge.files.images import read_grey
from edge.labels.eyes import Label, gap_px, labels_file, read_labels
from edge.simulator.lids import LID_POINTS
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import CLOSED_SHARE, OPEN_SHARE
from edge.simulator.rigs import through_a_rig
from edge.simulator.stills import random_clutter, random_eye
from firmware_bridge.sample import EyeState
from training.drawing import Examples, stack

CANVAS_PX = 192
CLUTTER_SHARE = 0.06
OUTLINE_POINTS = 2 * LID_POINTS - 2
# A folder is filled up to this many images with copies that are seen through other rigs.
LEAST_IMAGES, MOST_COPIES = 8000, 40

# A label's values. Positions are canvas pixels from the canvas's centre.
CENTRE = slice(0, 2)
SHAPE = slice(2, 6)  # a 2×2 matrix whose eigenvalues are the squared axis lengths
CLOSED = 6  # no pupil shows, for whatever reason
COVERED = 7  # the medium state
SLACK = 8  # how far off the labelled centre may be
ASPECT = 9  # width over height, before the image was stretched to the canvas
SHUT = 10  # the lids hide the pupil
PRESENT = 11  # there is an eye, open or not
APERTURE, IRIS_WIDTH = 12, 13  # in square pixels of the same area as the canvas's
IRIS_CENTRE, IRIS_SHAPE = slice(14, 16), slice(16, 20)
OUTLINE = slice(20, 20 + 2 * OUTLINE_POINTS)  # of the opening between the lids
VALUES = OUTLINE.stop

Example = tuple[np.ndarray, np.ndarray]
_MIDDLE_PX = (CANVAS_PX - 1) / 2


def draw_eye(rng: np.random.Generator) -> Example:
    row = np.full(VALUES, np.nan)
    row[[CLOSED, SLACK, ASPECT, PRESENT]] = 1, 0, 1, 0
    if rng.random() < CLUTTER_SHARE:
        return random_clutter(rng, CANVAS_PX, CANVAS_PX)[None], row
    (pixels, visible_share), pupil, iris, outline = random_eye(rng, CANVAS_PX, CANVAS_PX)
    row[CENTRE], row[IRIS_CENTRE] = np.array([pupil[:2], iris[:2]]) - _MIDDLE_PX
    row[SHAPE], row[IRIS_SHAPE] = _shape(*pupil[2:]).ravel(), _shape(*iris[2:]).ravel()
    shares = visible_share, max(visible_share, _share_between_lids(pupil, outline))
    row[[CLOSED, SHUT]] = np.interp(shares, (0.7 * CLOSED_SHARE, 2.5 * CLOSED_SHARE), (1, 0))
    row[COVERED] = np.interp(visible_share, (OPEN_SHARE - 0.03, OPEN_SHARE + 0.03), (1, 0))
    row[[PRESENT, APERTURE, IRIS_WIDTH]] = 1, gap_px(outline, pixels.shape), iris.major
    row[OUTLINE] = outline.ravel() - _MIDDLE_PX
    return pixels[None], row


def draw_eye_in_a_rig(rng: np.random.Generator) -> Example:
    return _in_a_rig(*draw_eye(rng), rng)


def read_eyes(dataset: Path, leave_out: frozenset[str]) -> Examples:
    folder = labels_file(dataset).parent
    labels = [label for label in read_labels(dataset) if label.subject not in leave_out]
    if not labels:
        raise ValueError(f"every subject of {dataset} is left out")
    progress = tqdm(labels, f"Reading {folder.name}", unit="image", disable=None, leave=False)
    return stack([_on_canvas(read_grey(folder / label.file), label) for label in progress])


def read_eyes_in_rigs(dataset: Path, leave_out: frozenset[str], seed: int) -> Examples:
    examples, rng = (
        list(zip(*read_eyes(dataset, leave_out), strict=True)),
        np.random.default_rng(seed),
    )
    copies = min(math.ceil(LEAST_IMAGES / len(examples)), MOST_COPIES)
    return stack([_in_a_rig(*example, rng) for example in examples * copies])


def _share_between_lids(pupil: Ellipse, outline: np.ndarray) -> float:
    zoom, masks = 30 / pupil.major, np.zeros((2, 32, 32), np.uint8)
    cv2.ellipse(masks[0], ((16, 16), (30, zoom * pupil.minor), pupil.angle_deg), 1, -1)
    cv2.fillPoly(masks[1], [np.round((outline - pupil[:2]) * zoom + 16).astype(np.int32)], 1)
    return float(cv2.erode(masks[1], np.ones((2, 2)))[masks[0] > 0].mean())


def _in_a_rig(pixels: np.ndarray, row: np.ndarray, rng: np.random.Generator) -> Example:
    xx, xy, _, yy = np.nan_to_num(row[SHAPE]).tolist()
    mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    axes = (math.sqrt(mean + spread), math.sqrt(mean - spread)) if mean else (20.0, 20.0)
    x, y = (np.nan_to_num(row[CENTRE]) + _MIDDLE_PX).tolist()
    pupil = Ellipse(x, y, *axes, math.degrees(math.atan2(2 * xy, xx - yy)) / 2)
    return through_a_rig(
        pixels[0], pupil, rng, exact=bool(mean and row[CLOSED] == 0 and row[SLACK] < 2)
    )[None], row


def _on_canvas(pixels: np.ndarray, label: Label) -> Example:
    size = np.array(pixels.shape[::-1])
    zoom = CANVAS_PX / size
    row = np.full(VALUES, np.nan)
    row[[ASPECT, PRESENT]] = size[0] / size[1], 1
    row[SLACK] = zoom.mean() * (0.5 if label.major else 0.8)
    if label.x is not None:
        row[CENTRE] = (np.array([label.x, label.y]) - (size - 1) / 2) * zoom
        row[[CLOSED, SHUT]] = 0
    if label.major and label.minor and label.angle_deg is not None:
        row[SHAPE] = (_shape(label.major, label.minor, label.angle_deg) * np.outer(zoom, zoom)).flat
    if label.state:
        row[[CLOSED, SHUT]] = label.state is EyeState.CLOSED
    if label.state is EyeState.MEDIUM:
        row[[COVERED, SLACK]] = 1, 4 * row[SLACK]  # people mark the part that they can see
    elif label.state is EyeState.OPEN and label.major:  # without an outline, "open" is loose
        row[COVERED] = 0
    lengths = np.array([label.gap_px(pixels.shape), label.iris_px], float)
    row[[APERTURE, IRIS_WIDTH]] = lengths * math.sqrt(zoom.prod())
    if label.lids:
        outline = np.array(label.lids)
        row[OUTLINE] = ((_with_outline_points(outline) - (size - 1) / 2) * zoom).ravel()
    method = cv2.INTER_AREA if zoom.max() < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, (CANVAS_PX, CANVAS_PX), interpolation=method)[None], row


def _with_outline_points(polygon: np.ndarray) -> np.ndarray:
    places = np.arange(OUTLINE_POINTS) * len(polygon) / OUTLINE_POINTS
    steps = np.arange(len(polygon))
    return np.stack([np.interp(places, steps, axis, period=len(polygon)) for axis in polygon.T], 1)


def _shape(major: float, minor: float, angle_deg: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    axes = np.array([[cos * major, -sin * minor], [sin * major, cos * minor]])
    return axes @ axes.T
