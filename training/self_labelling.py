"""Labels video for training: python -m training.self_labelling VIDEO... --out DIR

A frame is kept only if the tracker finds the same pupil in several altered copies of it. Their
median is more precise than any one of them, and their agreement weeds out look-alikes.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from edge import EyeTracker
from edge.labels.eyes import LABELS, Label, write_labels
from edge.sources.footage import open_footage
from firmware_bridge.sample import EyeSample, EyeState

LEAST_AGREEING = 6  # of the eight copies
AGREEMENT = 0.07  # of the pupil's width
TWO_EYES_ASPECT = 2.0  # frames of exactly this shape are two squares side by side


def agreed_label(tracker: EyeTracker, pixels: np.ndarray, file: str, subject: str) -> Label | None:
    found = list(_seen_in_copies(tracker, pixels))
    if all(eye.state is EyeState.CLOSED and eye.openness is not None for eye, _ in found):
        shut = max(eye.openness or 0 for eye, _ in found) < 0.25
        return Label(file, subject, state=EyeState.CLOSED, labelled_by="model") if shut else None
    found = [(eye, place) for eye, place in found if eye.x is not None]
    if len(found) < LEAST_AGREEING:
        return None
    places = np.array([place for _, place in found])
    x, y, major, minor, cos, sin, aperture_px, iris_px = np.median(places, 0).tolist()
    near = np.linalg.norm(places[:, :3] - (x, y, major), axis=1) < 2 * AGREEMENT * major
    near &= np.linalg.norm(places[:, :2] - (x, y), axis=1) < AGREEMENT * major
    if near.sum() < LEAST_AGREEING:
        return None
    states = {eye.state for eye, _ in found}
    state = states.pop() if len(states) == 1 else None
    ellipse = x, y, major, minor, float(np.degrees(np.arctan2(sin, cos)) / 2 % 180)
    steady = (places[:, 6:].std(0) < 0.07 * places[:, 6:].mean(0)).tolist()
    lengths = (it if ok else None for it, ok in zip((aperture_px, iris_px), steady, strict=True))
    return Label(file, subject, "", None, state, *ellipse, "model", *lengths)  # type: ignore[arg-type]


def _seen_in_copies(tracker: EyeTracker, pixels: np.ndarray) -> Iterator[tuple[EyeSample, list]]:
    """Mirrored in each way, at two gammas. Places are brought back to the frame's own."""
    height, width = pixels.shape
    for gamma in (0.8, 1.25):
        toned = (255 * (pixels / 255) ** gamma).astype(np.uint8)
        for right, down in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            eye = tracker.track(toned[::down, ::right].copy())
            values = eye.x, eye.y, eye.major, eye.minor, eye.angle_deg, eye.aperture_px, eye.iris_px
            x, y, major, minor, angle_deg, *lengths = np.array(values, float)
            x, y = x if right > 0 else width - 1 - x, y if down > 0 else height - 1 - y
            turn = np.radians(2 * angle_deg * right * down)
            yield eye, [x, y, major, minor, np.cos(turn), np.sin(turn), *lengths]


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=Path, metavar="DIR")
@click.option("--models", type=Path, metavar="DIR", help="[default: the shipped models]")
@click.option("--frames", default=300, show_default=True, help="About so many from each video.")
def main(videos: tuple[Path, ...], out: Path, models: Path | None, frames: int) -> None:
    if (out / LABELS).exists():
        raise click.ClickException(f"{out} already holds labels; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    labels = []
    with closing(EyeTracker(models=models, stills=True)) as tracker:
        for number, video in enumerate(videos):
            for index, pixels in enumerate(_eyes_in(video, frames)):
                if label := agreed_label(tracker, pixels, f"{number}-{index}.png", video.stem):
                    cv2.imwrite(str(out / label.file), pixels)
                    labels.append(label)
    write_labels(out, labels)
    click.echo(f"Labelled {len(labels)} frames in {out}")


def _eyes_in(video: Path, frames: int) -> Iterator[np.ndarray]:
    with open_footage(video) as shots:
        count = sum(1 for _ in shots)
    with open_footage(video) as shots:
        for shot in islice(shots, 0, None, max(1, count // frames)):
            if shot.pixels is not None:
                height, width = shot.pixels.shape
                yield from np.hsplit(shot.pixels, 2 if width == TWO_EYES_ASPECT * height else 1)


if __name__ == "__main__":
    main()
