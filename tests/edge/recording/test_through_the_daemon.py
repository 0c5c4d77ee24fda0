import csv
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.daemon_rig import true_calibration
from calibration.lens import Lens
from calibration.model import MountedCamera
from edge.calibrating.files import save_calibration
from edge.recording.ending import ending_of
from edge.recording.reader import is_recording, open_recording
from firmware_bridge import GazeReader
from tests.edge.daemon.conftest import wait_for
from tests.edge.recording.running import calibration_file, running_daemon

ON_A_SMALL_DISK = """#!/bin/sh
exec unshare -rm sh -c 'mount -t tmpfs -o size=400k none "$0" && exec "$@"' "{}" "{}" "$@"
"""
FAULTY_DISK = """import time
from edge.recording.writer import RecordingWriter
sound = RecordingWriter.add_sample
def add_sample(writer, sample):
    if sample.sequence == 10:
        {}
    sound(writer, sample)
RecordingWriter.add_sample = add_sample
"""


@pytest.fixture
def reader():
    with GazeReader.udp(0, "127.0.0.1", timeout_s=30) as reader:
        yield reader


def recording_daemon(folder, reader, *options):
    sources = "--eye", "sim:", "--eye", "sim:"
    udp = f"127.0.0.1:{reader.port}"
    return running_daemon(*sources, "--record", folder, "--udp", udp, *options)


def test_recording_goes_on_after_the_side_process_dies(tmp_path, reader):
    with recording_daemon(tmp_path, reader) as daemon:
        wait_for(lambda: list(tmp_path.glob("*/left.mkv")))
        os.kill(daemon.ask("status")["side_pid"], signal.SIGKILL)
        wait_for(lambda: len(list(tmp_path.glob("*/left.mkv"))) == 2)
    first, second = map(open_recording, sorted(tmp_path.iterdir()))
    assert first.start_ns < second.start_ns and list(second.samples())


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_moment_costs_under_a_second(tmp_path, reader, seed):
    with recording_daemon(tmp_path, reader, "--scene", "sim:") as daemon:
        side_pid = daemon.ask("status")["side_pid"]
        wait_for(lambda: is_recording(tmp_path) and "scene" in open_recording(tmp_path).cameras)
        time.sleep(random.Random(seed).uniform(1, 2))
        killed_ns = time.monotonic_ns()
        os.kill(side_pid, signal.SIGKILL)
        daemon.process.kill()
    recording = open_recording(tmp_path)
    samples = list(recording.samples())
    sequences = [sample.sequence for sample in samples]
    assert sequences == list(range(sequences[0], sequences[-1] + 1))
    assert killed_ns - samples[-1].capture_ns < 1e9
    for camera in ("right", "left", "scene"):
        assert killed_ns - recording.frame_times(camera)[-1] < 1e9
        assert all(shot.pixels is not None for shot in recording.footage(camera))


def test_a_full_disk_stops_the_recording_but_not_the_gaze(tmp_path, reader, monkeypatch):
    disk, python = tmp_path / "disk", tmp_path / "python"
    disk.mkdir()
    python.write_text(ON_A_SMALL_DISK.format(disk, sys.executable))
    python.chmod(0o700)
    if subprocess.run([python, "-c", ""]).returncode:
        pytest.skip("cannot mount a small disk")
    monkeypatch.setattr(sys, "executable", str(python))
    with recording_daemon(disk, reader) as daemon:
        assert "No space left" in wait_for(lambda: daemon.ask("status")["recording"]["error"])
        full_ns = time.monotonic_ns()
        assert any(sample.capture_ns > full_ns + 5e8 for sample in reader)
        recording = open_recording(Path(f"/proc/{daemon.process.pid}/root{disk}"))
        shots = list(recording.footage("right"))
        assert len(shots) > 3 and all(shot.pixels is not None for shot in shots)
        assert len(list(recording.samples())) > 3
        assert "stopped: No space left on device" in daemon.log
        assert "No space left" in wait_for(lambda: ending_of(recording.folder).reason)


def with_a_disk_that(tmp_path, monkeypatch, fault):
    """Runs a line of Python in the side process, as the eleventh sample is written."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(FAULTY_DISK.format(fault))
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{Path(__file__).parents[3]}")


def test_a_signal_waits_for_a_disk_that_has_paused(tmp_path, reader, monkeypatch):
    with_a_disk_that(tmp_path, monkeypatch, "time.sleep(3)")
    with recording_daemon(tmp_path / "out", reader) as daemon:
        assert any(sample.sequence > 30 for sample in reader)
        daemon.process.terminate()
        assert daemon.process.wait() == 0
    assert len(list(open_recording(tmp_path / "out").samples())) > 30


def test_a_run_whose_recording_broke_off_fails(gazed, tmp_path, monkeypatch):
    with_a_disk_that(tmp_path, monkeypatch, "raise OSError(28, 'No space left')")
    result = gazed("run", "--eye", "sim:", "--record", tmp_path, "--seconds", 2, fails=True)
    assert "is incomplete: No space left" in result.stderr


def test_a_recording_of_the_left_eye_alone_is_timed_and_tracked_at_its_scenes_size(gazed, tmp_path):
    settings = '[cameras.left]\nsource = "sim:"\n[cameras.scene]\nsource = "sim:"'
    (tmp_path / "gazed.toml").write_text(settings)
    folder = tmp_path / "recordings"
    with running_daemon("--config", tmp_path / "gazed.toml", "--record", folder) as daemon:
        wait_for(lambda: daemon.ask("status")["samples"] > 30)
    gazed("bench", "--eye", folder, "--seconds", 0.05, "--backend", "onnxruntime")

    def track(size, fails):
        fields = {"lens": Lens.from_fov(size, 70), "views": {"scene": MountedCamera(size=size)}}
        save_calibration(
            path := tmp_path / "c.json", true_calibration(192).model_copy(update=fields)
        )
        out = tmp_path / "out.csv"
        return gazed("track", folder, "--calibration", path, "--out", out, fails=fails)

    width, height = open_recording(folder).scene_size
    # In another mode the camera may see more, and this recording has no lens to tell.
    assert f"is now {width}×{height}" in track((2 * width, 2 * height), fails=True).stderr
    track((width, height), fails=False)
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert any(row["gaze_x"] for row in rows)


def test_a_recording_is_a_source(gazed, tmp_path, reader):
    folder = tmp_path / "recordings"
    with recording_daemon(folder, reader, "--calibration", calibration_file(tmp_path)):
        assert any(sample.sequence > 60 for sample in reader)
    recording = open_recording(folder)
    assert recording.info["model"]["sha256"]
    assert recording.info["settings"]["cameras"]["left"]["source"] == "sim:"

    tracks = []
    for name in ("first.csv", "second.csv"):
        gazed("track", folder, "--out", tmp_path / name)
        tracks.append(list(csv.DictReader((tmp_path / name).read_text().splitlines())))
    assert tracks[0] == tracks[1] and len(tracks[0]) == len(recording.frame_times("right"))
    assert any(row["gaze_x"] for row in tracks[0])  # by the stored calibration

    gazed("run", "--eye", folder, "--eye", folder, "--record", tmp_path / "replay")
    replay = open_recording(tmp_path / "replay")
    for eye in ("left", "right"):
        original = {shot.jpeg for shot in recording.footage(eye)}
        assert {shot.jpeg for shot in replay.footage(eye)} <= original
    assert any(sample.valid for sample in replay.samples())
