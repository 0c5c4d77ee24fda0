"""Rendered and real eye images in one form: a square canvas, and a row of label values."""

import math
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from edge.files.images import read_grey
from edge.labels.eyes import Label, labels_file, read_labels
from edge.simulator.renderer import CLOSED_SHARE, OPEN_SHARE
from edge.simulator.stills import random_clutter, random_eye
from firmware_bridge.sample import EyeState
from training.drawing import Examples, stack

CANVAS_PX = 192
CLUTTER_SHARE = 0.06

# A label's values. Positions are canvas pixels from the canvas's centre.
CENTRE = slice(0, 2)
SHAPE = slice(2, 6)  # a 2×2 matrix whose eigenvalues are the squared axis lengths
CLOSED = 6
COVERED = 7  # the medium state
SLACK = 8  # how far off the labelled centre may be
ASPECT = 9  # width over height, before the image was stretched to the canvas
VALUES = 10


def draw_eye(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    row = np.full(VALUES, np.nan)
    row[[CLOSED, SLACK, ASPECT]] = 1, 0, 1
    if rng.random() < CLUTTER_SHARE:
        return random_clutter(rng, CANVAS_PX, CANVAS_PX)[None], row
    (pixels, visible_share), pupil = random_eye(rng, CANVAS_PX, CANVAS_PX)
    row[CENTRE] = np.array(pupil[:2]) - (CANVAS_PX - 1) / 2
    row[SHAPE] = _shape(*pupil[2:]).ravel()
    row[CLOSED] = np.interp(visible_share, (0.7 * CLOSED_SHARE, 2.5 * CLOSED_SHARE), (1, 0))
    row[COVERED] = np.interp(visible_share, (OPEN_SHARE - 0.03, OPEN_SHARE + 0.03), (1, 0))
    return pixels[None], row


def read_eyes(dataset: Path, leave_out: frozenset[str]) -> Examples:
    folder = labels_file(dataset).parent
    labels = [label for label in read_labels(dataset) if label.subject not in leave_out]
    if not labels:
        raise ValueError(f"every subject of {dataset} is left out")
    progress = tqdm(labels, f"Reading {folder.name}", unit="image", disable=None, leave=False)
    return stack([_on_canvas(read_grey(folder / label.file), label) for label in progress])


def _on_canvas(pixels: np.ndarray, label: Label) -> tuple[np.ndarray, np.ndarray]:
    size = np.array(pixels.shape[::-1])
    zoom = CANVAS_PX / size
    row = np.full(VALUES, np.nan)
    row[ASPECT] = size[0] / size[1]
    row[SLACK] = zoom.mean() * (0.5 if label.major else 0.8)
    if label.x is not None:
        row[CENTRE] = (np.array([label.x, label.y]) - (size - 1) / 2) * zoom
        row[CLOSED] = 0
    if label.major and label.minor and label.angle_deg is not None:
        row[SHAPE] = (_shape(label.major, label.minor, label.angle_deg) * np.outer(zoom, zoom)).flat
    if label.state:
        row[CLOSED] = label.state is EyeState.CLOSED
    if label.state is EyeState.MEDIUM:
        row[[COVERED, SLACK]] = 1, 4 * row[SLACK]  # people mark the part that they can see
    elif label.state is EyeState.OPEN and label.major:  # without an outline, "open" is loose
        row[COVERED] = 0
    method = cv2.INTER_AREA if zoom.max() < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, (CANVAS_PX, CANVAS_PX), interpolation=method)[None], row


def _shape(major: float, minor: float, angle_deg: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    axes = np.array([[cos * major, -sin * minor], [sin * major, cos * minor]])
    return axes @ axes.T
