"""The labelling page in a browser, and the requests that it may send."""

import json
import random
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

import training.collect
from edge.console.server import PageServer
from edge.console.settings import ConsoleSettings
from edge.labels.eyes import Label, read_rows
from firmware_bridge.sample import EyeSample, EyeState
from tests.browser import open_browser
from training.collect.dataset import Dataset
from training.collect.protocol import Capture
from training.collect.routes import collection_routes
from training.collect.store import png

OPEN, MEDIUM, CLOSED = EyeState
GREY = np.full((100, 100), 99, np.uint8)
EYES = [EyeSample(OPEN, x, 50, 20, 16, 30) for x in (20, 40, 60)]


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def dataset(tmp_path):
    dataset = Dataset(tmp_path)
    for _ in range(3):
        dataset.add("right", "<b>ada", [GREY] * 3, EYES)
    return dataset


def serving(dataset, capture=None):
    page = Path(training.collect.__file__).parent / "page"
    return closing(PageServer(ConsoleSettings(port=0), page, collection_routes(dataset, capture)))


@pytest.fixture
def url(dataset):
    with serving(dataset) as server:
        yield server.url


class Page:
    def __init__(self, browser, url, folder):
        self.browser, self.url, self.folder = browser, url, folder

    def open(self):
        self.browser.resize(1240, 860)
        self.browser.get(self.url)
        self.browser.until(self.browser.find("#review").is_displayed)
        self.settle()

    def settle(self):
        """Waits for every step that the page has begun, and until a batch may be accepted."""
        script = "import('/page/review.js').then((it) => it.idle()).then(arguments[0])"
        self.browser.execute_async_script(script)
        self.browser.until(self.browser.find("#confirm").is_enabled)
        return read_rows(self.folder)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.settle()

    def point(self, start, end=None):
        """A click or a drag, in the image's pixels."""
        picture, moves = self.browser.find("#picture"), ActionChains(self.browser, duration=0)
        start, end = (
            np.round((np.array(place) - 49.5) * picture.size["width"] / 100).astype(int).tolist()
            for place in (start, end or start)
        )
        moves.move_to_element_with_offset(picture, *start).click_and_hold()
        moves.move_to_element_with_offset(picture, *end).release().perform()
        return self.settle()

    @property
    def batch(self):
        return self.browser.find("#batch").get_attribute("value")


@pytest.fixture
def page(browser, url, tmp_path):
    yield Page(browser, url, tmp_path)
    assert not browser.script_errors()


def checked(rows):
    return [number for number, row in enumerate(rows) if row.labelled_by == "person"]


def test_a_double_click_accepts_one_sequence(page, browser):
    page.open()
    button = browser.find("#confirm")
    ActionChains(browser).double_click(button).perform()
    assert checked(page.settle()) == [0, 1, 2]
    # The second click may also come just after the next sequence has.
    script = """const [button, done] = arguments;
        button.click();
        import('/page/review.js').then((it) => it.idle()).then(() => done(button.click()));"""
    browser.execute_async_script(script, button)
    assert checked(page.settle()) == [0, 1, 2, 3, 4, 5] and page.batch == "0003-right"


def test_keys_work_after_a_slider(page, browser):
    page.open()
    browser.find("#major").click()
    slid = page.settle()[0]
    assert slid.major == pytest.approx(31, abs=1)
    rows = page.press(Keys.RIGHT, Keys.RIGHT, Keys.LEFT, "m")
    assert rows[0] == slid and [row.state for row in rows[:3]] == [OPEN, MEDIUM, OPEN]


def test_the_pupil_returns_after_closed_and_open(page):
    page.open()
    assert page.press(Keys.RIGHT, "c")[1].x == 20
    row = page.press("o")[1]
    assert (row.state, row.x, row.labelled_by) == (OPEN, 40, "person")


def test_a_closed_frames_borrowed_pupil_never_becomes_its_own(dataset, tmp_path):
    dataset.correct("0001-right", "0001-right/01.png", state=CLOSED)
    (restarted := Dataset(tmp_path)).correct("0001-right", "0001-right/01.png", state=OPEN)
    row = read_rows(tmp_path)[1]
    assert row.x is None and restarted.waits(row)


def test_a_missing_image_is_skipped_and_delete_takes_the_sequence_on_show(page, browser, tmp_path):
    (tmp_path / "0001-right/01.png").unlink()
    (tmp_path / "0002-right/00.png").write_bytes(b"damaged")
    page.open()
    browser.shows("#advice", "skipped: 1")
    assert checked(page.press(Keys.ENTER)) == [0, 2]
    browser.shows("#checked", "1 of 3")
    browser.find("#discard").click()
    browser.switch_to.alert.accept()
    assert {row.sequence for row in page.settle()} == {"0001-right", "0003-right"}


def test_two_tabs_and_an_editor_lose_nothing(page, browser, tmp_path):
    page.open()
    first = browser.current_window_handle
    browser.switch_to.new_window()
    page.open()
    page.point((70, 30))
    browser.close()
    browser.switch_to.window(first)
    labels = tmp_path / "labels.csv"
    labels.write_text(labels.read_text().replace("0003-right,2,open,60", "0003-right,2,open,61"))

    assert checked(page.press(Keys.ENTER)) == [0]  # this tab had not seen the other's label
    browser.shows("#refusal", "changed elsewhere")
    labels.write_text(labels.read_text().replace("0001-right,1,open,40", "0001-right,1,open,41"))
    rows = page.press(Keys.RIGHT, "m")
    assert (rows[0].x, rows[0].y) == pytest.approx((70, 30), abs=0.5)
    assert (rows[1].x, rows[1].state, rows[8].x) == (41, MEDIUM, 61)
    assert page.press("z", "z")[0] == rows[0]  # the other tab's change is not this one's to undo


def test_a_frame_with_no_pupil_gets_one_of_the_usual_size(page, browser, dataset):
    files = [f"from-video/{number}.png" for number in range(2)]
    for file in files:
        dataset.store.put_image(file, png(GREY))
    frames = {it: [Label(it, state=MEDIUM, labelled_by="unchecked")] for it in files}
    dataset.store.write(frames | dataset.store.read())
    page.open()
    assert not checked(page.press(Keys.ENTER))
    browser.shows("#refusal", "no pupil yet")
    row = page.point((30, 60))[0]
    assert (row.x, row.y, row.major, row.minor) == pytest.approx((30, 60, 20, 20), abs=0.5)
    page.press(Keys.RIGHT)
    row = page.point((20, 20), (50, 60))[1]
    assert (row.x, row.y, row.major, row.angle_deg) == pytest.approx((35, 40, 50, 53), abs=1)


def test_undo_takes_back_corrections_acceptance_and_deletion(page, browser, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    before = contents()
    page.open()
    page.press("c", Keys.ENTER)
    browser.find("#discard").click()
    browser.switch_to.alert.accept()
    assert len(page.settle()) == len(list(tmp_path.glob("*/*.png"))) == 6
    page.open()  # a reload
    page.press("z", "z", "z")
    assert contents() == before and page.batch == "0001-right"


def test_no_request_breaks_the_server_or_the_labels(url, dataset, tmp_path):
    rng, statuses = random.Random(0), []
    odd = [None, True, -1, 0, 1e-9, 1e308, 10**400, "", "../labels.csv", "\0", "\ud800", [], {}]
    answers = {"change": "none"}
    for _ in range(400):
        batch = rng.choice(["0001-right", "0002-right"])
        seen = dataset.pictures(batch) if batch in dataset.store.read() else {"version": ""}
        file, numbers = f"{batch}/0{rng.randrange(4)}.png", rng.choices(range(1, 99), k=5)
        shape = dict(zip(("x", "y", "major", "minor", "angle_deg"), numbers, strict=True))
        name, body = rng.choice(
            [
                ("pictures", {"batch": batch}),
                ("correct", {"batch": batch, "file": file, "state": rng.choice(list(EyeState))}),
                *[("correct", {"batch": batch, "file": file, **shape})] * 3,
                ("confirm", {"batch": batch, "version": seen["version"], "files": [file]}),
                ("discard", {"batch": batch, "version": seen["version"]}),
                ("undo", {"change": answers["change"]}),
            ]
        )
        if answers.get("labels") == []:  # just deleted
            name, body = "undo", {"change": answers["change"]}
        elif rng.random() < 0.7:
            body[rng.choice([*body, "other"])] = rng.choice(odd)
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}api/{name}", json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request) as response:
                answers |= {"labels": None} | json.load(response)
        except urllib.error.HTTPError as error:
            with error as response:
                assert json.load(response)["error"]
        statuses.append(response.status)
        rows = read_rows(tmp_path)
        assert all(row.x is None or 0 < row.minor <= row.major for row in rows)
        assert {tmp_path / row.file for row in rows} == set(tmp_path.glob("*/*.png"))
    assert set(statuses) == {200, 400, 409} and not checked(rows[-3:])


def test_a_restarted_round_goes_on(browser, tmp_path):
    for column in range(1, 8):
        Dataset(tmp_path).add(f"right-row1-col{column}", "ada", [GREY], EYES[:1])
    dataset = Dataset(tmp_path)
    capture = Capture(dataset, "ada", ["right"], lambda _: EYES[0])
    with serving(dataset, capture) as server:
        browser.get(server.url)
        browser.shows("#done", "7 of 49")
        browser.shows("#start", "Go on")
