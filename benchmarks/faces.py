"""The webcam tracker beside MediaPipe: accuracy on stills, and time for a frame of video."""

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.table import format_table
from edge.files.images import read_image
from edge.labels.face_scores import THRESHOLDS, accuracy_percent, e_max
from edge.labels.faces import FaceLabel, read_face_labels
from edge.tracking.trackers import open_face_tracker

CLIPS, FRAMES = 10, 60
VIDEO_SIZE = (640, 480)
MEDIAPIPE_IRISES = (468, 473)
FindPupils = Callable[[np.ndarray], np.ndarray | None]


def open_mediapipe(stills: bool) -> FindPupils:
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(stills, refine_landmarks=True)

    def find(pixels: np.ndarray) -> np.ndarray | None:
        faces = mesh.process(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)).multi_face_landmarks
        if not faces:
            return None
        irises = (faces[0].landmark[index] for index in MEDIAPIPE_IRISES)
        return np.array(sorted((iris.x, iris.y) for iris in irises)) * pixels.shape[1::-1] - 0.5

    return find


def swaying(label: FaceLabel) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A photograph as two seconds of video, with its pupils in each frame."""
    pixels = read_image(label.path, colour=True)
    zoom = VIDEO_SIZE[0] / pixels.shape[1]
    for phase in np.linspace(0, 2 * np.pi, FRAMES):
        move = (
            cv2.getRotationMatrix2D(label.points_px[:2].mean(axis=0), 6 * np.sin(phase), 1) * zoom
        )
        move[:, 2] += 30 * np.sin(phase), 12 * np.sin(2 * phase)
        frame = cv2.warpAffine(pixels, move, VIDEO_SIZE, borderMode=cv2.BORDER_REPLICATE)
        yield frame, label.points_px[:2] @ move[:, :2].T + move[:, 2]


@click.command(epilog="Example: python -m benchmarks.faces $GAZED_DATA/faces/bioid")
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--models", type=Path, metavar="DIR", help="[default: the shipped model]")
@click.option("--face-detector", type=Path, metavar="FILE", help="[default: download YuNet]")
def main(dataset: Path, models: Path | None, face_detector: Path | None) -> None:
    """MediaPipe 0.10.21 takes part if it is installed. A missed face is a failure."""

    def open_gazed(stills: bool) -> FindPupils:
        tracker = open_face_tracker(models, detector=face_detector, stills=stills)
        return lambda pixels: tracker.track(pixels).points_px

    cv2.setNumThreads(1)
    openers = {"gazed": open_gazed} | (
        {"MediaPipe": open_mediapipe} if find_spec("mediapipe") else {}
    )
    labels = read_face_labels(dataset)
    rows: dict[str, list] = {}
    for name, opener in openers.items():
        find = opener(True)
        errors = np.array([e_max(find(read_image(path, True)), at) for path, _, at in labels])
        rows[name] = [name, *(accuracy_percent(errors, threshold) for threshold in THRESHOLDS)]

    # The trackers take turns on each frame, so that other load weighs on both alike.
    followers = {name: opener(False) for name, opener in openers.items()}
    frames: dict[str, list[tuple[float, float, float]]] = {name: [] for name in followers}
    for label in labels[:: max(1, len(labels) // CLIPS)][:CLIPS]:
        for frame, truth_px in swaying(label):
            for name, find in followers.items():
                wall_s, cpu_s = time.perf_counter(), time.process_time()
                found_px = find(frame)
                wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
                frames[name].append((e_max(found_px, truth_px), 1e3 * wall_s, 1e3 * cpu_s))
    for name, measured in frames.items():
        errors, wall_ms, cpu_ms = np.transpose(measured)
        rows[name] += [accuracy_percent(errors, 0.05), np.median(wall_ms), cpu_ms.mean()]
    header = ["", *(f"≤ {each}" for each in THRESHOLDS), "video ≤ 0.05", "median ms", "mean CPU ms"]
    click.echo(format_table([header, *rows.values()], decimals=2))


if __name__ == "__main__":
    main()
