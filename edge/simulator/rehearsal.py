"""The live calibrator on a virtual headset, as fast as its images can be drawn."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.lens import Lens
from calibration.mapper import GazeMapper
from calibration.model import Calibration, Eye, MountedCamera
from edge.calibrating.live import LiveCalibrator
from edge.calibrating.settings import CalibrationSettings
from edge.core.frame import Frame
from edge.core.services import Notice, Procedure
from edge.simulator.eyeball import EYE_SIZE_PX
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import SCENE_INTRINSICS
from edge.tracking.trackers import open_tracker
from firmware_bridge.sample import EYES, CameraName, EyeSample, GazeSample


class Rehearsal:
    """Stands where the daemon would. `see(eye, time_s)` replaces drawing and tracking."""

    def __init__(
        self,
        headset: VirtualHeadset,
        settings: CalibrationSettings,
        see: Callable[[Eye, float], EyeSample] | None = None,
    ) -> None:
        self.headset, self._see = headset, see
        self.lens = Lens.model_validate(SCENE_INTRINSICS)
        self.views: dict[CameraName, MountedCamera] = dict.fromkeys(
            EYES, MountedCamera(size=(EYE_SIZE_PX,) * 2)
        )
        self.views["scene"] = MountedCamera(size=self.lens.resolution)
        self.calibration: Calibration | None = None
        self.notices: list[Notice] = []
        self.time_s = 0.0
        self._mapper: GazeMapper | None = None
        self._stopped = threading.Event()
        self._trackers = {} if see else {eye: open_tracker() for eye in EYES}
        self.calibrator = LiveCalibrator(
            settings, views=lambda: self.views, apply=self._use, announce=self._hear, lens=self.lens
        )

    def perform(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> Any:
        """Runs a procedure to its end, and returns the `result` of the calibrator's status."""
        self._stopped.clear()
        self.calibrator.start(procedure, wearer, points)
        with tqdm(total=100, bar_format="{l_bar}{bar}|", disable=None, leave=False) as bar:
            while (running := self.calibrator.status()["procedure"]) and not running["fitting"]:
                bar.update(round(100 * running["progress"]) - bar.n)
                self.play(0.1)
        self._stopped.wait()
        return self.calibrator.status()["result"]

    def play(self, seconds: float) -> list[GazeSample]:
        start_s, self.time_s = self.time_s, self.time_s + seconds
        samples = []
        for camera, sequence in sorted(self._due(start_s), key=self._capture_ns):
            capture_ns = self._capture_ns((camera, sequence))
            if camera == "scene":
                self._show("scene", capture_ns)
                continue
            left, right = self._look("left", capture_ns), self._look("right", capture_ns)
            x, y, _ = (self._mapper and self._mapper.map(left, right)) or (None, None, 0)
            samples.append(
                GazeSample(sequence, capture_ns, gaze_x=x, gaze_y=y, left=left, right=right)
            )
            self.calibrator.on_sample(samples[-1])
        return samples

    def _due(self, start_s: float) -> Iterator[tuple[CameraName, int]]:
        cameras: tuple[CameraName, ...] = ("scene", "right")
        for camera in cameras:
            first, end = (
                math.ceil(s * self.headset.rate_hz(camera)) for s in (start_s, self.time_s)
            )
            yield from ((camera, sequence) for sequence in range(first, end))

    def _capture_ns(self, due: tuple[CameraName, int]) -> int:
        return self.headset.capture_ns(*due)

    def _show(self, camera: CameraName, capture_ns: int, pixels: np.ndarray | None = None) -> None:
        if self.calibrator.wants_frames(camera):
            if pixels is None:
                pixels = self.headset.pixels(camera, self.headset.time_s(capture_ns))
            self.calibrator.on_frame(camera, Frame(pixels, capture_ns, capture_ns, 0))

    def _look(self, eye: Eye, capture_ns: int) -> EyeSample:
        time_s = self.headset.time_s(capture_ns)
        if self._see:
            self._show(eye, capture_ns)
            return self._see(eye, time_s)
        self._show(eye, capture_ns, pixels := self.headset.pixels(eye, time_s))
        return self._trackers[eye].track(pixels)

    def _use(self, calibration: Calibration | None) -> None:
        self.calibration = calibration
        self._mapper = GazeMapper(calibration) if calibration else None

    def _hear(self, notice: Notice) -> None:
        self.notices.append(notice)
        if notice.subject.endswith(".stopped"):
            self._stopped.set()
