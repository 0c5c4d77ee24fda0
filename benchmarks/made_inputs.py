"""Input files of any length, drawn on the virtual headset or made from photographs of faces."""

import math
import shutil
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.faces import swaying
from calibration.lens import Lens
from edge.calibrating.files import save_lens
from edge.calibrating.markers import checkerboard_image
from edge.labels.eyes import LABELS, Label, write_labels
from edge.labels.faces import FaceLabel
from edge.simulator.behaviour import NINE_POINTS, POINT_S
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import CAMERA_MATRIX, SCENE_INTRINSICS, SCENE_SIZE
from edge.tracking.face.sample import COLUMNS
from firmware_bridge.sample import EYES, EyeState

HEADSET = VirtualHeadset("sim:task=points,blink_s=1000")
HZ, FRAMES_PER_LOOK = 60, 12
LOOKS_S = [  # a round of nine targets, which long inputs repeat
    POINT_S * (point + 0.5) + frame / HZ
    for point in range(len(NINE_POINTS))
    for frame in range(FRAMES_PER_LOOK)
]


@cache
def round_of_frames() -> list[np.ndarray]:
    return [HEADSET.pixels("right", time_s) for time_s in LOOKS_S]


def write_eye_video(path: Path, frames: int) -> None:
    _write_video(path, round_of_frames(), frames)


def write_targets(path: Path, frames: int) -> None:
    """For an eye video of that length."""
    rows = [
        (first, first + FRAMES_PER_LOOK - 1, *HEADSET.truth(LOOKS_S[first % len(LOOKS_S)]).gaze_px)
        for first in range(0, frames - FRAMES_PER_LOOK + 1, FRAMES_PER_LOOK)
    ]
    _write_table(path, "first_frame,last_frame,target_x,target_y", rows)


def write_pairs(path: Path, instants: int) -> None:
    """Both eyes, in one round of the targets."""
    looks = [
        [(*HEADSET.pupil(eye, time_s)[:2], *HEADSET.truth(time_s).gaze_px) for eye in EYES]
        for time_s in LOOKS_S
    ]
    rows = [
        (instant / HZ, eye, *cells)
        for instant in range(instants)
        for eye, cells in enumerate(looks[instant * len(looks) // instants])
    ]
    _write_table(path, "time_s,eye,pupil_x,pupil_y,target_x,target_y", rows)


def write_lens(path: Path) -> None:
    save_lens(path, Lens.model_validate(SCENE_INTRINSICS))


def write_labelled_folder(folder: Path, images: int) -> None:
    """As `gazed collect` leaves it. Each round is a little brighter, so no two images are equal."""
    folder.mkdir()
    pupils, labels = [HEADSET.pupil("right", time_s) for time_s in LOOKS_S], []
    for index in range(images):
        turn, frame = divmod(index, len(LOOKS_S))
        name, pixels = f"{index}.png", round_of_frames()[frame]
        cv2.imwrite(str(folder / name), cv2.convertScaleAbs(pixels, beta=turn))
        labels.append(Label(name, "ada", str(turn), frame, EyeState.OPEN, *pupils[frame], "model"))
    write_labels(folder, labels)


def write_board_video(path: Path, frames: int) -> None:
    """The checkerboard, 12 squares wide and 24 away, tilted in nine parts of the scene."""
    board, views = cv2.resize(checkerboard_image(), (360, 270)), []
    squares_from_px = np.array([[1 / 30, 0, -6], [0, 1 / 30, -4.5], [0, 0, 1]])
    for index, (x, y) in enumerate(np.multiply(NINE_POINTS, (0.42, 0.27))):
        axes = cv2.Rodrigues(np.array([0.2 - y, x + 0.3 * (-1) ** index, 0.1]))[0]
        plane = np.column_stack([axes[:, :2], 24 * np.array([x, y, 1]) / math.hypot(1, x)])
        warp = CAMERA_MATRIX @ plane @ squares_from_px
        views.append(cv2.warpPerspective(board, warp, SCENE_SIZE, borderValue=(255,)))
    _write_video(path, views, frames)


def write_face_video(path: Path, label: FaceLabel, frames: int) -> None:
    pictures = [cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) for pixels, _ in swaying(label)]
    _write_video(path, pictures, frames)


def write_face_folder(folder: Path, labels: list[FaceLabel], images: int) -> None:
    """The same photographs again and again, under new names."""
    (folder / "images").mkdir(parents=True)
    rows = [["file", "subject", *COLUMNS]]
    for index, label in enumerate(islice(cycle(labels), images)):
        shutil.copyfile(label.path, folder / (name := f"images/{index}{label.path.suffix}"))
        rows.append([name, label.subject, *map(str, label.points_px.ravel().tolist())])
    (folder / LABELS).write_text("".join(",".join(row) + "\n" for row in rows))


def _write_video(path: Path, pictures: list[np.ndarray], frames: int) -> None:
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    video = cv2.VideoWriter(str(path), codec, HZ, pictures[0].shape[::-1], False)
    for pixels in islice(cycle(pictures), frames):
        video.write(pixels)
    video.release()


def _write_table(path: Path, header: str, rows: list) -> None:
    np.savetxt(path, rows, "%.8g", ",", header=header, comments="")
