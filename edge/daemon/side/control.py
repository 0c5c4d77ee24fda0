"""`Control`, as the side process implements it."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import validate_call

from calibration.model import Calibration
from edge import __version__
from edge.calibrating.live import LiveCalibrator
from edge.core.services import Control, Notice, Procedure, Service
from edge.daemon.briefing import Briefing
from edge.daemon.link import Link
from edge.daemon.mounting import Sizes, fitted, own_lens, views_of
from edge.daemon.side.monitor import Monitor
from edge.files.folders import state_folder
from edge.recording.recorder import Recorder
from firmware_bridge.sample import CameraName

log = logging.getLogger(__name__)

MAX_WAITING_NOTICES = 4096
_METHODS = [name for name in vars(Control) if not name.startswith("_")]


class DaemonControl:
    def __init__(self, briefing: Briefing, link: Link, wake: Callable[[], None]) -> None:
        settings = briefing.settings
        self.notices: deque[Notice] = deque()
        self.sizes: dict[CameraName, tuple[int, int]] = {}
        self.scene_status: dict[str, Any] | None = None
        self.outputs: dict[str, Any] = {"console": None, "pupil_api": None, "lsl": False}
        self._briefing, self._link, self._wake = briefing, link, wake
        self._fitting = threading.Lock()
        self._calibration = briefing.calibration
        self._in_force: Calibration | None = None
        self.scene_tried = settings.cameras.scene is None
        self._problem: str | None = None
        self._monitor = Monitor()
        self.cuts = {eye: camera.view for eye, camera in settings.cameras.eyes.items()}
        slips = settings.calibration.slippage and not settings.face  # a webcam is not worn
        self._calibrator = LiveCalibrator(
            settings.calibration.model_copy(update={"wearer": briefing.wearer, "slippage": slips}),
            views=lambda: views_of(settings, self.sizes.copy()),
            apply=self._apply,
            announce=self.announce,
            lens=own_lens(settings.cameras.scene),
            calibration=briefing.calibration,
            cuts=self.cuts,
            worn=all(camera.is_live for camera in settings.cameras.eyes.values()),
        )
        about = {
            "settings": settings.without_secrets(),
            "model": briefing.models,
            "backend": briefing.backend,
        }
        folder = settings.recording.folder or state_folder() / "recordings"
        self._recorder = Recorder(folder, self.announce, self.calibration, about)
        self.services: list[Service] = [self._monitor, self._calibrator, self._recorder]
        self._refit()
        self.take_report(briefing.report)

    def status(self) -> dict[str, Any]:
        briefing, calibration = self._briefing, self._calibrator.status()
        if self._problem:
            calibration = {**calibration, "calibrated": False, "problem": self._problem}
        scene = {"scene": self.scene_status} if self.scene_status else {}
        return {
            "version": __version__,
            "pid": briefing.pid,
            "side_pid": os.getpid(),
            "side_restarts": briefing.restarts,
            "uptime_s": (time.monotonic_ns() - briefing.started_ns) / 1e9,
            "face": briefing.settings.face,
            "backend": briefing.backend,
            "models": {key: value for key, value in briefing.models.items() if key != "provenance"},
            **self._monitor.status(),
            "samples": self._report["samples"],
            "dropped": self._report["dropped"],
            "cameras": self._report["cameras"] | scene,
            "calibration": calibration,
            "recording": self._recorder.status(),
            **self.outputs,
        }

    def start(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> None:
        if self._briefing.settings.face:
            raise ValueError("a webcam has no scene to see the marker; use gazed calibrate --face")
        self._calibrator.start(procedure, wearer, points)

    def finish(self) -> None:
        self._calibrator.finish()

    def cancel(self) -> None:
        self._calibrator.cancel()

    def select_wearer(self, wearer: str) -> None:
        self._calibrator.select_wearer(wearer)

    def start_recording(self, name: str | None = None) -> Path:
        return self._recorder.start(name)

    def stop_recording(self) -> None:
        self._recorder.stop()

    def announce(self, notice: Notice) -> None:
        # Only annotations come from outside, and so only they can come faster than the loop.
        if notice.subject == "annotation":
            if len(self.notices) >= MAX_WAITING_NOTICES:
                raise ValueError("annotations are coming too fast; send fewer")
            self._recorder.store(notice)  # now, as the caller's next request may be to stop
        elif notice.subject == "recording.stopped" and notice.details["error"]:
            self._link.send("unrecorded", "{path} is incomplete: {error}".format(**notice.details))
        self.notices.append(notice)
        self._wake()

    def call(self, method: str, arguments: dict[str, Any]) -> Any:
        """A request from the control socket, checked against the method's signature."""
        if method not in _METHODS:
            raise ValueError(f"there is no method {method[:40]!r}; use {', '.join(_METHODS)}")
        return validate_call(getattr(self, method))(**arguments)

    @property
    def recording(self) -> bool:
        return self._recorder.active

    def calibration(self) -> Calibration | None:
        """The one that the fast process applies: the same object until it changes."""
        return self._in_force

    def take_report(self, report: dict[str, Any]) -> None:
        """The fast process's figures, which come a few times a second."""
        self._report = report
        self._resize({eye: tuple(size) for eye, size in report["sizes"].items()})

    def take_scene(self, status: dict[str, Any], size: tuple[int, int] | None) -> None:
        self.scene_status = status | {"size": size}
        if size:
            self._resize({"scene": size})
        if not self.scene_tried and (size or status["lost"]):
            self.scene_tried = True
            self._refit()

    def _resize(self, sizes: Sizes) -> None:
        if any(self.sizes.get(camera) != size for camera, size in sizes.items()):
            self.sizes.update(sizes)
            self._refit()

    def save_progress(self) -> None:
        """Tells the fast process what the next side process must resume."""
        wearer = self._calibrator.status()["wearer"]
        self._link.send("resume", wearer, self.recording, self._recorder.name)

    def _apply(self, calibration: Calibration | None) -> None:
        self._calibration = calibration
        self._refit()
        self._link.send("calibration", calibration and calibration.model_dump_json())
        self._wake()

    def _refit(self) -> None:
        with self._fitting:
            # As in the fast process, none applies before the scene has had its chance to object.
            calibration, problem = self._calibration if self.scene_tried else None, None
            try:
                settings, sizes = self._briefing.settings, self.sizes.copy()
                self._in_force = calibration and fitted(calibration, settings, sizes)
            except ValueError as error:
                self._in_force, problem = None, str(error)
            if problem and problem != self._problem:
                log.warning("The calibration is not in use: %s", problem)
            self._problem = problem
