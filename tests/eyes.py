"""Well-lit rendered eyes whose pupils are known."""

import cv2
import numpy as np

from edge.labels.eyes import Label, write_labels
from edge.simulator.appearance import Appearance
from edge.simulator.lids import Framing
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import EyePose, EyeRenderer
from firmware_bridge.sample import EyeState


def eye(x=100.0, y=92.0, openness=1.0, size=(192, 192), major=30.0, seed=0, angle_deg=70.0):
    """Pixels and pupil. Positions and lengths are those of a 192 px frame, and scale with it."""
    zoom = min(size) / 192
    centre = size[0] / 2, size[1] / 2
    x, y = centre[0] + (x - 96) * zoom, centre[1] + (y - 96) * zoom
    pupil = Ellipse(x, y, major * zoom, 0.8 * major * zoom, angle_deg)
    radius = max(36, 0.7 * major) * zoom
    iris = Ellipse(x, y, 2 * radius, 1.7 * radius, angle_deg)
    drawing = EyeRenderer(Appearance(seed=seed)).draw(
        Framing(*size, centre, radius), EyePose(pupil, iris, openness), np.random.default_rng(seed)
    )
    return drawing.pixels, pupil


def labelled_folder(folder, count=8):
    """Two subjects; every fourth eye is closed."""
    folder.mkdir(parents=True, exist_ok=True)
    labels = []
    for index in range(count):
        closed = index % 4 == 3
        pixels, pupil = eye(80 + 4 * index, openness=0.0 if closed else 1.0, seed=index)
        cv2.imwrite(str(folder / f"{index}.png"), pixels)
        state, ellipse = (EyeState.CLOSED, ()) if closed else (EyeState.OPEN, pupil)
        labels.append(Label(f"{index}.png", "ab"[index % 2], "", None, state, *ellipse))
    write_labels(folder, labels)
    return labels
