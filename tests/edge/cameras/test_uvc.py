"""Against the real libuvc. Only the bus below it is stood in for, by libusb.c."""

import ctypes.util
import shutil
import struct
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from edge.cameras import libuvc
from edge.daemon.settings import load_settings
from edge.sources.cameras import open_camera
from tests.edge.cameras.frames import camera, jpeg, next_frame
from tests.edge.cameras.usb_bus import (
    EYE,
    PROCESSING_UNIT,
    SENSOR_UNIT,
    plug,
    plug_pupil_core,
    video_function,
)

HERE = Path(__file__).parent
RIGHT = "uvc:Pupil Cam2 ID0"
LEVELS = {"scene": 200, "right": 60, "left": 120}
EXPOSURE_MODE, EXPOSURE = (SENSOR_UNIT, 2), (SENSOR_UNIT, 4)
GAIN, SATURATION, GAMMA = ((PROCESSING_UNIT, selector) for selector in (4, 7, 9))
COMMIT = 0, 2

pytestmark = pytest.mark.skipif(
    not (ctypes.util.find_library("uvc") and Path("/usr/include/libusb-1.0").exists()),
    reason="needs libuvc0 and libusb-1.0-0-dev",
)


@pytest.fixture(scope="module")
def libusb(tmp_path_factory):
    library = tmp_path_factory.mktemp("libusb") / "libusb-1.0.so.0"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "libusb.c"], check=True)
    return library


@pytest.fixture
def core(libusb, sysfs, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libusb.parent))
    monkeypatch.setenv("USB_DEVICES", str(sysfs / "bus/usb/devices"))
    folders = plug_pupil_core(sysfs)
    for name, folder in folders.items():
        (folder / "frame.jpg").write_bytes(jpeg(LEVELS[name]))
    return folders


def last_set(folder, control):
    lines = (line.split() for line in (folder / "requests").read_text().splitlines())
    return {(int(unit), int(key)): bytes.fromhex(data) for unit, key, data in lines}.get(control)


def numbers_set(folder, *controls):
    return [int.from_bytes(last_set(folder, control), "little") for control in controls]


def reserved(folder):
    return int((folder / "reserved").read_text())


def test_the_example_opens_all_three_cameras_on_one_hub_as_capture_does(core):
    cameras = load_settings(HERE.parents[2] / "examples/pupil-core.toml").cameras.named
    with ExitStack() as stack:
        opened = {
            name: stack.enter_context(closing(open_camera(settings, name == "scene")))
            for name, settings in cameras.items()
        }
        for name, source in opened.items():
            first, second = next_frame(source), next_frame(source)
            assert second.jpeg == jpeg(LEVELS[name]) and second.sequence > first.sequence
            assert first.capture_ns < second.capture_ns < second.arrival_ns
        assert [reserved(folder) for folder in core.values()] == [1600, 256, 256]
    for eye in (core["right"], core["left"]):
        assert numbers_set(eye, EXPOSURE_MODE, EXPOSURE, GAMMA, SATURATION) == [1, 28, 200, 0]
    assert last_set(core["scene"], EXPOSURE) is None
    # The size, the interval and the camera's own figure for its packets.
    assert struct.unpack("<3xBI14xI", last_set(core["scene"], COMMIT)) == (2, 333_333, 3072)
    assert all(not reserved(it) and (it / "given_back").exists() for it in core.values())


def test_settings_override_captures_values(core):
    light = {"exposure_us": 1500, "gain": 7, "controls": {"gamma": 100}}
    camera("uvc:1-1.2", width=400, height=400, **light).close()
    assert numbers_set(core["right"], EXPOSURE, GAIN, GAMMA) == [15, 7, 100]


@pytest.mark.parametrize(
    ("wish", "error"),
    [
        ({"fps": 90}, "no mode with fps = 90.* mjpeg 400×400 at 120, 30 Hz"),
        ({"format": "yuyv"}, "no mode with format = yuyv"),
        ({"exposure_us": 90_000}, "exposure_us = 90000 is out of range; give 0 to 50000"),
        ({"controls": {"gama": 1}}, "controls.gama is unknown; the choices are .*gamma"),
        ({"controls": {"sharpness": 1}}, "does not take sharpness = 1"),
    ],
)
def test_what_a_camera_cannot_do_is_the_users_mistake(core, wish, error):
    with pytest.raises(ValueError, match=error):
        camera(RIGHT, **wish)


@pytest.mark.parametrize(
    ("camera_name", "file", "error"),
    [("right", "forbidden", "70-gazed.rules"), ("left", "reserved", "bus may be full")],
)
def test_a_forbidden_camera_or_a_full_bus_can_be_retried(core, camera_name, file, error):
    (core[camera_name] / file).write_text("5900")
    with pytest.raises(OSError, match=error):
        camera(RIGHT)


def test_a_camera_that_is_pulled_out_lets_go_and_is_then_absent(core):
    with closing(camera(RIGHT)) as source:
        next_frame(source)
        shutil.rmtree(core["right"])
    with pytest.raises(OSError, match="ID0 is not connected"):
        camera(RIGHT)


def test_a_bulk_camera_streams_and_namesakes_need_their_port(core, sysfs):
    twin = plug(sysfs, 4, "Pupil Cam2 ID0", video_function(EYE, isochronous=False))
    (twin / "frame.jpg").write_bytes(jpeg(33))
    with pytest.raises(ValueError, match=r"write uvc:1-1\.2 or uvc:1-1\.4"):
        camera(RIGHT)
    with closing(camera("uvc:1-1.4")) as source:
        assert next_frame(source).jpeg == jpeg(33)


def test_a_libuvc_that_cannot_load_names_its_package(core, tmp_path, monkeypatch):
    (tmp_path / libuvc.LIBRARY).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with pytest.raises(OSError, match="apt install libuvc0"):
        camera(RIGHT)
