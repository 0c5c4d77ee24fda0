import pytest
from click.testing import CliRunner

from edge.cameras.discovery import Found
from edge.cameras.modes import Mode
from edge.commands import cameras as command
from edge.daemon.settings import load_settings

EYE = (Mode("mjpeg", 192, 192, (200.0, 120.0)), Mode("mjpeg", 400, 400, (120.0, 30.0)))
SCENE = (Mode("mjpeg", 1920, 1080, (30.0,)), Mode("mjpeg", 1280, 720, (60.0, 30.0)))


@pytest.fixture
def run(monkeypatch, tmp_path):
    def invoke(*found):
        monkeypatch.setattr(command, "find_cameras", lambda: list(found))
        return CliRunner().invoke(command.cameras, ["--out", str(tmp_path / "headset.toml")])

    return invoke


def test_a_pupil_core_gets_its_roles_and_modes(run, tmp_path):
    result = run(
        Found("/dev/video0", "Laptop webcam", SCENE),
        Found("/dev/video2", "Pupil Cam1 ID2: Pupil Cam1 ID2", SCENE),
        Found("/dev/video4", "Pupil Cam2 ID1", EYE),
        Found("/dev/video6", "Pupil Cam2 ID0", EYE),
    )
    assert "mjpeg 192×192 at 200, 120 Hz" in result.output
    cameras = load_settings(tmp_path / "headset.toml").cameras
    right, left, scene = cameras.right, cameras.left, cameras.scene
    assert (right.source, right.width, right.fps, right.rotation) == ("/dev/video6", 192, 200, 180)
    assert (left.source, scene.source, scene.width, scene.fps) == (
        "/dev/video4",
        "/dev/video2",
        1280,
        30,
    )


def test_the_fastest_camera_is_an_eye_and_names_stay_text(run, tmp_path):
    run(Found("/dev/video0", 'Odd"\n[udp]', SCENE[:1]), Found("/dev/video2", "IR", EYE))
    cameras = load_settings(tmp_path / "headset.toml").cameras
    assert (cameras.right.source, cameras.left, cameras.scene.source) == (
        "/dev/video2",
        None,
        "/dev/video0",
    )


def test_settings_are_never_overwritten(run, tmp_path):
    (tmp_path / "headset.toml").write_text("mine")
    assert "exists already" in str(run(Found("argus:0", "imx219")).exception)
    assert (tmp_path / "headset.toml").read_text() == "mine"


def test_an_unusable_device_is_listed_with_its_problem(run, tmp_path):
    (tmp_path / "video0").touch()
    (found,) = [each for each in command.find_cameras(tmp_path) if each.problem]
    result = run(found)
    assert "not a V4L2 camera" in result.output and "no usable camera" in str(result.exception)
