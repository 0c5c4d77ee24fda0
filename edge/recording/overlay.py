"""The scene video at a steady rate, with the gaze drawn in."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from edge.files.shots import read_ahead
from edge.recording.contents import Recording
from firmware_bridge.sample import GazeSample

TRAIL_S = 0.15
MAX_GAZE_AGE_S = 0.05
MAX_PICTURE_AGE_S = 0.25  # where the scene camera gave nothing for longer, the video is black
MAX_GAP_S = 10.0  # a longer one is cut out
_RED, _WHITE = (40, 40, 240), (255, 255, 255)


class _Trail:
    """The latest unbroken run of gaze, as time goes forward."""

    def __init__(self, recording: Recording) -> None:
        self._coming = ((recording.seconds(s.capture_ns), s) for s in recording.samples_in_scene())
        self._next = next(self._coming, None)
        self._points: deque[tuple[float, GazeSample]] = deque(maxlen=256)

    def at(self, time_s: float) -> np.ndarray:
        while self._next and self._next[0] <= time_s:
            if self._next[1].valid:
                self._points.append(self._next)
            else:
                self._points.clear()
            self._next = next(self._coming, None)
        fresh = self._points and abs(time_s - self._points[-1][0]) <= MAX_GAZE_AGE_S
        recent = [s for at_s, s in self._points if fresh and time_s - at_s <= TRAIL_S]
        points = np.array([(sample.gaze_x, sample.gaze_y) for sample in recent], float)
        return np.rint(points.clip(-30_000, 30_000)).astype(np.int32)


def write_gaze_video(recording: Recording, path: Path) -> None:
    """A position in the video is the `time_s` of the tables."""
    first = recording.first_picture("scene")
    if first is None:
        raise ValueError(f"no scene frame of {recording.folder} can be decoded; use --no-video")
    steps_s = np.diff(recording.frame_times("scene")) / 1e9
    steps_s = steps_s[steps_s > 0]
    fps = round(float(np.clip(1 / np.median(steps_s), 1, 240)), 2) if len(steps_s) else 30.0
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, first.shape[1::-1])
    trail, written = _Trail(recording), 0
    try:
        for time_s, picture in _steady_pictures(recording, fps, np.zeros_like(first)):
            writer.write(_with_gaze(picture, trail.at(time_s)))
            written += 1
    finally:
        writer.release()
    # OpenCV's writer reports no errors.
    if cv2.VideoCapture(str(path), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != written:
        raise OSError(f"the video could not be written to {path.parent}; check the free space")


def _steady_pictures(
    recording: Recording, fps: float, black: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    time_s = 0.0
    with recording.footage("scene", colour=True) as footage:
        shots = read_ahead(footage)
        with closing(shots):
            for shot in tqdm(shots, "Video", footage.count, unit="frame", disable=None):
                if (pixels := shot.pixels) is None or shot.time_s is None:
                    continue
                if pixels.shape != black.shape:
                    pixels = cv2.resize(pixels, black.shape[1::-1], interpolation=cv2.INTER_AREA)
                if not -1 < shot.time_s - time_s < MAX_GAP_S:
                    time_s = shot.time_s
                while time_s <= shot.time_s + 0.5 / fps:
                    yield time_s, pixels if shot.time_s - time_s < MAX_PICTURE_AGE_S else black
                    time_s += 1 / fps


def _with_gaze(picture: np.ndarray, trail: np.ndarray) -> np.ndarray:
    if not len(trail):
        return picture
    picture, unit = picture.copy(), max(1, round(picture.shape[1] / 640))
    for colour, thickness in ((_WHITE, 3 * unit), (_RED, 2 * unit)):  # shows on any background
        cv2.circle(picture, trail[-1].tolist(), 12 * unit, colour, thickness, cv2.LINE_AA)
    cv2.polylines(picture, [trail], False, _RED, unit, cv2.LINE_AA)
    return picture
