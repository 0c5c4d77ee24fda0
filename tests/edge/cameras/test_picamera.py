"""picamera2 runs only on a Pi. This stand-in follows the source of its version 0.3.38."""

import sys
import time
from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from tests.edge.cameras.frames import camera


class Picamera2:
    def __init__(self, camera_num=0):
        if camera_num:
            raise RuntimeError(f"No camera number {camera_num} found")
        self.camera_controls = {"FrameDurationLimits": (4000, 10**6, 33333)}
        self.jobs, self.held, self.is_open = [], 0, True
        Picamera2.latest = self

    def create_preview_configuration(self, main, buffer_count=4):
        return {"main": main}

    def configure(self, camera_config):
        self.camera_configuration = lambda: camera_config

    def set_controls(self, controls):
        self.controls = controls

    def start(self):
        self.started = True

    def capture_request(self, wait=None):
        assert self.started and wait is False
        self.jobs.append(Future())
        return self.jobs[-1]

    def wait(self, job, timeout=None):
        return job.result(timeout)

    def cancel_all_and_flush(self):
        self.jobs.clear()

    def close(self):
        assert not self.jobs, "stopping would wait behind the pending capture"
        self.is_open = False

    def expose(self, stamp_ns):
        main = self.camera_configuration()["main"]
        width, height = main["size"]
        array = np.full((height, width, 3), 90, np.uint8)
        if main["format"] == "YUV420":
            array = np.zeros((height * 3 // 2, 256), np.uint8)
            array[:height, :width] = 90
        self.held += 1
        request = SimpleNamespace(
            make_array=lambda name: array,
            get_metadata=lambda: {"SensorTimestamp": stamp_ns, "FrameDuration": 5000},
            release=lambda: setattr(self, "held", self.held - 1),
        )
        self.jobs.pop(0).set_result(request)


@pytest.fixture(autouse=True)
def library(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))


@pytest.mark.parametrize("colour", [False, True])
def test_frames_are_cut_from_their_padding_numbered_and_released(colour):
    settings = {"width": 200, "height": 100, "fps": 200, "exposure_us": 900, "gain": 2}
    with closing(camera("picamera:0", colour, **settings)) as source:
        pi, frames, start_ns = Picamera2.latest, [], time.monotonic_ns()
        for offset_ms in (0, 5, 20):
            assert source.read(0.001) is None and source.read(0.001) is None
            pi.expose(start_ns + offset_ms * 10**6)
            frames.append(source.read(1))
        source.read(0.001)
    assert [frame.sequence for frame in frames] == [0, 1, 4]
    assert frames[0].pixels.shape[:2] == (100, 200) and (frames[0].pixels == 90).all()
    assert pi.controls == {
        "FrameDurationLimits": (5000, 5000),
        "ExposureTime": 900,
        "AnalogueGain": 2,
    }
    assert (pi.held, pi.is_open) == (0, False)


def test_too_high_a_rate_is_refused():
    with pytest.raises(ValueError, match="only 250 Hz"):
        camera("picamera:0", fps=400)
    assert not Picamera2.latest.is_open


def test_a_missing_camera_can_be_retried():
    with pytest.raises(OSError, match="No camera number 3"):
        camera("picamera:3")
