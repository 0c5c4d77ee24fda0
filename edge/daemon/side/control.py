"""The side process's services, and `Control` over them."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from edge import __version__
from edge.calibrating.keeper import Keeper
from edge.calibrating.live import LiveCalibrator
from edge.calibrating.surfaces import SurfaceStore
from edge.core.notices import (
    Annotation,
    Notice,
    ProcedureStarted,
    ProcedureStopped,
    RecordingStopped,
)
from edge.core.services import Point, Services, Target
from edge.core.status import CameraStatus, Procedure, Status
from edge.daemon.link import Link
from edge.daemon.messages import Briefing, Placed, Recording, RecordingBroke, Remembered
from edge.daemon.mounting import calibration_settings, checked_eyes, own_lens
from edge.daemon.side.monitor import Monitor
from edge.daemon.side.replayed import Replayed
from edge.daemon.side.serial_commands import SerialCommands
from edge.daemon.side.unfinished import ProcedureNote, Unfinished
from edge.files.folders import state_folder
from edge.outputs.output import Guarded, Host
from edge.outputs.requests import checked
from edge.outputs.table import OUTPUTS
from edge.pipeline.events import EventService
from edge.pipeline.slippage import Slippage
from edge.pipeline.surface_finder import SurfaceFinder
from edge.recording.recorder import Recorder
from firmware_bridge.sample import CameraName

MAX_WAITING_NOTICES = 4096


class DaemonControl:
    def __init__(
        self, briefing: Briefing, keeper: Keeper, link: Link, wake: Callable[[], None]
    ) -> None:
        settings = briefing.settings
        self.notices: deque[Notice] = deque()
        self.report = briefing.report
        self.scene: dict[CameraName, CameraStatus] = {}
        self._briefing, self._link, self._wake = briefing, link, wake
        self._told, self._telling = briefing.recording, threading.Lock()
        cuts = settings.views if settings.rig.worn else {}
        lens = own_lens(settings.cameras.scene)
        about = {
            "settings": settings.without_secrets(),
            "model": briefing.models,
            "backend": briefing.report.backend,
        }
        folder = settings.recording.folder or state_folder() / "recordings"

        self._monitor = Monitor()
        self._calibrator = LiveCalibrator(
            calibration_settings(settings), keeper, self._announce, lens, cuts
        )
        self._slippage = Slippage(keeper, checked_eyes(settings), self._announce)
        replayed = Replayed(briefing, keeper, lambda: link.board.start_ns, self._annotate)
        self.recorder = Recorder(
            folder, self._announce, lambda: keeper.in_force, about, replayed.wearer
        )
        self._surfaces = SurfaceFinder(
            SurfaceStore(settings.surfaces),
            keeper,
            self._calibrator.scene_lens,
            self._announce,
            self.recorder.store_tags,
            lambda placements: link.send(Placed(placements)),
        )
        self._note = ProcedureNote(briefing.pid)
        self.commands = SerialCommands(self, link.send, self._note.add)
        if unfinished := self._note.take_over():
            result = self._calibrator.was_interrupted(
                unfinished.procedure, unfinished.wearer, time.monotonic_ns()
            )
            self.commands.owe(unfinished.command, result)
        self.outputs = []
        for name, table in settings.outputs.items():
            memory = partial(briefing.remembered.get, name), partial(self._remember, name)
            host = Host(self, keeper, cuts, self._surfaces, *memory, self.recorder.shelf)
            self.outputs.append(Guarded(name, table, host))
        self.services = Services(
            self._monitor,
            self._surfaces,
            self._calibrator,
            self._slippage,
            self.recorder,
            replayed,
            self.commands,
            EventService(keeper, self._announce),
            *self.outputs,
        )

    def status(self) -> Status:
        briefing, report = self._briefing, self.report
        status = Status(
            version=__version__,
            pid=briefing.pid,
            side_pid=os.getpid(),
            side_restarts=briefing.restarts,
            uptime_s=(time.monotonic_ns() - briefing.started_ns) / 1e9,
            face=briefing.settings.face,
            backend=report.backend,
            models={key: value for key, value in briefing.models.items() if key != "provenance"},
            **self._monitor.status(),
            samples=report.samples,
            dropped=report.dropped,
            failures=report.failures | {it.name: it.failure for it in self.outputs if it.failure},
            cameras=report.cameras | self.scene,
            calibration={**self._calibrator.status(), "slippage": self._slippage.status()},
            recording=self.recorder.status(),
            surfaces=self._surfaces.status(),
        )
        off = {name: None if row.option else False for name, row in OUTPUTS.items()}
        on = {it.name: output.address for it in self.outputs if (output := it.output)}
        return cast(Status, {**status, **off, **on})

    def start(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> None:
        self._calibrator.start(procedure, wearer, points)

    def start_with_targets(
        self,
        procedure: Procedure,
        wearer: str | None = None,
        eyes_mm: tuple[Point, Point] | None = None,
    ) -> None:
        self._calibrator.start_with_targets(procedure, wearer, eyes_mm)

    def add_targets(self, targets: Sequence[Target]) -> None:
        self._calibrator.add_targets(targets)

    def finish(self) -> None:
        self._calibrator.finish()

    def cancel(self) -> None:
        self._calibrator.cancel()

    def select_wearer(self, wearer: str) -> None:
        self._calibrator.select_wearer(wearer)

    def restore(self) -> None:
        self._calibrator.restore()

    def stop_procedure(self) -> None:
        self._calibrator.abandon("gazed was stopped")

    def start_recording(self, name: str | None = None) -> Path:
        path = self.recorder.start(name)
        self.tell_of_recording()
        return path

    def stop_recording(self) -> None:
        self.recorder.stop()
        self.tell_of_recording()

    def tell_of_recording(self) -> None:
        """Before a request is answered, so that a new side process resumes what was promised."""
        with self._telling:
            recorder = self.recorder
            if (now := Recording(recorder.active, recorder.name, recorder.error)) != self._told:
                self._told = now
                self._link.send(now)

    def annotate(self, time_ns: int, content: dict[str, Any], came_by: str | None = None) -> None:
        if len(self.notices) >= MAX_WAITING_NOTICES:
            raise ValueError("annotations are coming too fast; send fewer")
        self._annotate(Annotation(time_ns, content, came_by))

    def _annotate(self, annotation: Annotation) -> None:
        self.recorder.store(annotation)  # now, as the caller's next request may be to stop
        self._announce(annotation)

    def call(self, method: str, arguments: dict[str, Any]) -> Any:
        """A request from the control socket, checked as the console's are."""
        arguments = checked(method, arguments)
        return getattr(self, method)(**arguments)

    def pass_on_notices(self) -> None:
        """A procedure's note goes only once its end is told, or a kill would leave that untold."""
        for _ in range(len(self.notices)):
            self.services.on_notice(notice := self.notices.popleft())
            if isinstance(notice, ProcedureStopped) and not self._calibrator.status()["procedure"]:
                self._note.remove()

    def _announce(self, notice: Notice) -> None:
        if isinstance(notice, RecordingStopped) and notice.error:
            self._link.send(RecordingBroke(f"{notice.path} is incomplete: {notice.error}"))
        elif isinstance(notice, ProcedureStarted):
            self._note.write(Unfinished(procedure=notice.procedure, wearer=notice.wearer))
        self.notices.append(notice)
        self._wake()

    def _remember(self, output: str, state: Any) -> None:
        self._briefing.remembered[output] = state
        self._link.send(Remembered(output, state))
