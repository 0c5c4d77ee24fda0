"""The side process: the scene camera, and every service that must not delay a sample."""

import logging
import math
import os
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, closing
from typing import Any, TypeVar, cast

from edge.core.errors import describe
from edge.core.frame import Frame
from edge.core.processes import end_with_parent
from edge.core.services import Service
from edge.daemon import control_socket
from edge.daemon.briefing import Briefing
from edge.daemon.link import Link, read_sample
from edge.daemon.process import lower_priority, settle_memory, tune_process
from edge.daemon.side.control import DaemonControl
from edge.daemon.side.scene import Scene
from edge.daemon.side.serial_commands import SerialCommands
from edge.pipeline.events import EventService
from firmware_bridge import wire
from firmware_bridge.commands import Command
from firmware_bridge.sample import CameraName

log = logging.getLogger(__name__)

IDLE_S = 0.1
LAST_SAMPLES_S = 0.3
MESSAGES_A_TURN = 1000  # more than can come while slow scene frames are handled

Kind = TypeVar("Kind", bound=Service)


class SideLoop:
    def __init__(
        self, briefing: Briefing, link: Link, listener: socket.socket, stack: ExitStack
    ) -> None:
        self._stop_at_s = math.inf
        self._settings, self._link, self._stack = briefing.settings, link, stack
        self._bell = os.eventfd(0, os.EFD_NONBLOCK)
        self._scene: Scene | None = None
        self._unserved: socket.socket | None = listener
        self.control = DaemonControl(briefing, link, self.wake)
        self._commands = SerialCommands(
            self.control, lambda reply: link.send("reply", wire.encode(reply))
        )
        self._services: list[Service] = []
        for service in (*self.control.services, self._commands):
            self._add(service)
        self._add(EventService(self.control.announce, self.control.calibration))
        self._add_outputs(briefing)

    def wake(self) -> None:
        os.eventfd_write(self._bell, 1)

    def stop_soon(self) -> None:
        """The fast process has usually had the same signal, and its last samples are on the way."""
        self._stop_at_s = min(self._stop_at_s, time.monotonic() + LAST_SAMPLES_S)

    def run(self) -> None:
        """Until the fast process hangs up, and all that it sent has been handled."""
        link = self._link
        if camera := self._settings.cameras.scene:
            self._scene = self._stack.enter_context(closing(Scene(camera, link, self.wake)))
        while time.monotonic() < self._stop_at_s:
            link.board.heartbeat += 1
            self.deliver_notices()
            self.state_wishes()
            if self._bell in select.select([link.channel.fileno(), self._bell], [], [], IDLE_S)[0]:
                os.eventfd_read(self._bell)
            self._read_scene()
            for _ in range(MESSAGES_A_TURN):
                try:
                    message = link.receive()
                except EOFError:
                    return
                if message is None:
                    break
                self._on_message(message)

    def state_wishes(self) -> None:
        board, services = self._link.board, self._services
        board.wants_left = any(service.wants_frames("left") for service in services)
        board.wants_right = any(service.wants_frames("right") for service in services)
        board.wants_every_frame = self.control.recording

    def deliver_notices(self) -> None:
        notices = self.control.notices
        for _ in range(len(notices)):
            notice = notices.popleft()
            for service in self._services:
                service.on_notice(notice)
            if notice.subject.startswith(("calibration.", "recording.")):
                self.control.save_progress()

    def _add(self, service: Kind) -> Kind:
        self._services.append(self._stack.enter_context(closing(service)))
        return service

    def _add_outputs(self, briefing: Briefing) -> None:
        """Each is imported only when it is on: they are large, and some are extras."""
        settings, control = self._settings, self.control
        if settings.pupil_api:
            from edge.outputs.pupil_api import PupilApi

            api = PupilApi(
                settings.pupil_api,
                control,
                control.calibration,
                control.sizes,
                earlier=briefing.pupil_api,
                remember=lambda state: self._link.send("pupil_api", *state),
            )
            control.outputs["pupil_api"] = self._add(api).port
            log.info("Pupil API: tcp://%s:%d", settings.pupil_api.host, api.port)
        if settings.lsl:
            from edge.outputs.lsl import LslOutlet

            self._add(LslOutlet(settings.lsl))
            control.outputs["lsl"] = True
        if settings.console:
            from edge.console.service import Console

            console = Console(settings.console, control, {} if settings.face else control.cuts)
            url = control.outputs["console"] = self._add(console).url
            # A token from the settings is good for every later run, and a journal is kept.
            secret = settings.console.token and "JOURNAL_STREAM" in os.environ
            log.info("Console: %s", url.partition("#")[0] if secret else url)

    def _read_scene(self) -> None:
        if scene := self._scene:
            frames = scene.frames()
            self.control.take_scene(scene.feed.status(), scene.size)
            for frame in frames:
                self._on_frame("scene", frame)

    def _on_message(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("sample", *fields):
                sample = read_sample(*fields)
                for service in self._services:
                    service.on_sample(sample)
                if self._scene:
                    self._scene.feed.lull.set()
            case ("frame", camera, *place):
                self._on_frame(camera, self._link.read_frame(*place))
            case ("command", packet):
                self._commands.on_command(cast(Command, wire.decode(packet)))
            case ("report", report):
                self.control.take_report(report)
                # Sooner, the status would be partial and a calibration refused for want of a scene.
                if self._unserved and self.control.scene_tried:
                    control_socket.serve(self._unserved, self.control.call)
                    self._unserved = None

    def _on_frame(self, camera: CameraName, frame: Frame) -> None:
        for service in self._services:
            if service.wants_frames(camera):
                service.on_frame(camera, frame)


def _start(briefing: Briefing, link: Link, listener: socket.socket, stack: ExitStack) -> SideLoop:
    loop = SideLoop(briefing, link, listener, stack)
    if briefing.recording:
        _start_recording(loop.control, briefing)
    # Ctrl-C reaches both processes, and the fast one decides when this one ends.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: loop.stop_soon())
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    lower_priority()
    settle_memory()
    loop.state_wishes()
    return loop


def _start_recording(control: DaemonControl, briefing: Briefing) -> None:
    try:
        control.start_recording(briefing.recording_name)
    except OSError as error:
        if not briefing.restarts:
            raise
        log.error("The recording could not be resumed: %s", describe(error))


def main() -> None:
    end_with_parent()
    channel_fd, memory_fd, listener_fd = map(int, sys.argv[1:])
    for descriptor in (channel_fd, memory_fd, listener_fd):
        os.set_inheritable(descriptor, False)
    text = sys.stdin.buffer.read()
    if not text or (briefing := Briefing.model_validate_json(text)).pid != os.getppid():
        return
    tune_process()
    link = Link(socket.socket(fileno=channel_fd), memory_fd)
    with ExitStack() as stack:
        try:
            loop = _start(briefing, link, socket.socket(fileno=listener_fd), stack)
        except (ValueError, OSError, RuntimeError, ModuleNotFoundError) as error:
            if briefing.restarts:
                sys.exit(describe(error))
            link.fail(error)
            return
        link.send("ready")
        loop.run()
        loop.deliver_notices()
