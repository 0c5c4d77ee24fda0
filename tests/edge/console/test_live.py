import base64
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge.console import live
from edge.core.frame import Frame
from edge.core.view import View
from firmware_bridge.sample import EyeSample, EyeState, GazeSample

EYE = EyeSample(EyeState.OPEN, 30, 20, 12, 10, 0, 1)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now_s=100.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr(live, "time", clock)
    return clock


def frame(capture_ns, shape=(40, 60)):
    return Frame(np.full(shape, capture_ns, np.uint8), capture_ns, capture_ns, 0)


def decoded(camera):
    return cv2.imdecode(np.frombuffer(base64.b64decode(camera["jpeg"]), np.uint8), 0)


def test_frames_are_wanted_only_while_a_page_asks(clock):
    view = live.LiveView({"left": View()})
    assert not view.watched
    view.view()
    assert view.watched
    clock.now_s += 11
    assert not view.watched


def test_an_outline_goes_with_its_own_frame(clock):
    view = live.LiveView({"left": View()})
    view.add_frame("left", frame(10))
    view.add_sample(GazeSample(0, 10, left=EYE))
    view.add_frame("left", frame(200))
    left = view.view()["cameras"]["left"]
    assert left["eye"]["x"] == 30 and decoded(left).mean() == pytest.approx(10, abs=2)


def test_old_pictures_and_old_gaze_are_not_shown(clock):
    view = live.LiveView({"left": View()})
    view.add_frame("scene", frame(10, (1080, 1920, 3)))
    view.add_sample(GazeSample(0, 10, gaze_x=5, gaze_y=6))
    view.add_sample(GazeSample(1, 90, gaze_x=7, gaze_y=8))  # later than the scene's picture
    scene = view.view()["cameras"]["scene"]
    assert scene["size"] == (1920, 1080) and decoded(scene).shape == (540, 960)
    assert view.view()["gaze"]["x"] == 5
    clock.now_s += 1.5
    assert view.view() == {"gaze": None, "cameras": {}}


def test_advice_is_about_the_eyes_own_half(clock):
    view = live.LiveView({"left": View(half="right"), "right": View()})
    for camera in ("left", "right"):
        view.add_frame(camera, frame(10))
    at_the_seam = EyeSample(EyeState.OPEN, 31, 20, 12, 10, 0, 1)
    view.add_sample(GazeSample(0, 10, left=at_the_seam, right=at_the_seam))
    cameras = view.view()["cameras"]
    assert "left edge" in cameras["left"]["advice"][0]["text"]
    assert cameras["right"]["advice"][0]["good"]
    assert cameras["left"]["eye"]["x"] == 31
