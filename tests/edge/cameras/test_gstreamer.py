"""Against real GStreamer. Only NVIDIA's two elements are stood in for."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from edge.cameras import gstreamer, piped
from edge.cameras.pixels import Layout
from edge.cameras.settings import CameraSettings
from tests.edge.cameras.frames import camera, next_frame

pytestmark = pytest.mark.skipif(not shutil.which(gstreamer.LAUNCHER), reason="needs GStreamer")
SIZE = {"width": 161, "height": 120}  # odd, so that rows are padded


def launcher_of(keeper):
    return int(Path(f"/proc/{keeper}/task/{keeper}/children").read_text())


def slow_to_stop(path):
    """As Argus is. The file stays empty unless the pipeline is taken apart in good order."""
    return (
        "gst:videotestsrc is-live=true ! video/x-raw,width=16,height=16 ! tee name=both "
        "! queue leaky=downstream ! identity sleep-time=900000 "
        f"! filesink async=false buffer-mode=full buffer-size=9000000 location={path} both."
    )


@pytest.mark.parametrize("colour", [False, True])
def test_frames_are_whole_and_nothing_is_left_behind(colour):
    descriptors = len(os.listdir("/proc/self/fd"))
    with closing(camera("gst:videotestsrc is-live=true", colour, **SIZE)) as source:
        frames = [next_frame(source) for _ in range(3)]
    assert frames[0].sequence < frames[1].sequence < frames[2].sequence
    pixels = frames[2].pixels
    assert pixels.shape == ((120, 161, 3) if colour else (120, 161))
    assert (pixels[:70] == pixels[0]).all() and pixels[
        0, 0
    ].min() > 200  # upright bars, white first
    assert not colour or list(pixels[0, -1] > 128) == [True, False, False]  # and blue last
    assert source._keeper.returncode is not None
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_pipeline_that_dies_is_an_error():
    with closing(camera("gst:videotestsrc is-live=true", **SIZE)) as source:
        next_frame(source)
        os.kill(launcher_of(source._keeper.pid), signal.SIGKILL)
        with pytest.raises(OSError, match="has stopped"):
            while True:
                next_frame(source)


def test_a_pipeline_is_given_time_to_stop_though_its_pipe_is_full_and_it_is_terminated(tmp_path):
    with closing(camera(slow_to_stop(tmp_path / "ended"), width=1920, height=1080)) as source:
        next_frame(source)
        time.sleep(1.2)
        os.killpg(source._keeper.pid, signal.SIGTERM)  # as systemd does
        assert not (tmp_path / "ended").stat().st_size
    assert (tmp_path / "ended").stat().st_size


def test_a_pipeline_stops_in_good_order_when_its_reader_is_killed(tmp_path):
    program = (
        "import os, sys, time; from tests.edge.cameras.frames import camera;"
        "source = camera(sys.argv[1], width=64, height=48); time.sleep(1.2);"
        "os.kill(os.getpid(), 9)"
    )
    reader = subprocess.run([sys.executable, "-c", program, slow_to_stop(tmp_path / "ended")])
    assert reader.returncode == -signal.SIGKILL
    deadline = time.monotonic() + 20
    while not (tmp_path / "ended").stat().st_size:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_hung_pipeline_is_killed_in_the_end(monkeypatch):
    monkeypatch.setattr(piped, "STOP_TIMEOUT_S", 0.1)
    with closing(camera("gst:videotestsrc is-live=true", **SIZE)) as source:
        launcher = launcher_of(source._keeper.pid)
        os.kill(launcher, signal.SIGSTOP)
    assert not Path(f"/proc/{launcher}").exists()


def test_a_board_without_nvidias_elements_is_told_their_package():
    if not subprocess.run(["gst-inspect-1.0", "--exists", "nvarguscamerasrc"]).returncode:
        pytest.skip("this machine has them")
    with pytest.raises(OSError, match="apt install nvidia-l4t-gstreamer"):
        camera("argus:0")


def test_gstreamers_complaint_is_passed_on():
    with pytest.raises(OSError, match='no element "absentsrc"'):
        next_frame(camera("gst:absentsrc", **SIZE))


def test_a_missing_gstreamer_names_its_packages(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match=r"apt install gstreamer1\.0-tools"):
        camera("argus:0")


@pytest.mark.parametrize("colour", [False, True])
def test_the_argus_pipeline_runs_with_software_elements(monkeypatch, colour):
    real = gstreamer.argus_elements
    stand_ins = {
        "nvarguscamerasrc": "videotestsrc",
        "sensor-id=1": "is-live=true",
        "exposuretimerange=2000000 2000000": "name=with a space",
        "nvvidconv": "videoconvert",
    }

    def elements(*arguments):
        return [stand_ins.get(word, word.replace("(memory:NVMM)", "")) for word in real(*arguments)]

    monkeypatch.setattr(gstreamer, "argus_elements", elements)
    with closing(
        camera("argus:1", colour, width=160, height=120, fps=59.94, exposure_us=2000)
    ) as source:
        assert next_frame(source).pixels.shape[:2] == (120, 160)


def test_argus_is_given_a_fixed_gain():
    settings = CameraSettings(source="argus:0", gain=2.5)
    assert "gainrange=2.5 2.5" in gstreamer.argus_elements(settings, Layout("grey", 640, 480))
