"""Puts the fast process together, runs it, and takes it apart."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cache, partial
from socket import socket

from calibration.model import Calibration
from edge.cameras.claims import claim
from edge.daemon import control_socket
from edge.daemon.briefing import Briefing
from edge.daemon.fast.loop import FrameLoop
from edge.daemon.fast.senders import Senders
from edge.daemon.fast.supervisor import SideProcess
from edge.daemon.fast.systemd import Systemd
from edge.daemon.gaze import Gaze
from edge.daemon.mounting import as_recorded, first_calibration
from edge.daemon.process import ask_for_short_turns, settle_memory, tune_process
from edge.daemon.settings import Settings
from edge.daemon.webcam import Webcam
from edge.inference.backends import Backend, choose_backend
from edge.models.manifest import read_manifest
from edge.sources.eye_feeds import Eyes
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import open_face_tracker, open_tracker

log = logging.getLogger(__name__)

FILE_LEAD_NS = 10_000_000  # for every file's thread to learn of the start


class Stop:
    """Becomes true on SIGTERM or Ctrl-C, or when the time is up."""

    def __init__(self) -> None:
        self.signalled = False
        self.at_s = float("inf")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "signalled", True))

    def __call__(self) -> bool:
        return self.signalled or time.monotonic() >= self.at_s


def run_daemon(settings: Settings, seconds: float | None = None) -> None:
    """Streams until a signal, the end of the eye files, or `seconds`."""
    tune_process()
    settings = as_recorded(settings)
    cameras = settings.cameras
    with ExitStack() as stack:
        for device in _devices(settings):
            stack.enter_context(claim(device))
        calibration = first_calibration(settings)
        senders = stack.enter_context(closing(Senders(settings)))
        systemd = stack.enter_context(closing(Systemd()))
        backend = choose_backend(settings.backend, settings.models_in_use)

        stop = Stop()
        listener = stack.enter_context(control_socket.listening())
        side = stack.enter_context(closing(_spawn_side(settings, backend, calibration, listener)))
        source, open_one = _tracking(settings, backend)
        trackers = {eye: stack.enter_context(closing(open_one())) for eye in cameras.eyes}
        settle_memory()

        # What a file has played cannot be caught up with, and a recording must begin whole.
        files = [name for name, camera in cameras.named.items() if camera.is_file]
        if "scene" in files:
            _wait_until(lambda: side.scene_is_open, side, stop)
        elif settings.recording.at_start:
            _wait_until(side.ready.is_set, side, stop)
        ask_for_short_turns()
        eyes = source(settings, trackers, side.start_ns if files[1:] else None, systemd.present)
        stack.callback(eyes.close)
        loop = FrameLoop(eyes, Gaze(settings, calibration), senders, side, settings.smoothing)
        _wait_until(lambda: eyes.files_are_open, side, stop)
        start_ns = time.monotonic_ns() + FILE_LEAD_NS
        side.start(start_ns)
        if seconds is not None:
            stop.at_s = start_ns / 1e9 + seconds
        log.info("Tracking on %s%s.", backend.description, "" if calibration else ", uncalibrated")
        systemd.ready()
        loop.run(systemd, stop)

        systemd.stopping()
        side.hang_up(promptly=stop.signalled)
        eyes.close()
        while not side.ended(0.05):
            if stop.signalled:
                side.hang_up(promptly=True)
        side.check()
        log.info("%s", loop.summary())
        if side.recording_fault and settings.recording.at_start and not stop.signalled:
            raise OSError(f"the recording {side.recording_fault}")


def _wait_until(condition: Callable[[], bool], side: SideProcess, stop: Stop) -> None:
    while not (stop() or condition()):
        side.check()
        time.sleep(0.005)


def _tracking(settings: Settings, backend: Backend) -> tuple[type[Eyes], Callable[[], Tracker]]:
    open_runner = cache(backend.open_runner)  # both eyes share each network, and so its launch
    if settings.face:
        detector = settings.face_detector
        return Webcam, partial(open_face_tracker, backend.models, open_runner, detector)
    return Eyes, partial(open_tracker, backend.models, open_runner)


def _devices(settings: Settings) -> set[str]:
    """Each under one name, whichever link the settings use."""
    cameras = settings.cameras.named.values()
    devices = {str(camera.device) for camera in cameras if camera.device}
    devices |= {f"{it.kind}:{it.target or 0}" for it in cameras if it.kind in ("argus", "picamera")}
    return devices | ({os.path.realpath(settings.serial.device)} if settings.serial else set())


def _spawn_side(
    settings: Settings, backend: Backend, calibration: Calibration | None, listener: socket
) -> SideProcess:
    briefing = Briefing(
        settings=settings,
        pid=os.getpid(),
        started_ns=time.monotonic_ns(),
        backend=backend.description,
        models={"folder": str(backend.models), **asdict(read_manifest(backend.models))},
        calibration=calibration,
        wearer=settings.calibration.wearer,
        recording=settings.recording.at_start,
    )
    return SideProcess(briefing, listener)
