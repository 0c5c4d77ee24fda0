"""Puts the fast process together, runs it, and takes it apart."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict

from edge.calibrating.keeper import Keeper
from edge.calibrating.wearers import Wearers
from edge.cameras.claims import claim
from edge.daemon import control_socket
from edge.daemon.fast.loop import FrameLoop
from edge.daemon.fast.senders import Senders
from edge.daemon.fast.supervisor import SideProcess
from edge.daemon.fast.systemd import Systemd
from edge.daemon.messages import Briefing, Recording, Report
from edge.daemon.mounting import (
    as_recorded,
    checked_eyes,
    devices_of,
    first_calibration,
    scene_lenses,
)
from edge.daemon.process import ask_for_short_turns, settle_memory, tune_process
from edge.daemon.settings import Settings
from edge.inference.backends import Backend, choose_backend
from edge.models.manifest import read_manifest
from edge.pipeline.pipeline import Pipeline
from edge.sources.footage import recording_of
from edge.sources.replay import open_eyes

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
        wearer = Wearers(settings.calibration.folder).current(settings.calibration)
        keeper = Keeper(
            settings.rig.name,
            devices_of(settings),
            first_calibration(settings),
            wearer,
            lenses=scene_lenses(settings),
        )
        keeper.check_fit(checked_eyes(settings))
        senders = stack.enter_context(closing(Senders(settings)))
        systemd = stack.enter_context(closing(Systemd()))
        backend = choose_backend(settings.backend, settings.models_in_use)

        stop = Stop()
        listener = stack.enter_context(control_socket.listening())
        side = SideProcess(_briefing(settings, backend), keeper, listener)
        stack.callback(side.close)
        pipeline = Pipeline(
            settings.rig,
            settings.views,
            keeper,
            models=backend.models,
            open_runner=backend.open_runner,
            smoothing=settings.smoothing,
        )
        stack.callback(pipeline.close)
        settle_memory()

        # What a file has played cannot be caught up with, and a recording must begin whole.
        files = [name for name, camera in cameras.named.items() if camera.is_file]
        if "scene" in files:
            _wait_until(lambda: side.scene_is_open, side, stop)
        elif settings.recording.at_start or (files and keeper.chosen and keeper.chosen.memories):
            _wait_until(side.ready.is_set, side, stop)
        ask_for_short_turns()
        in_step = files[1:] or any(map(recording_of, cameras.eyes.values()))  # with its notices
        eyes = open_eyes(cameras.eyes, side.start_ns if in_step else None, systemd.present)
        stack.callback(eyes.close)
        loop = FrameLoop(eyes, pipeline, keeper, senders, side, backend)
        _wait_until(lambda: eyes.files_are_open, side, stop)
        start_ns = time.monotonic_ns() + FILE_LEAD_NS
        side.start(start_ns)
        if seconds is not None:
            stop.at_s = start_ns / 1e9 + seconds
        log.info(
            "Tracking on %s%s.", backend.description, "" if keeper.chosen else ", uncalibrated"
        )
        systemd.ready()
        loop.run(systemd, stop)

        systemd.stopping()
        side.hang_up(promptly=stop.signalled)
        eyes.close()
        while not side.ended(0.05):
            if stop.signalled:
                side.hang_up(promptly=True)
        for reply in side.replies:  # such as that a calibration was cut short
            senders.reply(reply)
        side.check()
        log.info("%s", loop.summary())
        if side.recording_fault and settings.recording.at_start and not stop.signalled:
            raise OSError(f"the recording {side.recording_fault}")


def _wait_until(condition: Callable[[], bool], side: SideProcess, stop: Stop) -> None:
    while not (stop() or condition()):
        side.check()
        time.sleep(0.005)


def _devices(settings: Settings) -> set[str]:
    """Each by its node and by the link that the settings use, as a late device has no node yet."""
    cameras = settings.cameras.named.values()
    paths = [camera.target for camera in cameras if camera.device]
    paths += [settings.serial.device] if settings.serial else []
    others = {f"{it.kind}:{it.target}" for it in cameras if it.kind in ("argus", "picamera", "uvc")}
    return {name(path) for path in paths for name in (os.path.realpath, os.path.abspath)} | others


def _briefing(settings: Settings, backend: Backend) -> Briefing:
    return Briefing(
        settings=settings,
        pid=os.getpid(),
        started_ns=time.monotonic_ns(),
        models={"folder": str(backend.models), **asdict(read_manifest(backend.models))},
        recording=Recording(settings.recording.at_start),
        report=Report(backend.description),
    )
