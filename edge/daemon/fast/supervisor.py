"""The side process, as the fast process sees it: started, watched and restarted on a thread."""

import logging
import os
import select
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from socket import socket

from edge.calibrating.keeper import Keeper
from edge.core.frame import Arrival
from edge.core.processes import memory_file, python_command
from edge.daemon.fast.cores import Cores
from edge.daemon.link import Link
from edge.daemon.messages import (
    Briefing,
    Chosen,
    Failed,
    Placed,
    Ready,
    Recording,
    RecordingBroke,
    Remembered,
    Report,
    SceneTried,
    Seated,
)
from edge.daemon.process import is_working
from edge.sources.feed import FIRST_FRAME_NS, NEVER_NS
from firmware_bridge.commands import Command, Reply
from firmware_bridge.sample import CameraName, GazeSample

log = logging.getLogger(__name__)

TICK_S = 0.1
# Counted in ticks, so that a pause of the whole machine is not taken for a stall.
GRACE_TICKS = 20
STALL_TICKS = 20
WORKING_TICKS = 600  # one that is only slow gets far longer, and so does one that starts
RESTART_S = (0.1, 0.5, 2.0, 5.0)
STEADY_S = 10.0
PROMPT_END_S, PATIENT_END_S = 0.6, 20.0
RECORDING_END_S = 7.0  # a disk may pause for five seconds, and systemd waits for ten


class SideProcess:
    """The frame loop may call every method but `ended` and `close` without ever waiting."""

    def __init__(self, briefing: Briefing, keeper: Keeper, listener: socket) -> None:
        self.ready = threading.Event()
        self.recording_fault: str | None = None
        self._failure: Exception | None = None
        self._has_scene = briefing.settings.cameras.scene is not None
        self._briefing, self._keeper, self._listener = briefing, keeper, listener
        self._link, self._far_end = Link.create()
        self._board = self._link.board
        self._board.scene_frame, self._board.scene_due_ns = -1, NEVER_NS
        self.replies: deque[Reply] = deque(maxlen=64)
        self._end_by_s = float("inf")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        self._thread.start()

    @property
    def scene_is_open(self) -> bool:
        return bool(self._board.scene_opened)

    def start_ns(self) -> int:
        return self._board.start_ns

    def start(self, start_ns: int) -> None:
        """Files begin to play then, and the scene camera's first frame becomes due."""
        if self._has_scene and self._board.scene_due_ns == NEVER_NS:
            self._board.scene_due_ns = start_ns + FIRST_FRAME_NS
        self._board.start_ns = start_ns

    def scene(self) -> tuple[int | None, tuple[CameraName, ...]]:
        """The newest scene frame's number, and the scene camera's name if it is lost."""
        if time.monotonic_ns() > self._board.scene_due_ns:
            return None, ("scene",)
        number = self._board.scene_frame
        return (number if number >= 0 else None), ()

    def share(self, arrivals: Iterable[Arrival], samples: Iterable[GazeSample]) -> None:
        for camera, frame, _ in arrivals:
            if self._board.wants_left if camera == "left" else self._board.wants_right:
                self._link.send_frame(camera, frame)
        for sample in samples:
            self._link.send(sample)

    def forward(self, command: Command) -> None:
        self._link.send(command)

    @property
    def dropped(self) -> int:
        return self._link.dropped

    def report(self, report: Report) -> None:
        self._briefing.report = report
        self._link.send(report)

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def hang_up(self, promptly: bool) -> None:
        """The side process finishes what it was sent, or is killed once its time is up."""
        prompt_s = RECORDING_END_S if self._briefing.recording.active else PROMPT_END_S
        patience_s = prompt_s if promptly else PATIENT_END_S
        self._end_by_s = min(self._end_by_s, time.monotonic() + patience_s)
        self._closing.set()
        self._link.hang_up()

    def ended(self, timeout_s: float) -> bool:
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def close(self) -> None:
        self.hang_up(promptly=True)
        self._thread.join()
        self._link.close()
        self._far_end.close()

    def _supervise(self) -> None:
        # The child inherits this mask, so that Ctrl-C cannot catch it while it imports.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            self._keep_running()
        except Exception as error:  # the side process ends with this thread, and none would follow
            self._failure = RuntimeError(f"the side process's supervisor failed: {error!r}")

    def _keep_running(self) -> None:
        failures = 0
        while True:
            started_s = time.monotonic()
            fate = self._run_once()
            if self._closing.is_set() or self._failure:
                return
            if not self.ready.is_set():
                self._failure = RuntimeError(f"the side process {fate} while starting; see above")
                return
            log.warning("The side process %s. Gaze keeps streaming while it restarts.", fate)
            failures = 0 if time.monotonic() - started_s > STEADY_S else failures + 1
            if self._closing.wait(RESTART_S[min(failures, len(RESTART_S) - 1)]):
                return
            self._briefing.restarts += 1

    def _run_once(self) -> str:
        """Returns how the process ended."""
        descriptors = (self._far_end.fileno(), self._link.memory_fd, self._listener.fileno())
        command = python_command("edge.daemon.side.loop", "main", *descriptors)
        self._board.heartbeat = 0
        self._briefing.chosen = Chosen(self._keeper.wearer, self._keeper.chosen)
        self._briefing.seats = self._keeper.seats_found
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # a fit must leave a core free
        try:  # a pipe would hold this thread for as long as the process fails to read it
            with open(memory_file(self._briefing.model_dump_json().encode()), "rb") as briefing:
                process = subprocess.Popen(command, stdin=briefing, pass_fds=descriptors, env=env)
        except OSError as error:
            return f"could not start ({error})"
        with closing(Cores(process.pid)) as cores:
            fate = self._watch(process, cores)
        process.kill()
        status = process.wait()
        self._read_messages()
        return fate or f"ended with status {status}"

    def _watch(self, process: subprocess.Popen[bytes], cores: Cores) -> str | None:
        heartbeat, silent_ticks, idle_ticks = 0, 0, -WORKING_TICKS
        while process.poll() is None and time.monotonic() < self._end_by_s:
            cores.review()
            wait_s = TICK_S / 10 if self._closing.is_set() else TICK_S
            if select.select([self._link.channel], [], [], wait_s)[0]:
                self._read_messages()
            elif self._board.heartbeat != heartbeat:
                heartbeat, silent_ticks, idle_ticks = self._board.heartbeat, 0, 0
            elif not self._closing.is_set():
                silent_ticks += 1
                if silent_ticks > GRACE_TICKS:  # looking costs the frame loop some time
                    idle_ticks = min(idle_ticks, 0) if is_working(process.pid) else idle_ticks + 1
                if idle_ticks > STALL_TICKS or silent_ticks > WORKING_TICKS:
                    return "stalled"
        if process.returncode is None and self._briefing.recording.active:
            self.recording_fault = "could not be finished in time, and may lack its end"
            log.warning("The recording %s.", self.recording_fault)
        return None

    def _read_messages(self) -> None:
        while message := self._link.receive():
            match message:
                case Placed(placements):
                    self._keeper.placements = placements
                case Ready():
                    self.ready.set()
                case Failed(text, module):
                    self._failure = (
                        ModuleNotFoundError(text, name=module) if module else OSError(text)
                    )
                case SceneTried(size):
                    self._keeper.resize("scene", size)
                case Chosen(wearer, calibration):
                    self._keeper.choose(wearer, calibration)
                case Seated(eye, seat):
                    self._keeper.seat(eye, seat)
                case Recording():
                    self._briefing.recording = message
                case RecordingBroke(text):
                    self.recording_fault = text
                case Remembered(output, state):
                    self._briefing.remembered[output] = state
                case Reply():
                    self.replies.append(message)
