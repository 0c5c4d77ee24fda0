"""The pictures of `gazed evaluate`."""

import math
from pathlib import Path

import cv2
import numpy as np

from benchmarks.scoring import Outcome
from edge.files.atomic import replacing, write_atomically
from edge.files.images import read_image
from edge.tracking.eye.overlay import draw_pupil

TILE_PX, CAPTION_PX, COLUMNS, ROWS = 240, 34, 6, 4
LABEL_BGR = (80, 255, 80)


def save_curves(path: Path, curves: dict[str, list[list[float]]], error_name: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), label=name.replace("$", r"\$"))
    axes.set(xlabel=error_name, ylabel="Images within that error, %", ylim=(0, 101))
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def save_worst_frames(path: Path, outcomes: list[Outcome]) -> None:
    """The label is a green cross, and what the tracker found is orange."""
    worst = sorted(outcomes, key=_badness, reverse=True)[: COLUMNS * ROWS]
    tiles = [_tile(outcome) for outcome in worst]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % COLUMNS)
    rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
    write_atomically(path, cv2.imencode(".png", np.vstack(rows))[1].tobytes())


def _badness(outcome: Outcome) -> float:
    """A wrong answer is worse than none."""
    if outcome.false_pupil:
        return 10 + 20 * outcome.found.confidence
    return 10 if outcome.error_px == math.inf else outcome.error_px or 0


def _tile(outcome: Outcome) -> np.ndarray:
    pixels = read_image(outcome.image, colour=True)
    zoom = TILE_PX / max(pixels.shape[:2])
    width, height = (max(1, round(side * zoom)) for side in pixels.shape[1::-1])
    tile = np.zeros((TILE_PX + CAPTION_PX, TILE_PX, 3), np.uint8)
    picture = tile[CAPTION_PX:]
    picture[:height, :width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    label, found = outcome.label, outcome.found
    draw_pupil(picture, found, zoom)
    if label.x is not None and label.y is not None:
        x, y = (round((value + 0.5) * zoom - 0.5) for value in (label.x, label.y))
        cv2.drawMarker(picture, (x, y), LABEL_BGR, cv2.MARKER_CROSS, 7)
    verdict = f"{found.state}, confidence {found.confidence:.2f}"
    if outcome.false_pupil:
        verdict += ", false"
    elif outcome.error_px is not None and found.x is not None:
        verdict += f", {outcome.error_px:.1f} px"
    for row, text in ((13, outcome.image.name[-32:]), (28, verdict)):
        cv2.putText(tile, text, (3, row), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255,) * 3, 1, cv2.LINE_AA)
    return tile
