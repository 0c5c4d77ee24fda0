"""The page in a real browser, against the real daemon on the virtual headset."""

import re
import subprocess
from contextlib import contextmanager

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.browser import open_browser
from tests.conftest import GAZED

TOKEN = "sixteen-letters-long"
COLOURS = """
    const canvas = arguments[0];
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Set(new Uint32Array(data.buffer)).size;
"""


@contextmanager
def console(tmp_path, source, sweep_s=10):
    settings = tmp_path / "gazed.toml"
    settings.write_text(
        f'[console]\nport = 0\ntoken = "{TOKEN}"\n[recording]\nfolder = "recordings"\n'
        f"[calibration]\nsweep_s = {sweep_s}\n"
    )
    cameras = ["--eye", source, "--eye", source, "--scene", source]
    command = [*GAZED, "run", "--config", settings, *cameras]
    with open_browser() as browser, subprocess.Popen(command, stderr=subprocess.PIPE) as daemon:
        try:
            logged = next(line for line in daemon.stderr if b"http" in line).decode()
            browser.get(re.search(r"http\S+", logged)[0])
            browser.shows("#health", "streaming")
            yield browser, daemon
            assert not browser.script_errors()
        finally:
            daemon.terminate()


def type_wearer(browser, name):
    browser.find("#wearer").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, name, Keys.TAB)


def calibrate(browser):
    browser.find("#calibrate").click()
    browser.shows("#guidance", "Look at the marker")
    browser.until(browser.find("#result").is_displayed, timeout_s=200)


def test_fitting_calibrating_and_recording_on_a_desktop(tmp_path):
    with console(tmp_path, "sim:realistic=1,eye_hz=30,scene_hz=15") as (browser, daemon):
        browser.shows("#scene .pill", "not calibrated")
        for eye in ("#right", "#left"):
            browser.shows(f"{eye} .pill", "open")
            browser.until(lambda eye=eye: browser.find(f"{eye} .advice").text.count("✓") == 3)
        for camera in ("#scene", "#right", "#left"):
            canvas = browser.find(f"{camera} canvas")
            browser.until(lambda canvas=canvas: browser.execute_script(COLOURS, canvas) > 100)
        browser.shows("#stream", "640 × 480")
        assert "onnxruntime" in browser.find("#backend").text
        assert not browser.find("#validate").is_enabled()

        type_wearer(browser, "ada")
        calibrate(browser)
        browser.shows("#in-force", "In force: ada")
        browser.shows("#scene .pill", "gaze ")
        assert float(re.search(r"Accuracy\s+([\d.]+) px", browser.find("#scores").text)[1]) < 14
        assert browser.execute_script(COLOURS, browser.find("#errors")) > 10
        assert browser.find("#wearers option").get_attribute("value") == "ada"

        browser.find("#record").click()
        browser.shows("#record", "Stop 0:0")
        browser.find("#record").click()
        browser.shows("#recorded", "Saved 20")
        assert list((tmp_path / "recordings").glob("*/*"))

        daemon.terminate()
        browser.shows("#offline", "No answer from gazed")


def test_points_refusals_and_the_token_on_a_phone(tmp_path):
    with console(tmp_path, "sim:task=points,eye_hz=30,scene_hz=15", sweep_s=3) as (browser, _):
        browser.resize(360, 740)
        browser.shows("#right .advice", "Focus")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360

        Select(browser.find("#target")).select_by_value("9")
        browser.find("#calibrate").click()
        browser.until(browser.find("#marker").is_displayed)
        middle = browser.find("#marker").rect
        browser.until(lambda: browser.find("#marker").rect["x"] < middle["x"] - 50)
        browser.find("#leave").click()
        browser.shows("#result", "Cancelled")
        assert not browser.find("#screen").is_displayed()

        Select(browser.find("#target")).select_by_value("0")
        browser.find("#calibrate").click()  # too short a sweep to reach five of the points
        browser.until(lambda: browser.find("#result").text not in ("", "Cancelled."))
        assert browser.find("#result").get_attribute("class") == "alert"
        assert browser.find("#calibrated").text == "none yet"

        browser.get(browser.current_url.partition("#")[0])
        browser.shows("#offline", "token")
        assert not browser.find("#scene").is_displayed()
