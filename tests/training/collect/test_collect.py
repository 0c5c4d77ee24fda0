import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from edge import EyeTracker
from edge.files.images import read_grey
from edge.labels.eyes import Label, read_labels, read_rows
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.sample import EyeSample, EyeState
from tests.browser import open_browser
from tests.conftest import GAZED
from training.collect.dataset import Dataset
from training.collect.protocol import FRAMES, SPACING_NS, Capture
from training.collect.pupils import inherit_through_blinks

FIXTURE = Path(__file__).parents[2] / "fixtures" / "collected"
OPEN, MEDIUM, CLOSED = EyeState
KEYS = {"↑": Keys.UP, "→": Keys.RIGHT, "↓": Keys.DOWN, "←": Keys.LEFT}
GREY = np.full((8, 8), 99, np.uint8)


def film(capture, pictures, spacing_ns=SPACING_NS, age_ns=0):
    """As if the pictures had been taken just now."""
    end_ns = time.monotonic_ns() - age_ns
    for index, pixels in enumerate(pictures):
        capture.add("right", end_ns - (len(pictures) - index) * spacing_ns, pixels)


def answer_rightly(capture):
    return capture.answer(capture.target()["arrow"])


@pytest.fixture
def capture(tmp_path):
    return Capture(Dataset(tmp_path), "=ada", ["right"], lambda _: EyeSample(OPEN, 3, 4, 2, 2, 0))


@contextmanager
def collecting(*arguments):
    command = [*GAZED, "collect", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGTERM)
        assert "has checked" in process.stdout.read()
    assert process.returncode == 0


def test_blink_frames_inherit_the_last_open_centre():
    rows = [(CLOSED, None), (OPEN, 1), (OPEN, 2), (MEDIUM, 9), (CLOSED, None), (OPEN, 3)]
    labels = [Label("", state=state, x=x, y=x, labelled_by="model") for state, x in rows]
    assert [label.x for label in inherit_through_blinks(labels)] == [1, 1, 2, 2, 2, 3]
    assert inherit_through_blinks(labels[3:5]) == labels[3:5]
    labels[-1] = replace(labels[-1], x=30)  # the eye moved
    assert [label.x for label in inherit_through_blinks(labels)] == [1, 1, 2, 9, 2, 30]


def test_a_correction_reaches_its_heirs_but_not_a_persons_own_label(tmp_path):
    dataset = Dataset(tmp_path)
    eyes = [EyeSample(OPEN, 1, 1), EyeSample(MEDIUM, 5, 5), EyeSample(MEDIUM), EyeSample(CLOSED)]
    dataset.add("right", "ada", [GREY] * 4, eyes)
    dataset.correct("0001-right", "0001-right/02.png", state=MEDIUM, x=7, y=7)
    dataset.correct("0001-right", "0001-right/00.png", state=OPEN, x=2, y=2)
    found = [(label.x, label.labelled_by) for label in read_rows(tmp_path)]
    assert found == [(2, "person"), (2, "unchecked"), (7, "person"), (2, "unchecked")]


def test_a_fast_camera_gives_twenty_frames_of_the_last_second(capture, tmp_path):
    film(capture, [np.full((8, 8), n, np.uint8) for n in range(250)], spacing_ns=5_000_000)
    answer_rightly(capture)
    labels = read_rows(tmp_path)
    shades = [read_grey(tmp_path / label.file)[0, 0] for label in labels]
    assert len(shades) == FRAMES and shades[-1] >= 240 and set(np.diff(shades)) == {10}
    assert {(label.subject, label.labelled_by) for label in labels} == {("=ada", "unchecked")}


@pytest.mark.parametrize(
    ("frames", "age_s", "right", "cause"),
    [
        (20, 0, False, "another arrow"),
        (5, 0, True, "too quick"),
        (0, 0, True, "too quick"),
        (20, 5, True, "no new frames"),
    ],
)
def test_an_unfit_answer_keeps_nothing(capture, tmp_path, frames, age_s, right, cause):
    film(capture, [GREY] * frames, age_ns=age_s * 10**9)
    before = capture.target()
    wrong = "up" if before["arrow"] != "up" else "down"
    with pytest.raises(ValueError, match=cause):
        capture.answer(before["arrow"] if right else wrong)
    assert capture.target()["place"] == before["place"] and not list(tmp_path.iterdir())


def test_a_restart_goes_on_with_the_wearers_round(capture, tmp_path):
    def restarted(subject):
        return Capture(Dataset(tmp_path), subject, ["right"], lambda _: EyeSample(CLOSED))

    places = []
    for count in (7, 42):
        for _ in range(count):
            places.append(capture.target()["place"])
            film(capture, [GREY] * FRAMES)
            answer_rightly(capture)
        capture = restarted("=ada")
        assert capture.target()["done"] == len(places) % 49
        assert restarted("bo").target()["done"] == 0
    assert len(set(places)) == 49


def test_the_labels_of_an_earlier_release_still_count():
    assert [label.labelled_by for label in read_labels(FIXTURE)] == ["model"] * 2
    assert len(Dataset(FIXTURE).pictures("0001-right-row4-col4")["pngs"]) == 2


def test_a_second_round_adds_to_the_folder(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    before = read_rows(tmp_path)
    Dataset(tmp_path).add("left", "bo", [GREY], [EyeSample(CLOSED)])
    assert read_rows(tmp_path)[:-1] == before
    assert [each["subject"] for each in Dataset(tmp_path).overview()["batches"]] == ["ada", "bo"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,state\na.png,open\n", "not made by"),
        ("file,state,sequence,labelled_by,note\na.png,open,s,model,mine\n", "column note"),
        ("file,state,sequence,labelled_by\n../a.png,open,s,model\n", "outside its folder"),
    ],
)
def test_labels_that_saving_would_damage_are_left_alone(tmp_path, text, cause):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        Dataset(tmp_path)


def test_the_command_names_what_is_missing(gazed, tmp_path):
    assert "--eye" in gazed("collect", tmp_path, fails=True).stderr
    missing = gazed("collect", tmp_path, "--eye", tmp_path / "none.mp4", fails=True)
    assert "none.mp4" in missing.stderr and "http" not in missing.stdout


def test_capturing_and_correcting_in_a_browser(tmp_path):
    eyes = ["--eye", "sim:blink_s=1000"] * 2
    with collecting(tmp_path, *eyes) as url, open_browser() as browser:
        browser.get(url)
        browser.shows("#done", "0 of 49")
        browser.find("#start").click()
        browser.until(browser.find("#ring").is_displayed)

        def press_the_arrow():
            ActionChains(browser).send_keys(KEYS[browser.find("#arrow").text]).perform()
            return (tmp_path / "labels.csv").exists()

        browser.until(press_the_arrow)
        ActionChains(browser).send_keys(Keys.ESCAPE).perform()
        browser.shows("#done", "1 of 49")
        browser.shows("#checked", "0 of 2")

        picture = browser.find("#picture")
        ActionChains(browser).send_keys(Keys.RIGHT, "o").perform()
        ActionChains(browser).move_to_element_with_offset(picture, 60, 0).click().perform()
        x = 95.5 + 60 * 192 / picture.size["width"]
        browser.until(lambda: read_rows(tmp_path)[1].x == pytest.approx(x, abs=0.5))
        authors = [label.labelled_by for label in read_rows(tmp_path)]
        assert authors == ["unchecked", "person"] + ["unchecked"] * 38

        browser.until(browser.find("#confirm").is_enabled)
        browser.find("#confirm").click()
        browser.shows("#checked", "1 of 2")
        browser.until(lambda: "left" in browser.find("#batch").get_attribute("value"))
        browser.find("#discard").click()
        browser.switch_to.alert.accept()
        browser.shows("#checked", "1 of 1")
        assert len(list(tmp_path.glob("*/*.png"))) == len(read_rows(tmp_path)) == FRAMES
        assert not browser.script_errors()


def test_a_folder_opens_after_a_spreadsheet_and_after_its_last_sequence_is_deleted(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    labels = tmp_path / "labels.csv"
    labels.write_text(labels.read_text().replace(",", ";"))
    dataset = Dataset(tmp_path)
    (sequence,) = dataset.overview()["batches"]
    dataset.discard(sequence["name"], dataset.pictures(sequence["name"])["version"])
    assert Dataset(tmp_path).overview() == {"batches": []}


def test_a_whole_round_on_the_virtual_headset_feeds_fine_tuning(gazed, tmp_path):
    pytest.importorskip("torch")
    headset, folder = VirtualHeadset("sim:task=explore,blink_s=0.6"), tmp_path / "eyes"
    dataset = Dataset(folder)
    capture = Capture(dataset, "virtual", ["right"], EyeTracker(stills=True).track)
    times_s, places = np.arange(49 * FRAMES) * 0.05, []
    drawings = [headset.draw_eye("right", time_s) for time_s in times_s]
    while place := capture.target()["place"]:
        film(capture, [drawn.pixels for drawn in drawings[len(places) * FRAMES :][:FRAMES]])
        places.append(place)
        answer_rightly(capture)
    assert len(set(places)) == 49 and places != sorted(places, key=lambda place: place[::-1])

    labels, pupils = read_rows(folder), [headset.pupil("right", time_s) for time_s in times_s]
    rows = list(zip(labels, drawings, pupils, strict=True))
    assert np.mean([(label.state is CLOSED) == (d.state is CLOSED) for label, d, _ in rows]) > 0.9
    errors = [np.hypot(a.x - b.x, a.y - b.y) for a, _, b in rows if a.state is OPEN]
    assert np.median(errors) < 1
    assert all(label.x is not None for label in labels if label.state is CLOSED)
    for label, drawn, pupil in rows[:FRAMES]:
        dataset.correct(label.sequence, label.file, state=drawn.state, **pupil._asdict())
    assert len(read_labels(folder)) == FRAMES

    gazed("train", folder, "--fine-tune", "--steps", 4, "--batch", 16, "--out", tmp_path / "tuned")
    tuned = EyeTracker(models=tmp_path / "tuned").track(VirtualHeadset().pixels("right", 0))
    assert (tuned.x, tuned.y) == pytest.approx(VirtualHeadset().pupil("right", 0)[:2], abs=2)
