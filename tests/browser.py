"""Headless Chromium, for the tests of web pages. It can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-features=MediaRouter",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser(webdriver.Chrome):
    def find(self, selector):
        return self.find_element("css selector", selector)

    def until(self, condition, timeout_s=90):
        wait = WebDriverWait(self, timeout_s, 0.1, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def shows(self, selector, text):
        """Waits until the element is visible and holds the text."""
        try:
            self.until(lambda: text in self.find(selector).text)
        except Exception as error:
            pytest.fail(f"no {text!r} in {selector}: {error}\n{self.find('body').text}")

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def script_errors(self):
        return [entry for entry in self.get_log("browser") if entry["source"] != "network"]


@contextmanager
def open_browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("needs chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with Browser(options, webdriver.ChromeService(driver)) as browser:
        browser.resize(1240, 860)
        yield browser
