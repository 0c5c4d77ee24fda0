"""Against the kernel's vivid driver, which vivid.sh provides in a virtual machine."""

import gc
import os
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import videodev2 as v4l2

from edge.cameras.discovery import find_cameras
from edge.cameras.frame import CorruptFrame
from edge.cameras.starter import starter_settings
from edge.cameras.v4l2_device import Device
from edge.daemon.settings import load_settings
from tests.edge.cameras.frames import camera, next_frame

NAMES = sorted(Path("/sys/class/video4linux").glob("video*/name"))
NODES = [f"/dev/{name.parent.name}" for name in NAMES if name.read_text().startswith("vivid")]
MODE = {"width": 320, "height": 180, "fps": 10}

pytestmark = pytest.mark.skipif(len(NODES) < 2, reason="run tests/edge/cameras/vivid.sh")


def control(name, value=None, node=None):
    """Sets one of vivid's controls by name, and returns its value."""
    with closing(Device(node or NODES[0])) as device:
        query = v4l2.v4l2_query_ext_ctrl()
        while query.name.decode() != name:
            query.id |= v4l2.V4L2_CTRL_FLAG_NEXT_CTRL
            device.call(v4l2.VIDIOC_QUERY_EXT_CTRL, query)
        request = v4l2.VIDIOC_G_CTRL if value is None else v4l2.VIDIOC_S_CTRL
        return device.call(request, v4l2.v4l2_control(query.id, value or 0)).value


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("name", ["grey", "yuyv", "y10", "y16"])
def test_each_format_shows_the_colour_bars(name, colour):
    with closing(camera(NODES[0], colour, format=name, **MODE)) as source:
        pixels = next_frame(source).pixels
    assert pixels.shape == ((180, 320, 3) if colour else (180, 320))
    bars = pixels[170, 20::40].astype(int)
    if colour and name == "yuyv":
        assert [tuple(bar > 100) for bar in bars[5:7]] == [(0, 0, 1), (1, 0, 0)]  # red, blue
    else:
        assert (np.diff(bars, axis=0) < 0).all() and bars.max() > 170 and bars.min() < 20


def test_frames_carry_the_drivers_times_and_numbers():
    with closing(camera(NODES[0], **MODE)) as source:
        frames = [next_frame(source) for _ in range(8)]
    assert all(frame.capture_ns <= frame.arrival_ns for frame in frames)
    assert any(frame.capture_ns < frame.arrival_ns for frame in frames)
    steps = frames[-1].sequence - frames[1].sequence
    assert (frames[-1].capture_ns - frames[1].capture_ns) / steps == pytest.approx(1e8, rel=0.2)


@pytest.mark.parametrize("pause_s", [0.35, 1.5])
def test_a_late_reader_gets_a_new_frame_and_a_gap(pause_s):
    with closing(camera(NODES[0], **MODE)) as source:
        first = next_frame(source)
        time.sleep(pause_s)
        second = next_frame(source)
    assert second.sequence - first.sequence >= pause_s * 10 - 1


def test_stamps_on_another_clock_are_not_believed():
    control("Wrap Timestamp", 1)
    with closing(camera(NODES[0], **MODE)) as source:
        frames = [next_frame(source) for _ in range(4)]
    control("Wrap Timestamp", 0)
    assert not source._clock.is_ours
    assert all(0 <= frame.arrival_ns - frame.capture_ns <= 5e8 for frame in frames)


def test_gain_is_set_and_what_cannot_be_is_refused():
    camera(NODES[0], gain=77).close()
    assert (control("Gain"), control("Gain, Automatic")) == (77, 0)
    with pytest.raises(ValueError, match="give 0 to 255"):
        camera(NODES[0], gain=999)
    with pytest.raises(ValueError, match="no control for exposure_us"):
        camera(NODES[0], exposure_us=500)


def test_controls_are_set_and_listed_by_name():
    with closing(camera(NODES[0], controls={"brightness": 99, "hue": -5}, **MODE)) as source:
        next_frame(source)
        listed = find_cameras()[0].describe(controls=True)
    camera(NODES[0], controls={"brightness": 128, "hue": 0}).close()
    assert "brightness = 99 (0 to 255, default 128, code 0x00980900)" in listed
    assert "hue = -5 " in listed and "integer_64_bits = 0 " in listed and "string" not in listed
    with pytest.raises(ValueError, match=r"no control for controls\.brihgtness"):
        camera(NODES[0], controls={"brihgtness": 1})


@pytest.mark.parametrize("wish", [{"width": 333, "height": 180}, {"fps": 200}, {"format": "mjpeg"}])
def test_a_missing_mode_lists_the_others_and_leaks_nothing(wish):
    gc.collect()  # or what earlier tests left open may be closed in between
    descriptors = os.listdir("/proc/self/fd")
    with pytest.raises(ValueError, match=r"no mode with .* grey 640×360 at"):
        camera(NODES[0], **wish)
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_busy_camera_says_so():
    with closing(camera(NODES[0])), pytest.raises(OSError, match="busy; stop the program"):
        camera(NODES[0])


def test_a_damaged_frame_is_reported_and_reading_goes_on():
    with closing(camera(NODES[0], **MODE)) as source:
        with pytest.raises(CorruptFrame):
            for _ in range(20):
                control("Inject V4L2_BUF_FLAG_ERROR", 1)
                next_frame(source)
        assert next_frame(source).pixels.any()


def test_a_stall_times_out():
    with closing(camera(NODES[0], **MODE)) as source:
        control("Percentage of Dropped Buffers", 100)
        frames = [source.read(0.2) for _ in range(4)]
        control("Percentage of Dropped Buffers", 0)
        assert frames[-1] is None and next_frame(source)


def test_a_failed_stream_works_again_once_reopened():
    with closing(camera(NODES[0], **MODE)) as source, pytest.raises(OSError, match="reconnect"):
        control("Inject Fatal Streaming Error", 1)
        next_frame(source)
    with closing(camera(NODES[0], **MODE)) as source:
        assert next_frame(source)


def test_starter_settings_open_by_stable_names(tmp_path):
    links = Path("/dev/v4l/by-path")
    link = links / "platform-vivid-video-index0"
    if not links.exists():  # the virtual machine has no udev
        links.mkdir(parents=True)
        link.symlink_to(NODES[0])
    path = tmp_path / "headset.toml"
    path.write_text(starter_settings([found for found in find_cameras() if "vivid" in found.name]))
    right = load_settings(path).cameras.right
    assert right.source.startswith(str(links))
    with closing(camera(**right.model_dump())) as source:
        assert next_frame(source).pixels.shape == (right.height, right.width)


def test_unplugging_is_an_error():
    with closing(camera(NODES[1], **MODE)) as source:
        next_frame(source)
        control("Disconnect", 1, NODES[1])
        with pytest.raises(OSError, match="check the cable"):
            next_frame(source)
