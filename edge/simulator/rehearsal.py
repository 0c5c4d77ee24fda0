"""The live calibrator on a virtual headset, as fast as its images can be drawn."""

import threading
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from edge.calibrating.keeper import Keeper
from edge.calibrating.live import LiveCalibrator
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import Wearers
from edge.core.frame import Arrival, Frame
from edge.core.notices import Notice, ProcedureStopped
from edge.core.services import Service, Services
from edge.core.status import Procedure
from edge.core.view import View
from edge.pipeline.pairing import Sighting
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Headset
from edge.pipeline.slippage import Slippage
from edge.simulator.eyeball import EYE_SIZE_PX
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import SCENE_SIZE, told_lens
from firmware_bridge.sample import EYES, CameraName, Eye, EyeSample, GazeSample


class Rehearsal:
    """Stands where the daemon would. `see(eye, time_s)` replaces drawing and tracking."""

    def __init__(
        self,
        headset: VirtualHeadset,
        settings: CalibrationSettings,
        see: Callable[[Eye, float], EyeSample] | None = None,
        scene: bool = True,
    ) -> None:
        self.headset, self._see = headset, see
        self.notices: list[Notice] = []
        self.time_s = 0.0
        lens, views = told_lens(headset.options), dict.fromkeys(EYES, View())
        wearer = Wearers(settings.folder).current(settings)
        cameras: tuple[CameraName, ...] = (*EYES, "scene") if scene else EYES
        self.keeper = Keeper("headset", dict.fromkeys(cameras, ""), wearer=wearer)
        self.keeper.resize("scene", SCENE_SIZE if scene else None)
        for eye in EYES:
            self.keeper.resize(eye, (EYE_SIZE_PX, EYE_SIZE_PX))
        settings = settings.with_marker(headset.options.marker_mm)
        self.calibrator = LiveCalibrator(settings, self.keeper, self._hear, lens)
        self.slippage = Slippage(self.keeper, views if settings.slippage else {}, self._hear)
        self._pipeline = Pipeline(Headset(), views, self.keeper)
        for eye in EYES:
            self._pipeline.resize(eye, (EYE_SIZE_PX, EYE_SIZE_PX))
        self._services = Services(self.calibrator, self.slippage)
        self._stopped = threading.Event()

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

    def add(self, service: Service) -> None:
        self._services = Services(self._services, service)

    def play(self, seconds: float) -> list[GazeSample]:
        start_s, self.time_s = self.time_s, self.time_s + seconds
        samples = []
        for capture_ns, _, camera in self.headset.exposures(
            start_s, self.time_s, ("scene", "right")
        ):
            if camera != "scene":
                samples += self._look(capture_ns)
            elif self._services.wants_frames(camera):
                self._services.on_frame(camera, self._frame(camera, capture_ns))
        return samples

    def _look(self, capture_ns: int) -> list[GazeSample]:
        period_ns, see = round(1e9 / self.headset.options.eye_hz), self._see
        drawn = [eye for eye in EYES if not see or self._services.wants_frames(eye)]
        arrivals = [Arrival(eye, self._frame(eye, capture_ns), period_ns) for eye in drawn]
        if see:
            time_s, times_ns = self.headset.time_s(capture_ns), (capture_ns, capture_ns, period_ns)
            assert self._pipeline.gate
            for arrival in arrivals:
                self._pipeline.gate.show(arrival.camera, arrival.frame)
            sightings = [Sighting(eye, see(eye, time_s), *times_ns) for eye in EYES]
        else:
            sightings = self._pipeline.track(arrivals)
        samples = [moment.sample for moment in self._pipeline.sample(sightings, capture_ns)]
        self._services.share(arrivals, samples)
        return samples

    def _frame(self, camera: CameraName, capture_ns: int) -> Frame:
        pixels = self.headset.pixels(camera, self.headset.time_s(capture_ns))
        return Frame(pixels, capture_ns, capture_ns, 0)

    def _hear(self, notice: Notice) -> None:
        self.notices.append(notice)
        self._services.on_notice(notice)
        if isinstance(notice, ProcedureStopped):
            self._stopped.set()
