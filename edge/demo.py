"""A real daemon on the virtual headset, and its stream's score against the truth."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge.calibrating.settings import CalibrationSettings
from edge.core.processes import python_command
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from firmware_bridge import GazeReader, GazeSample, NoGaze

SILENCE_S = 180.0  # an emulated machine takes a minute to start the daemon


def calibrate_virtual_wearer(folder: Path) -> int:
    """Stores a wearer's calibration, and returns the eye frame rate that this machine can draw."""
    started_s = time.monotonic()
    headset = VirtualHeadset("sim:eye_hz=30,scene_hz=15")
    rehearsal = Rehearsal(headset, CalibrationSettings(folder=folder / "wearers"))
    if not (result := rehearsal.perform("calibrate", wearer="virtual"))["ok"]:
        raise RuntimeError(f"the calibration was refused: {result['message']}")
    affordable_hz = rehearsal.time_s * headset.options.eye_hz / (time.monotonic() - started_s)
    return min(max(round(affordable_hz / 2), 5), 60)


def score(samples: list[GazeSample], headset: VirtualHeadset) -> dict[str, Any]:
    """Every sample that claims gaze counts, in saccades and under moving lids too."""
    errors_deg = headset.errors_deg(samples)
    closed = np.array([sample.reason is NoGaze.CLOSED for sample in samples])
    p50, p99 = np.percentile([sample.latency_ns / 1e6 for sample in samples], [50, 99]).tolist()
    return {
        "accuracy_deg": round(float(errors_deg.mean()), 3),
        "samples": len(samples),
        "valid_samples": len(errors_deg),
        "blinks": int((closed[1:] & ~closed[:-1]).sum()),
        "latency_ms": {"p50": round(p50, 2), "p99": round(p99, 2)},
    }


@contextmanager
def running_daemon(
    folder: Path, options: list[tuple[str, Any]]
) -> Iterator[subprocess.Popen[bytes]]:
    """`gazed run`, with wearers of its own, so that the user's calibrations stay as they are."""
    settings = folder / "gazed.toml"
    settings.write_text('[calibration]\nfolder = "wearers"\n')
    command = python_command("edge.cli", "main", "run", f"--config={settings}")
    command += [f"--{name}={value}" for name, value in options if value is not None]
    with (folder / "log").open("wb") as log, subprocess.Popen(command, stderr=log) as daemon:
        try:
            yield daemon
        finally:
            daemon.terminate()


def stream_of(
    reader: GazeReader, daemon: subprocess.Popen[bytes], log: Path
) -> Iterator[GazeSample]:
    gaze_s = time.monotonic()
    while daemon.poll() is None and time.monotonic() - gaze_s < SILENCE_S:
        if sample := reader.read(0.2):
            gaze_s = time.monotonic() if sample.valid else gaze_s
            yield sample
    said = log.read_text().strip().rpartition("Error: ")[2]
    raise RuntimeError(said if daemon.returncode else f"the daemon sends no gaze. It said: {said}")
