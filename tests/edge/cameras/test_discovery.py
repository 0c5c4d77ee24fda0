import pytest
import tomli

from edge.cameras.discovery import find_cameras
from edge.cameras.starter import starter_settings
from tests.edge.cameras.drivers import ARDUCAM, UVC, Driver, attach
from tests.edge.cameras.frames import camera
from tests.edge.cameras.usb_bus import EYE, SCENE, SERIAL_FUNCTION, plug, video_function

ESPRESSIF = 0x303A


@pytest.fixture
def dev(tmp_path, sysfs):
    (tmp_path / "dev").mkdir()
    return tmp_path / "dev"


@pytest.fixture
def connect(dev, sysfs, monkeypatch):
    def usb_device(address, name, functions, *nodes, **options):
        plug(sysfs, address, name, functions, nodes=nodes, **options)
        for node in nodes:
            attach(monkeypatch, dev / node, Driver(UVC, card=name, driver="uvcvideo"))

    return usb_device


def sources(dev):
    cameras = tomli.loads(starter_settings(find_cameras(dev))).get("cameras", {})
    return {role: it["source"].removeprefix(f"{dev}/") for role, it in cameras.items()}


def test_a_pupil_core_goes_through_libuvc_even_while_a_camera_has_no_node(dev, connect):
    connect(1, "Pupil Cam1 ID2", video_function(SCENE), "video0")
    connect(2, "Pupil Cam2 ID0", video_function(EYE), "video2")
    connect(3, "Pupil Cam2 ID1", video_function(EYE))
    names = {"scene": "Cam1 ID2", "right": "Cam2 ID0", "left": "Cam2 ID1"}
    assert sources(dev) == {role: f"uvc:Pupil {name}" for role, name in names.items()}
    assert "mjpeg 192×192 at 200, 120 Hz" in find_cameras(dev)[2].describe()


def test_cameras_of_one_name_are_told_apart_by_port(dev, connect):
    connect(1, "Webcam", video_function(SCENE), "video0")
    connect(2, "Webcam", video_function(SCENE), "video2")
    assert [it.other_source for it in find_cameras(dev)] == ["uvc:1-1.1", "uvc:1-1.2"]


def test_openiris_is_its_video_node_and_no_serial_port_is_taken_for_an_eye(dev, connect):
    functions = video_function({(240, 240): (60,)}, isochronous=False) + SERIAL_FUNCTION
    connect(1, "Webcam", video_function(SCENE), "video0")
    connect(2, "openiristracker", functions, "video2", "ttyACM0", vendor=ESPRESSIF)
    connect(3, "USB JTAG/serial debug unit", SERIAL_FUNCTION, "ttyACM1", vendor=ESPRESSIF)
    assert sources(dev) == {"right": "video2", "scene": "video0"}
    text = starter_settings(find_cameras(dev))
    assert f'# source = "openiris:{dev}/ttyACM1"' in text and "ttyACM0" not in text
    with pytest.raises(ValueError, match="only the command port of the USB camera openiris"):
        camera(f"openiris:{dev}/ttyACM0")


def test_csi_sensors_get_lasting_names_and_list_their_controls(dev, monkeypatch):
    attach(monkeypatch, dev / "video2", Driver(ARDUCAM))
    link = dev / "v4l/by-path/platform-tegra-capture-vi-video-index0"
    link.parent.mkdir(parents=True)
    link.symlink_to(dev / "video2")
    (found,) = find_cameras(dev)
    assert found.source == str(link)
    assert "frame_rate = 50 (5 to 240, default 50, code 0x00981906)" in found.controls
