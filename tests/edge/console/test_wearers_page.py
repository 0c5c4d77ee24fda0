"""Wearers and broken procedures, in a real browser and against the real daemon."""

import os
import signal

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from benchmarks.daemon_rig import true_calibration
from calibration.model import TargetError
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import Wearers
from edge.daemon.control_socket import ask, find_socket
from edge.files.folders import state_folder
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from tests.edge.console.test_page import console, type_wearer

# The head never turns, so a sweep is refused and nine points do not get past the first.
STILL = "sim:eye_hz=10,scene_hz=5,reach_deg=0"


def scored(accuracy_deg):
    """A calibration with a target at which there was no gaze."""
    calibration = true_calibration(192)
    targets = (*calibration.quality.targets, TargetError(target_px=(320, 60)))
    update = {"accuracy_deg": accuracy_deg, "targets": targets}
    return calibration.model_copy(update={"quality": calibration.quality.model_copy(update=update)})


@pytest.fixture
def browser(tmp_path):
    wearers = Wearers(None)
    for name, accuracy_deg in [("Ben", 0.22), ("Ana", 0.33), ("Ana", 0.44)]:
        wearers.save(name, scored(accuracy_deg))
    (state_folder() / "wearers/Damaged.json").write_text("{")
    with console(tmp_path, STILL, sweep_s=3) as (browser, _):
        yield browser


def calibration():
    return ask(find_socket(), "status")["calibration"]


def holds(browser, name):
    browser.until(lambda: browser.find("#wearer").get_attribute("value") == name)


def test_the_page_shows_who_is_in_force_and_only_their_results(browser):
    browser.shows("#in-force", "In force: Ana")
    browser.shows("#calibrated", "fit unchecked")
    browser.shows("#scores", "0.44°")
    browser.find("#restore").click()
    browser.shows("#scores", "0.33°")
    ask(find_socket(), "start", procedure="validate")
    browser.shows("#measured", "The last validation of Ana")

    type_wearer(browser, "ben")
    holds(browser, "Ben")
    browser.shows("#scores", "0.22°")
    assert (
        not browser.find("#result").is_displayed() and not browser.find("#restore").is_displayed()
    )

    type_wearer(browser, "Damaged")
    browser.shows("#refusal", "is damaged")
    holds(browser, "Ben")

    type_wearer(browser, "")
    browser.find("#calibrate").click()
    browser.shows("#refusal", "name")

    type_wearer(browser, "प्रिया")
    browser.shows("#newcomer", "Ben stays in force")
    assert not browser.find("#quality").is_displayed()
    browser.find("#calibrate").click()
    browser.find("#cancel").click()
    assert (calibration()["wearer"], calibration()["calibrated"]) == ("Ben", True)

    browser.until(browser.find("#calibrate").is_displayed)
    browser.find("#calibrate").click()
    ask(find_socket(), "select_wearer", wearer="Ana")  # during the countdown
    browser.shows("#result", "प्रिया: Too few targets: turn the head further")
    browser.shows("#result", "The earlier calibration of Ana stays")
    browser.shows("#in-force", "In force: Ana")

    type_wearer(browser, "Ben")
    browser.shows("#measured", "for Ben, as measured when it was made")
    ask(find_socket(), "select_wearer", wearer="Cleo")
    browser.shows("#in-force", "Cleo is not calibrated")
    assert (
        not browser.find("#quality").is_displayed() and not browser.find("#result").is_displayed()
    )


def test_nine_points_survive_a_reload_and_a_break_but_not_a_frozen_daemon(browser):
    def marker_shows():
        return browser.find("#marker").is_displayed()

    def set_offline(offline):
        browser.set_network_conditions(offline=offline, latency=0, throughput=-1)

    Select(browser.find("#target")).select_by_value("9")
    browser.find("#calibrate").click()
    browser.until(lambda: calibration()["procedure"])
    set_offline(True)
    browser.shows("#health", "offline")
    assert not marker_shows()
    set_offline(False)
    browser.until(marker_shows)
    browser.refresh()
    browser.until(marker_shows)
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    browser.shows("#result", "Cancelled")
    assert not marker_shows()

    type_wearer(browser, "Damaged")
    browser.shows("#refusal", "is damaged")
    ask(find_socket(), "start", procedure="calibrate", points=9)
    os.kill(ask(find_socket(), "status")["side_pid"], signal.SIGSTOP)
    browser.shows("#health", "offline")
    browser.shows("#result", "Interrupted")
    assert (
        not browser.find("#refusal").is_displayed() and not browser.find("#offline").is_displayed()
    )


def test_the_present_fit_is_shown_on_the_next_day(tmp_path, gazed):
    worn = "sim:realistic=1,wearer=1,eye_hz=10,scene_hz=8"
    rig = Rehearsal(VirtualHeadset(worn), CalibrationSettings(sweep_s=6))
    assert rig.perform("calibrate", "Ana")["ok"]
    made = rig.keeper.chosen
    crossed = {"left": made.memories["right"], "right": made.memories["left"]}
    Wearers(None).save("Ben", made.model_copy(update={"memories": crossed}))
    Wearers(None).remember("Ana")

    with console(tmp_path, f"{worn},slip_mm=2,slip_s=0") as (browser, _):
        browser.shows("#calibrated", "slip compensated")
        browser.shows("#fit", "Estimated error now")
        type_wearer(browser, "Ben")
        browser.shows("#calibrated", "fit lost")
        assert "Estimated" not in browser.find("#fit").text
        assert "LOST, no gaze" in gazed("control", "status").stdout
