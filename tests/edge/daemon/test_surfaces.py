"""The real daemon on a virtual wearer who reads a screen: its outputs, its page and the example."""

import csv
import re
import shutil
import subprocess
import time
import uuid
from pathlib import Path

import cv2
import msgpack
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from benchmarks.screens import screen_errors_deg
from calibration.surface import SQUARE, transformed
from edge.calibrating import tags
from edge.calibrating.surfaces import SurfaceStore
from edge.simulator.headset import VirtualHeadset
from edge.simulator.screen import SCREEN
from tests.browser import open_browser
from tests.edge.daemon.conftest import wait_for
from tests.manual import ROOT, Reader


@pytest.fixture
def reading(start, calibration_file):
    source = f"sim:task=read,eye_hz=20,scene_hz=15,start_ns={time.monotonic_ns()}"

    def reading(*options):
        cameras = "--eye", source, "--scene", source
        daemon = start(*cameras, "--calibration", calibration_file, *options)
        daemon.headset = VirtualHeadset(source)
        daemon.stream.until(lambda sample: sample.valid)
        return daemon

    return reading


def sample_of(datum, samples):
    return next(
        (it for it in samples if abs(it.capture_ns / 1e9 - datum["timestamp"]) < 1e-6), None
    )


def test_a_surface_that_is_added_reaches_every_output(reading, gazed, tmp_path, monkeypatch):
    monkeypatch.setenv("LSLAPICFG", str(ROOT / "tests/edge/outputs/lsl_loopback.cfg"))
    zmq, pylsl, name = pytest.importorskip("zmq"), pytest.importorskip("pylsl"), str(uuid.uuid4())
    (tmp_path / "gazed.toml").write_text(f'[lsl]\nname = "{name}"\n')
    daemon = reading("--config", tmp_path / "gazed.toml", "--pupil-api", 0)
    gazed("marker", "--surface", "screen", "--size", "1920x1080px", "--out", tmp_path / "a.png")
    samples = [daemon.stream.until(lambda sample: sample.surfaces) for _ in range(10)]
    assert np.median(screen_errors_deg(daemon.headset, samples)) < 2
    wait_for(lambda: daemon.ask("status")["surfaces"]["screen"]["tags_seen"])

    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", f"{name}-surface-screen", 1, 30)[0])
    inlet.open_stream(30)
    with zmq.Context() as context, context.socket(zmq.REQ) as remote:
        remote.connect(f"tcp://127.0.0.1:{daemon.ask('status')['pupil_api']}")
        remote.send_string("SUB_PORT")
        with context.socket(zmq.SUB) as topic:
            topic.rcvtimeo = 60_000
            topic.connect(f"tcp://127.0.0.1:{remote.recv_string()}")
            topic.subscribe("surfaces.screen")
            samples, datum = [], {"fixations_on_surfaces": []}
            while not (datum["fixations_on_surfaces"] and sample_of(datum, samples)):
                datum = msgpack.unpackb(topic.recv_multipart()[1])
                samples += daemon.stream.rest()

    sample = sample_of(datum, samples)
    spot, (gaze,) = sample.on("screen"), datum["gaze_on_surfaces"]
    assert gaze["norm_pos"] == pytest.approx((spot.x / 1920, 1 - spot.y / 1080), abs=1e-5)
    assert gaze["on_surf"] is True and gaze["base_data"][0].startswith("gaze.")
    for matrix in ("surf_to_img_trans", "surf_to_dist_img_trans"):  # the head has moved a little
        in_scene = transformed(np.array(datum[matrix]), np.array([gaze["norm_pos"]]))[0]
        assert in_scene == pytest.approx((sample.gaze_x, sample.gaze_y), abs=60)
    rows = iter(lambda: inlet.pull_sample(30), None)
    row = next(row for row, time_s in rows if abs(time_s - datum["timestamp"]) < 1e-6)
    assert row == pytest.approx([spot.x, spot.y, 1, spot.fixation_ms], abs=1e-3)


def test_the_page_adds_shows_and_marks_surfaces(reading):
    daemon = reading("--console", 0)
    with open_browser() as browser:
        browser.resize(640, 360)  # a large page costs the daemon its time
        browser.get(daemon.ask("status")["console"])
        browser.until(browser.find("#surfaces").is_displayed)
        browser.find("#surface-size").send_keys(Keys.CONTROL, "a", Keys.NULL, "1920x1080")
        browser.find("#add-surface").click()
        browser.shows("#refusal", "write it as 1920x1080px")
        browser.find("#surface-size").send_keys("px")
        browser.find("#add-surface").click()
        browser.shows("#surface-list", "gaze ")
        assert SurfaceStore().surfaces == (SCREEN,)

        browser.find("#surface-list button").click()
        browser.until(browser.find("#framed-gaze").is_displayed)
        shot = cv2.imdecode(np.frombuffer(browser.get_screenshot_as_png(), np.uint8), 0)
        shown = tags.search(shot)
        for id_, corners in SCREEN.tags.items():
            assert 3 * (shown[id_] + 0.5) == pytest.approx(np.array(corners), abs=2)
        browser.find("#framed-leave").click()

        browser.resize(900, 700)
        browser.find("#surface-list button:last-child").click()
        browser.switch_to.alert.accept()
        browser.until(lambda: not browser.find("#surface-list").text)
        browser.find("#mark-surface").click()
        browser.shows("#marking-step", "top left")
        canvas = browser.find("#marking-picture")
        for x, y in corners_in(canvas):
            ActionChains(browser).move_to_element_with_offset(canvas, x, y).click().perform()
        browser.find("#marking-keep").click()
        browser.shows("#surface-list", "1920 × 1080 px")
        assert not browser.script_errors()
    for id_, corners in SurfaceStore().named("screen").tags.items():
        assert corners == pytest.approx(np.array(SCREEN.tags[id_]), abs=25)  # a pixel is 5


def corners_in(canvas):
    """The screen's, from the middle of the picture: where the bright page meets the dark frame."""
    picture = cv2.imdecode(np.frombuffer(canvas.screenshot_as_png, np.uint8), cv2.IMREAD_COLOR)
    outlines = cv2.findContours(np.uint8(picture.max(axis=2) > 128), cv2.RETR_LIST, 2)[0]
    middle = np.array(picture.shape[1::-1]) / 2
    around = [it for it in outlines if cv2.pointPolygonTest(it, middle.tolist(), False) > 0]
    page = min((it for it in around if cv2.contourArea(it) > 1e4), key=cv2.contourArea)[:, 0]
    return [(page[(page @ way).argmax()] - middle).round().astype(int) for way in SQUARE - 0.5]


def test_the_guide_to_a_screen_study(calibration_file, tmp_path, stack, monkeypatch):
    pytest.importorskip("tkinter")
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1920x1080x24"]
    display = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(display.terminate)
    monkeypatch.setenv("DISPLAY", f":{display.stdout.readline().strip()}")
    for name in ("cat", "dog"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.zeros((30, 40), np.uint8))
    cameras = dict.fromkeys(("right", "scene"), "sim:task=read,eye_hz=20,scene_hz=15")

    with Reader("screen-study.md", tmp_path) as reader:
        reader.get_started(cameras, f'calibration.file = "{calibration_file}"\n')
        printed = reader.until("examples/screen_study.py")
    assert re.match(r"cat: \d+ of \d+ samples on the left\ndog: ", printed)
    assert Path(printed.partition("Next: gazed convert")[2].split()[0]).is_dir()
    assert "diamond" in (tmp_path / "report.html").read_text()
    rows = [*csv.DictReader((tmp_path / "results/dwell.csv").read_text().splitlines())]
    assert [row["trial"] for row in rows] == ["cat"] * 3 + ["dog"] * 3
    assert sum(float(row["dwell_ms"]) for row in rows if "half" in row["area"]) > 100
