"""The client, against a real daemon."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from benchmarks.client import OFFSET_S, SlowLink, own_clock
from benchmarks.daemon_rig import HEADSET, true_calibration
from edge.calibrating.files import save_calibration
from edge.recording.reader import open_recording
from edge.simulator.headset import VirtualHeadset
from firmware_bridge import GazeClient, ProcedureFailed
from firmware_bridge.clock import ClockOffset
from tests.edge.daemon.conftest import wait_for
from tests.edge.recording.running import running_daemon

TOKEN = "a-token-of-some-length"
SCENE_DELAY_S = 0.03
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def daemon(tmp_path):
    source = f"sim:eye_hz=23,scene_hz=10,task=explore,start_ns={time.monotonic_ns()}"
    calibration = true_calibration(192).model_copy(update={"scene_delay_s": SCENE_DELAY_S})
    save_calibration(tmp_path / "true.json", calibration)
    (settings := tmp_path / "gazed.toml").write_text(
        f'[console]\nport = 0\ntoken = "{TOKEN}"\n[recording]\nfolder = "recordings"\n'
        '[calibration]\nfile = "true.json"\n'
    )
    with running_daemon("--config", settings, "--eye", source, "--scene", source) as daemon:
        daemon.url, daemon.headset = daemon.ask("status")["console"], VirtualHeadset(source)
        yield daemon


def test_frames_times_and_annotations_through_a_slow_network(daemon):
    with closing(SlowLink(urlsplit(daemon.url).port, 0.02, 0.002)) as link:
        client = GazeClient(link.address, TOKEN, own_clock)
        folder = Path(client.start_recording("walk"))
        first_ns = next(client.samples()).sample.capture_ns
        stream = (it for it in client.frames() if it.time_s > first_ns / 1e9 + OFFSET_S + 0.2)
        frames = list(islice(stream, 15))
        wait_for(lambda: abs(next(client.samples()).time_s - own_clock()) < 5)
        wait_for(lambda: next(stream) and abs(client.to_own_time(0) - OFFSET_S) < 0.001)
        client.annotate("grasp", said_s := own_clock() - 1, duration_s=0.5, hand="left")
        client.stop_recording()
    daemon.process.terminate()
    daemon.process.wait()

    recording, headset = open_recording(folder), daemon.headset
    samples = list(recording.samples())
    assert np.diff([frame.number for frame in frames]).min() >= 1
    for frame in frames:
        exposure_ns = headset.capture_ns("scene", frame.number) - SCENE_DELAY_S * 1e9
        assert frame.time_s == pytest.approx(exposure_ns / 1e9 + OFFSET_S, abs=0.02)
        nearest = min(samples, key=lambda it: abs(it.capture_ns - exposure_ns))
        if abs(nearest.capture_ns - exposure_ns) < 0.1e9:
            assert frame.sample.sequence == nearest.sequence
            assert frame.gaze == pytest.approx(
                (nearest.gaze_x, nearest.gaze_y) if nearest.valid else None, abs=0.01
            )
    shown = headset.pixels("scene", frames[0].number / 10)
    assert frames[0].size == shown.shape[1::-1]
    assert np.abs(np.atleast_3d(shown) - frames[0].pixels.astype(float)).mean() < 3
    (annotation,) = recording.annotations()
    assert annotation.details == {"label": "grasp", "duration_s": 0.5, "hand": "left"}
    assert annotation.time_ns / 1e9 == pytest.approx(said_s - OFFSET_S, abs=0.005)


def test_refusals_a_stalled_client_and_a_restart(daemon):
    address = urlsplit(daemon.url).netloc
    with pytest.raises(ValueError, match="token"):
        GazeClient(address)
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port)) as stranger:
        stranger.sendall(f"GET /api/frames HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
        assert b" 401 " in stranger.recv(100)

    client = GazeClient(daemon.url, patience_s=60)
    with pytest.raises(ValueError, match="cannot name"):
        client.start_recording("../outside")
    with pytest.raises(ValueError, match="another clock"):
        client.annotate("late", time.time())
    with pytest.raises(ValueError, match="not in view"):
        client.calibrate([(0.1, 0.1, 2.0)])  # metres
    assert client.status()["calibration"]["result"]["cause"] == "cancelled"
    with pytest.raises(ProcedureFailed) as failure:
        client.calibrate([])
    assert failure.value.report["cause"] == "no_targets"

    stalled, newest, frames = client.frames(), client.frames(newest=True), client.frames()
    first, _ = next(stalled), next(newest)
    last = list(islice(frames, 20))[-1]
    assert next(newest).number >= last.number
    assert next(stalled).number > first.number

    os.kill(daemon.ask("status")["side_pid"], signal.SIGKILL)
    killed_s = time.perf_counter()
    assert next(it for it in frames if it.time_s > killed_s).number > last.number
    assert client.status()["side_restarts"] == 1
    daemon.process.terminate()
    daemon.process.wait()
    assert not list(client.samples(timeout_s=0.3))
    with pytest.raises(ConnectionError, match="--console"):
        GazeClient(daemon.url, patience_s=0)


def test_the_robot_example_saves_what_is_looked_at(daemon, tmp_path):
    command = [sys.executable, EXAMPLES / "robot.py", daemon.url, tmp_path / "seen", "3"]
    lines = subprocess.check_output(command, text=True).splitlines()
    errors_px = []
    for words in map(str.split, lines):
        time_s = daemon.headset.time_s(time.monotonic_ns()) - time.time() + float(words[1])
        looked_px = float(words[-2].rstrip(",")), float(words[-1])
        errors_px.append(np.hypot(*np.subtract(looked_px, daemon.headset.truth(time_s).gaze_px)))
    assert np.median(errors_px) < np.radians(3) * HEADSET.lens.camera_matrix[0][0]
    patches = [cv2.imread(str(path)) for path in (tmp_path / "seen").iterdir()]
    assert [patch.shape for patch in patches] == [(160, 160, 3)] * 3


def test_the_offset_outlasts_jitter_drift_and_a_restart():
    offset, draw = ClockOffset(), random.Random(0).expovariate
    for step in range(600):
        asked_s = step / 10
        true_s = (500 if step < 300 else -7) + 50e-6 * asked_s
        received_s = asked_s + 0.02 + draw(1 / 0.004)
        offset.add(asked_s, received_s + true_s, received_s + true_s, received_s + 0.02 + draw(250))
        if not offset.lacking(asked_s + 0.1):
            assert offset.offset_s == pytest.approx(true_s, abs=0.001)
    assert not offset.lacking(60) and offset.lacking(70)


@pytest.mark.parametrize("address", ["", "https://127.0.0.1", "127.0.0.1:port", "127.0.0.1:99999"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        GazeClient(address)


def test_it_needs_neither_numpy_nor_opencv():
    code = "from firmware_bridge import GazeClient; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cv2"} & set(modules)
