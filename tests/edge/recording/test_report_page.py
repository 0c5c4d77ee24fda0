import re

import pytest
from selenium.webdriver import ActionChains

from edge.recording.reader import open_recording
from edge.recording.report import page
from edge.recording.summary import Summary
from tests.browser import open_browser
from tests.edge.recording.test_convert import LABEL, folder  # noqa: F401


def test_the_traces_can_be_read(folder, tmp_path):  # noqa: F811
    summary = Summary(recording := open_recording(folder))
    (tmp_path / "report.html").write_text(page(summary), "utf-8")
    fixation = summary.events_of("fixation")[1]
    time_s = recording.seconds(fixation.onset_ns + fixation.duration_ns // 2)
    with open_browser() as browser:
        browser.get((tmp_path / "report.html").as_uri())
        lane = browser.find_elements("css selector", ".lane")[1]
        top, _, bottom = (it.text for it in lane.find_elements("css selector", ".scale span"))
        assert float(top.removesuffix(" px")) < float(bottom.removesuffix(" px"))
        browser.execute_script("arguments[0].scrollIntoView()", lane)
        offset = round((time_s / summary.duration_s - 0.5) * lane.size["width"])
        ActionChains(browser).move_to_element_with_offset(lane, offset, 0).perform()
        at_s, y = re.fullmatch(
            r"Gaze y, downwards ?at (\S+) s: (\d+) px.*", lane.text.split("\n")[0]
        ).groups()
        assert float(at_s) == pytest.approx(time_s, abs=0.02)
        assert float(y) == pytest.approx(fixation.y, abs=3)
        labels = [it.text for it in browser.find_elements("css selector", ".marks span")]
        assert labels[0] == LABEL and labels[1].startswith("calibration 1")
        assert not browser.script_errors()
