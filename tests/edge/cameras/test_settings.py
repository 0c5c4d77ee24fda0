import pytest

from edge.cameras.settings import CameraSettings
from tests.edge.cameras.frames import camera


@pytest.mark.parametrize(
    ("source", "kind", "target"),
    [
        (2, "v4l2", "/dev/video2"),
        (
            "/dev/v4l/by-path/pci-0:1.0-video-index0",
            "v4l2",
            "/dev/v4l/by-path/pci-0:1.0-video-index0",
        ),
        ("/dev/ttyACM0", "openiris", "/dev/ttyACM0"),
        ("/dev/absent-link", "v4l2", "/dev/absent-link"),
        ("/dev/shm/absent.mp4", "file", "/dev/shm/absent.mp4"),
        ("Argus:1", "argus", "1"),
        ("sim:", "sim", ""),
        ("take 12:30.mp4", "file", "take 12:30.mp4"),
    ],
)
def test_sources_are_told_apart(source, kind, target):
    settings = CameraSettings(source=source)
    assert (settings.kind, settings.target) == (kind, target)


def test_a_link_to_a_device_is_that_device(tmp_path):
    (tmp_path / "eye").symlink_to("/dev/video63")
    assert str(CameraSettings(source=tmp_path / "eye").device) == "/dev/video63"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "0", "width": 400}, "both width and height"),
        ({"source": "0", "half": "Left", "crop": [0, 0, 9, 9]}, "half or crop"),
        ({"source": "0", "fps": float("nan")}, "finite"),
        ({"source": "argus:left"}, "camera's number"),
        ({"source": "argus:0", "controls": {"gamma": 1}}, "controls cannot be set"),
        ({"source": "uvc:"}, "name or USB port"),
        ({"source": "gst:videotestsrc"}, "needs width and height"),
        ({"source": "/dev/ttyACM0", "gain": 2}, "gain cannot be set"),
        ({"source": "rtsp://127.0.0.1/eye"}, "use gst:"),
    ],
)
def test_what_would_be_ignored_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        CameraSettings(**settings)


def test_a_wrong_v4l2_device_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="not a V4L2 camera"):
        camera(f"v4l2:{tmp_path}/file")
    with pytest.raises(OSError, match="check the cable"):
        camera(f"v4l2:{tmp_path}/absent")
