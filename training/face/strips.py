"""Faces in one form: an upright grey strip with both eyes, and a row of label values."""

from dataclasses import dataclass, field

import numpy as np

from edge.simulator.paint import blend, ramp

WIDTH, HEIGHT = 240, 144
APART_PX = 96  # between the eyes
IRIS_PX = 0.093 * APART_PX  # its radius
MIDDLE_PX = np.array([WIDTH - 1, HEIGHT - 1]) / 2
EYES_PX = MIDDLE_PX + np.array([[-APART_PX / 2, 0], [APART_PX / 2, 0]])
ROWS = np.arange(HEIGHT, dtype=np.float32)[:, None]
COLUMNS = np.arange(WIDTH, dtype=np.float32)

# A label's values. Points are pixels from the strip's middle; pairs run from left to right.
POINTS = slice(0, 12)
ABSENT = slice(12, 14)
CLOSED = slice(14, 16)
COVERED = slice(16, 18)  # the medium state
SLACK = 18  # how far off the labelled pupils may be


@dataclass
class Strip:
    """A strip being painted. NaN is unknown."""

    light: np.ndarray  # float32, 0 to 1
    points_px: np.ndarray = field(default_factory=lambda: np.full((6, 2), np.nan))
    absent: np.ndarray = field(default_factory=lambda: np.zeros(2))
    closed: np.ndarray = field(default_factory=lambda: np.zeros(2))
    covered: np.ndarray = field(default_factory=lambda: np.full(2, np.nan))
    slack_px: float = 0.0

    def label(self) -> np.ndarray:
        points = (self.points_px - MIDDLE_PX).ravel()
        return np.concatenate([points, self.absent, self.closed, self.covered, [self.slack_px]])

    def paste(self, eye: int, patch: np.ndarray) -> np.ndarray:
        """Fades a picture of an eye into the skin. Returns the position of its first pixel."""
        height, width = patch.shape
        left, top = (EYES_PX[eye] - (width / 2, height / 2) + 0.5).astype(int)
        skin = self.light[top : top + height, left : left + width]
        across, down = (
            ramp(side / 2 - 5 - np.abs(COLUMNS[:side] - (side - 1) / 2), 9)
            for side in (width, height)
        )
        opacity = across * down[:, None]
        rim = opacity < 1
        blend(skin, patch * (skin[rim].mean() / (patch[rim].mean() + 1e-3)), opacity)
        return np.array([left, top])
