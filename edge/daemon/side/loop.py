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

from edge.calibrating.keeper import Keeper
from edge.core.errors import describe
from edge.core.processes import end_with_parent
from edge.daemon import control_socket
from edge.daemon.link import Link
from edge.daemon.messages import (
    Briefing,
    Chosen,
    Failed,
    FramePlaced,
    Message,
    Ready,
    RecordingBroke,
    Report,
    Seated,
)
from edge.daemon.mounting import devices_of, scene_lenses
from edge.daemon.process import (
    hold_little_memory,
    import_web_server,
    lower_priority,
    release_memory,
    settle_memory,
    tune_process,
)
from edge.daemon.side.control import DaemonControl
from edge.daemon.side.scene import Scene
from firmware_bridge.commands import Command
from firmware_bridge.sample import GazeSample

log = logging.getLogger(__name__)

IDLE_S = 0.1
RELEASE_S = 2.0  # between returns of the memory that a fit or a search has left free
LAST_SAMPLES_S = 0.3
TURN_S = 0.25  # for a backlog of messages; then the scene, notices and heartbeat get theirs


class SideLoop:
    def __init__(
        self, briefing: Briefing, link: Link, listener: socket.socket, stack: ExitStack
    ) -> None:
        self._stop_at_s, self._release_at_s = math.inf, 0.0
        self._settings, self._link, self._stack = briefing.settings, link, stack
        self._bell = os.eventfd(0, os.EFD_NONBLOCK)
        self._scene: Scene | None = None
        self._unserved: socket.socket | None = listener
        self._problem = ""
        self._keeper = Keeper(
            self._settings.rig.name,
            devices_of(self._settings),
            briefing.chosen.calibration,
            briefing.chosen.wearer,
            on_choice=lambda *choice: link.send(Chosen(*choice)),
            on_seat=lambda *seated: link.send(Seated(*seated)),
            lenses=scene_lenses(self._settings),
        )
        self._take(briefing.report)
        for eye, seat in briefing.seats.items():
            self._keeper.seat(eye, seat)
        self.control = DaemonControl(briefing, self._keeper, link, self.wake)
        self._services = stack.enter_context(closing(self.control.services))
        # At first, an output that cannot open is the user's to mend. Later it is tried again.
        for output in () if briefing.restarts else self.control.outputs:
            output.open()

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
            if (now_s := time.monotonic()) >= self._release_at_s:
                self._release_at_s = now_s + RELEASE_S
                release_memory()
            self.settle()
            if self._bell in select.select([link.channel.fileno(), self._bell], [], [], IDLE_S)[0]:
                os.eventfd_read(self._bell)
            self._read_scene()
            until_s = time.monotonic() + TURN_S
            while time.monotonic() < until_s:
                try:
                    message = link.receive()
                except EOFError:
                    return
                if message is None:
                    break
                self._on_message(message)

    def settle(self) -> None:
        """Passes on what other threads have done, to the services and to the fast process."""
        recorder, board = self.control.recorder, self._link.board
        self.control.pass_on_notices()
        board.wants_left = self._services.wants_frames("left")
        board.wants_right = self._services.wants_frames("right")
        board.wants_every_frame = recorder.active
        self.control.tell_of_recording()
        if (problem := self._keeper.problem or "") and problem != self._problem:
            log.warning("The calibration is not in use: %s", problem)
        self._problem = problem

    def _read_scene(self) -> None:
        if scene := self._scene:
            frames = scene.frames()
            self.control.scene = {"scene": {**scene.feed.status(), "size": scene.size}}
            if scene.tried:
                self._keeper.resize("scene", scene.size)
            for frame in frames:
                self._services.on_frame("scene", frame)

    def _on_message(self, message: Message) -> None:
        match message:
            case GazeSample():
                self._services.on_sample(message)
                if self._scene:
                    self._scene.feed.lull.set()
            case FramePlaced():
                self._services.on_frame(message.camera, self._link.read_frame(message))
            case Command():
                self.control.commands.on_command(message)
            case Report():
                self.control.report = message
                self.control.recorder.about["backend"] = message.backend
                self._take(message)
                # Sooner, the status would be partial and a calibration refused for want of a scene.
                if self._unserved and not self._keeper.awaits_scene:
                    control_socket.serve(self._unserved, self.control.call)
                    self._unserved = None

    def _take(self, report: Report) -> None:
        for camera, size in report.sizes.items():
            self._keeper.resize(camera, size)


def _start(briefing: Briefing, link: Link, listener: socket.socket, stack: ExitStack) -> SideLoop:
    if "console" in briefing.settings.outputs:
        import_web_server()
    loop = SideLoop(briefing, link, listener, stack)
    loop.control.recorder.failure = briefing.recording.error
    if briefing.recording.active:
        _start_recording(loop.control, briefing, link)
    loop.control.recorder.report_cut()
    # Ctrl-C reaches both processes, and the fast one decides when this one ends.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: loop.stop_soon())
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    loop.settle()
    lower_priority()
    settle_memory()
    return loop


def _start_recording(control: DaemonControl, briefing: Briefing, link: Link) -> None:
    try:
        control.start_recording(briefing.recording.name)
    except OSError as error:
        if not briefing.restarts:
            raise
        control.recorder.failure = why = f"could not be resumed: {describe(error)}"
        log.error("The recording %s", why)
        link.send(RecordingBroke(why))


def main() -> None:
    end_with_parent()
    channel_fd, memory_fd, listener_fd = map(int, sys.argv[1:])
    for descriptor in (channel_fd, memory_fd, listener_fd):
        os.set_inheritable(descriptor, False)
    briefing = Briefing.model_validate_json(sys.stdin.buffer.read())
    if briefing.pid != os.getppid():
        return
    tune_process()
    hold_little_memory()
    link = Link(socket.socket(fileno=channel_fd), memory_fd)
    with ExitStack() as stack:
        try:
            loop = _start(briefing, link, socket.socket(fileno=listener_fd), stack)
        except (ValueError, OSError, RuntimeError, ModuleNotFoundError) as error:
            if briefing.restarts:
                sys.exit(describe(error))
            module = error.name if isinstance(error, ModuleNotFoundError) else None
            link.send(Failed(describe(error), module))
            return
        link.send(Ready())
        loop.run()
        loop.control.stop_procedure()
        loop.settle()
