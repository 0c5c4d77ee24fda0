"""picamera2 runs only on a Pi. This stand-in follows the source of its version 0.3.38."""

import os
import sys
import time
from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from tests.edge.cameras.frames import camera


class Picamera2:
    @staticmethod
    def global_camera_info():
        places = {"ov9281": "/base/i2c@0", "busy": "/base/i2c@1", "webcam": "/base/usb@0"}
        return [{"Model": model, "Id": place} for model, place in places.items()]

    def __init__(self, camera_num=0):
        reading, self.notifyme_w = os.pipe()
        os.close(reading)
        self.is_open = False
        if camera_num:
            cause = RuntimeError("Failed to acquire camera: Device or resource busy")
            raise RuntimeError("Camera __init__ sequence did not complete.") from cause
        self.camera_controls = {
            "FrameDurationLimits": (4000, 10**6, 33333),
            "ExposureTime": (9, 10**6, 20000),
            "AnalogueGain": (1.0, 15.9, 1.0),
        }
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
        os.close(self.notifyme_w)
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


@pytest.mark.parametrize(
    ("number", "cause"), [(1, "resource busy"), (2, "no such sensor"), (3, "no such sensor")]
)
def test_a_busy_or_missing_sensor_can_be_retried_for_ever(number, cause):
    descriptors = len(os.listdir("/proc/self/fd"))
    with pytest.raises(OSError, match=cause):
        camera(f"picamera:{number}")
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_an_exposure_longer_than_the_frame_is_not_cut_in_silence(caplog):
    camera("picamera:0", fps=200, exposure_us=6000, gain=2).close()
    assert caplog.messages == ["picamera:0 keeps its exposure_us within 9 to 5000."]
