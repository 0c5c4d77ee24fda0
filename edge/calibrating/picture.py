"""A picture of where gaze fell for each target."""

import textwrap

import cv2
import numpy as np

from calibration.model import Quality

WIDTH, HEIGHT, MARGIN = 900, 600, 70
LINE_PX = 24
INK, GAZE, UNSEEN = (50, 50, 50), (180, 100, 0), (30, 30, 210)


def error_picture(quality: Quality) -> np.ndarray:
    """BGR. A cross for each target, joined to a dot at the mean gaze, both on one scale."""
    # OpenCV 4 has no glyphs beyond ASCII.
    summary = quality.summary().replace("°", " deg").replace("×", "x")
    legend = "Cross: target. Dot: mean gaze. Number: mean error."
    caption = [*textwrap.wrap(summary, 95), legend]
    image = np.full((HEIGHT + LINE_PX * len(caption), WIDTH, 3), 255, np.uint8)

    def write(text: str, x: int, y: int, colour: tuple[int, int, int] = INK) -> None:
        cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)

    points = np.array([p for t in quality.targets for p in (t.target_px, t.gaze_px) if p])
    middle, canvas = (points.min(axis=0) + points.max(axis=0)) / 2, np.array([WIDTH, HEIGHT])
    scale = ((canvas - 2 * MARGIN) / np.maximum(np.ptp(points, axis=0), 100)).min()

    def place(point: tuple[float, float]) -> list[int]:
        return np.round((point - middle) * scale + canvas / 2).astype(int).tolist()

    for target in quality.targets:
        x, y = place(target.target_px)
        cv2.drawMarker(image, (x, y), INK, cv2.MARKER_CROSS, 16)
        if target.gaze_px is None:
            write("no pupil", x - 30, y - 14, UNSEEN)
            continue
        cv2.line(image, (x, y), gaze := place(target.gaze_px), GAZE, 2, cv2.LINE_AA)
        cv2.circle(image, gaze, 4, GAZE, -1, cv2.LINE_AA)
        in_px = target.error_deg is None
        label = f"{target.error_px:.0f} px" if in_px else f"{target.error_deg:.2f}"
        write(label, x - 16, y + 26 if gaze[1] < y else y - 16)
    for row, line in enumerate(caption):
        write(line, 20, HEIGHT + LINE_PX * row + 8)
    return image
