"""Recordings on a phone, in a real browser, against the real daemon."""

import os
import signal
import zipfile

from selenium.webdriver import Keys

from edge.daemon.control_socket import ask, find_socket
from edge.recording.reader import open_recording
from tests.edge.console.test_page import console

NAME = "<img src=x onerror=alert(1)> ทดลอง " + "x" * 60
FITS = "return document.documentElement.scrollWidth <= 360"


def tap(browser, selector):
    target = browser.until(lambda: browser.find(selector).is_displayed() and browser.find(selector))
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
    target.click()


def test_a_recording_is_named_saved_fetched_and_deleted(tmp_path):
    shelf, downloads = tmp_path / "recordings", tmp_path / "downloads"
    with console(tmp_path, "sim:eye_hz=10,scene_hz=2") as (browser, _):
        browser.execute_cdp_cmd("Network.enable", {})  # drawing the cameras would take most time
        browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*/api/live"]})
        browser.resize(360, 740)
        keep = {"behavior": "allow", "downloadPath": str(downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", keep)
        browser.shows("#shelf", "None yet")
        browser.shows("#free", "B free")
        ask(find_socket(), "select_wearer", wearer="Ana")

        browser.find("#recording-name").send_keys("../up", Keys.ENTER)
        browser.shows("#refusal", "cannot name a recording")
        browser.find("#recording-name").clear()
        browser.find("#recording-name").send_keys(NAME, Keys.ENTER)
        browser.shows("#recording-list", "Being recorded")
        assert not browser.find("#recording-list .delete").is_displayed()
        browser.until(lambda: browser.find("#record-named").text >= "Stop 0:01")

        os.kill(ask(find_socket(), "status")["side_pid"], signal.SIGKILL)
        browser.shows("#recorded", f"A restart cut {NAME} short. Recording goes on in {NAME}-002.")
        browser.shows("#recording-list li:last-child", "Cut short: gazed restarted")
        browser.until(lambda: browser.find("#record-named").text >= "Stop 0:01")
        tap(browser, "#record-named")
        browser.shows("#recorded", f"Saved {NAME}-002.")
        tap(browser, "#ended-show")
        browser.shows("#recording-list li", "Ana")
        assert browser.execute_script(FITS)
        assert not browser.find_elements("css selector", "#recordings img, #ended img")

        for form, name in (("whole", "*-002.zip"), ("tables", "*-002-tables.zip")):
            tap(browser, f"#recording-list .{form}")
            (path,) = browser.until(lambda name=name: list(downloads.glob(name)))
            zipfile.ZipFile(path).extractall(downloads)
        samples = list(open_recording(downloads / f"{NAME}-002").samples())
        assert samples == list(open_recording(shelf / f"{NAME}-002").samples())
        table = (downloads / f"{NAME}-002-tables/gaze.csv").read_text()
        assert len(table.splitlines()) == len(samples) + 1 > 1

        page = browser.current_window_handle
        tap(browser, "#recording-list .report")
        browser.switch_to.window(browser.until(lambda: {*browser.window_handles} - {page}).pop())
        browser.until(lambda: "/download/" in browser.current_url)
        browser.refresh()
        browser.shows("h1", f"{NAME}-002")
        browser.shows(".axis", " s")  # its script runs
        assert browser.execute_script("return origin") == "null"
        browser.close()
        browser.switch_to.window(page)

        for answer, left in (("#deleting-no", 2), ("#deleting-yes", 1)):
            tap(browser, "#recording-list .delete")
            browser.shows("#deleting", f"Delete {NAME}-002?")
            tap(browser, answer)
            browser.until(lambda n=left: browser.find("#recording-list").text.count(NAME) == n)
        assert [path.name for path in shelf.iterdir()] == [NAME]

        shelf.rename(tmp_path / "away")
        shelf.touch()
        tap(browser, "#record")
        browser.shows("#recorded", "could not be started")
