"""The newest pictures and gaze, handed from the daemon's loop to the web server's thread."""

import base64
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from edge.console.advice import Look, advise, look_at
from edge.core.frame import Frame
from edge.core.view import View
from edge.files.images import encode_jpeg
from firmware_bridge.channels import eye_as_json
from firmware_bridge.sample import CameraName, EyeSample, GazeSample

WATCHED_S = 10.0  # frames are wanted for this long after a page asks; a slow link asks rarely
STALE_S = 1.0
REFRESH_S = 0.04  # pages that ask within this time share one view
LOOKS = 30
SAMPLES = 64
PICTURE_PX: dict[CameraName, int] = {"right": 320, "left": 320, "scene": 800}


@dataclass(frozen=True, slots=True)
class _Shot:
    frame: Frame
    eye: EyeSample | None
    seen_s: float


class LiveView:
    """`add_*` only swap references, so a slow browser never holds up the daemon.

    The cameras in `cuts` get advice, on that part of their frames.
    """

    def __init__(self, cuts: Mapping[Any, View]) -> None:
        self._cuts = cuts
        self._unmatched: dict[CameraName, Frame] = {}
        self._shots: dict[CameraName, _Shot] = {}
        self._samples: deque[GazeSample] = deque(maxlen=SAMPLES)
        self._sampled_s = -STALE_S
        self._looks: dict[CameraName, deque[Look]] = {}
        self._view: dict[str, Any] = {}
        self._viewed_s = -WATCHED_S

    @property
    def watched(self) -> bool:
        return time.monotonic() - self._viewed_s < WATCHED_S

    def add_frame(self, camera: CameraName, frame: Frame) -> None:
        if camera == "scene":
            self._shots[camera] = _Shot(frame, None, time.monotonic())
        else:
            self._unmatched[camera] = frame

    def add_sample(self, sample: GazeSample) -> None:
        """An eye frame is shown once its sample has come, so that the outline fits the picture."""
        now_s = time.monotonic()
        self._samples.append(sample)
        self._sampled_s = now_s
        for camera, frame in list(self._unmatched.items()):
            eye = sample.left if camera == "left" else sample.right
            if eye and frame.capture_ns <= sample.capture_ns:
                self._shots[camera] = _Shot(self._unmatched.pop(camera), eye, now_s)

    def view(self) -> dict[str, Any]:
        now_s = time.monotonic()
        if now_s - self._viewed_s >= REFRESH_S:
            if not self.watched:
                self._looks.clear()
            self._viewed_s = now_s
            shots = {c: s for c, s in self._shots.copy().items() if now_s - s.seen_s < STALE_S}
            self._view = {
                "gaze": self._gaze(shots.get("scene"))
                if now_s - self._sampled_s < STALE_S
                else None,
                "cameras": {camera: self._describe(camera, shot) for camera, shot in shots.items()},
            }
        return self._view

    def _gaze(self, scene: _Shot | None) -> dict[str, Any]:
        """At the time of the scene's picture, which comes later than the eyes' do."""
        samples = self._samples.copy()
        time_ns = scene.frame.capture_ns if scene else samples[-1].capture_ns
        sample = min(samples, key=lambda sample: abs(sample.capture_ns - time_ns))
        return {"x": sample.gaze_x, "y": sample.gaze_y, "reason": sample.reason}

    def _describe(self, camera: CameraName, shot: _Shot) -> dict[str, Any]:
        frame = shot.frame
        described: dict[str, Any] = {"size": frame.size, "jpeg": _jpeg(frame, PICTURE_PX[camera])}
        if shot.eye is None:
            return described
        described["eye"] = eye_as_json(shot.eye)
        if camera not in self._cuts:
            return described | {"advice": []}
        looks = self._looks.setdefault(camera, deque(maxlen=LOOKS))
        looks.append(look_at(*self._cuts[camera].cut_out(frame.grey, shot.eye)))
        return described | {"advice": [*map(asdict, advise(looks))]}


def _jpeg(frame: Frame, longest_px: int) -> str:
    halvings = 0
    while max(frame.size) >> halvings > longest_px * 1.25 and min(frame.size) >> halvings > 1:
        halvings += 1
    return base64.b64encode(encode_jpeg(frame.halved(halvings), 80)).decode()
