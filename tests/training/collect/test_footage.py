"""`gazed collect --from`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np
import pytest

from benchmarks import made_inputs
from edge.files.images import read_grey
from edge.labels.eyes import read_labels, read_rows, write_labels
from edge.simulator.headset import VirtualHeadset
from edge.sources.footage import open_footage
from tests.training.collect.test_collect import collecting
from training.collect import choosing
from training.collect.choosing import offer_frames
from training.collect.command import collect
from training.collect.dataset import Dataset
from training.collect.footage import Picture, Reel, open_reels

FIXTURES = Path(__file__).parents[2] / "fixtures"
HEADSET = VirtualHeadset("sim:task=points,blink_s=1000")


def take(folder, source, count=50, camera=None, half=None):
    offer_frames(Dataset(folder), open_reels(source, camera, half), count, "ada", None)
    return read_rows(folder)


def numbers(rows):
    return [int(Path(row.file).name[:6]) for row in rows]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_images(folder, images):
    folder.mkdir()
    for number, pixels in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), pixels)
    return folder


def test_doubtful_frames_come_first_and_look_alikes_last(tmp_path):
    still = [HEADSET.pixels("right", number / 1000) for number in range(20)]
    glances = [np.roll(still[0], shift, 1) for shift in (-30, 30)]
    unreadable = cv2.GaussianBlur(still[0], (0, 0), 25)
    images = write_images(tmp_path / "in", [*still, *glances, unreadable, unreadable])
    (images / "99.png").write_bytes(b"damaged")
    order = numbers(take(tmp_path / "out", images))
    assert order[0] == 22 and {20, 21} < set(order[:4])
    assert sorted(order) == list(range(23))


def test_proposals_fit_their_images_and_are_no_labels_yet(tmp_path, gazed):
    made_inputs.write_eye_video(tmp_path / "eye.avi", len(made_inputs.LOOKS_S))
    rows = take(tmp_path / "out", tmp_path / "eye.avi", 5)
    for row, number in zip(rows, numbers(rows), strict=True):
        truth = made_inputs.HEADSET.pupil("right", made_inputs.LOOKS_S[number])
        assert (row.x, row.y) == pytest.approx(truth[:2], abs=2)
        assert read_grey(tmp_path / "out" / row.file)[round(row.y), round(row.x) - 4] < 100
    assert "nobody has checked" in gazed("evaluate", tmp_path / "out", fails=True).stderr
    Dataset(tmp_path / "out").correct(rows[1].file, rows[1].file, x=9, y=9)
    assert [label.file for label in read_labels(tmp_path / "out")] == [rows[1].file]


def test_a_wrong_label_of_a_labelled_folder_comes_first(tmp_path):
    made_inputs.write_labelled_folder(given := tmp_path / "in", 12)
    labels = [replace(label, labelled_by="person") for label in read_labels(given)]
    labels[7] = replace(labels[7], x=10.0)
    write_labels(given, labels)
    before = contents(given)
    rows = take(tmp_path / "out", given, 4)
    assert (numbers(rows)[0], rows[0].x) == (7, 10)
    assert {row.labelled_by for row in rows} == {"unchecked"}
    dataset, name = Dataset(tmp_path / "out"), rows[0].file
    dataset.discard(name, dataset.pictures(name)["version"])
    assert contents(given) == before


def test_a_recording_gives_frames_as_its_tracker_saw_them(tmp_path):
    recording = shutil.copytree(FIXTURES / "recording-v1", tmp_path / "in")
    info = json.loads((recording / "recording.json").read_text())
    info["settings"] = {"cameras": {"right": {"rotation": 180}}}
    (recording / "recording.json").write_text(json.dumps(info))
    before = contents(recording)
    rows = take(tmp_path / "out", recording, 1)
    with open_footage(recording) as footage:
        whole = [shot.pixels for shot in footage][numbers(rows)[0]]
    assert (read_grey(tmp_path / "out" / rows[0].file) == whole[::-1, ::-1]).all()
    assert contents(recording) == before


def test_two_eyes_need_a_half_even_if_they_come_late(tmp_path):
    both = np.hstack([HEADSET.pixels(eye, 1) for eye in ("right", "left")])
    images = write_images(tmp_path / "in", [np.zeros_like(both)] * 75 + [both])
    with pytest.raises(ValueError, match="--half"):
        take(tmp_path / "out", images)
    _, row = take(tmp_path / "out", images, half="right")
    assert (row.x, row.y) == pytest.approx(HEADSET.pupil("left", 1)[:2], abs=2)


def test_footage_of_unknown_length_is_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "MOST_EXAMINED", 10)
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 255, (500, 32, 32), np.uint8)

    def read(wanted, last):
        return (Picture(n, it) for n, it in enumerate(frames) if n <= last and wanted(n))

    offer_frames(Dataset(tmp_path), [Reel(Path("endless"), "from-it", None, read)], 99, "", None)
    assert sorted(numbers(read_rows(tmp_path))) == list(range(0, 500, 64))


def test_a_restart_goes_on_and_a_finished_round_is_followed_by_new_frames(tmp_path):
    made_inputs.write_eye_video(video := tmp_path / "eye.avi", len(made_inputs.LOOKS_S))

    def restart():
        with collecting(tmp_path / "out", "--from", video, "--frames", 3):
            return read_rows(tmp_path / "out")

    first = take(tmp_path / "out", video, 3)
    assert restart() == first
    write_labels(tmp_path / "out", [replace(row, labelled_by="person") for row in first])
    assert len(set(numbers(restart()))) == 6


def test_a_deleted_frame_is_not_offered_again(tmp_path):
    eyes = [HEADSET.pixels("right", time_s) for time_s in (1, 2, 4)]
    no_eye = cv2.GaussianBlur(eyes[0], (0, 0), 25)
    images = write_images(tmp_path / "in", [no_eye, no_eye, *eyes])
    (worst,) = take(tmp_path / "out", images, 1)
    assert numbers([worst]) == [0]
    dataset = Dataset(tmp_path / "out")
    dataset.discard(worst.file, dataset.pictures(worst.file)["version"])
    assert sorted(numbers(take(tmp_path / "out", images))) == [2, 3, 4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in/out --from in", "would alter"),
        ("in --from in/labels.csv", "would alter"),
        ("in/0.png", "--from"),
        ("out --from none.mp4", "none.mp4 does not exist"),
        ("out --from in --eye sim:", "one at a time"),
        ("out --from in --half left", "whole images"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tmp_path, monkeypatch, arguments, cause):
    made_inputs.write_labelled_folder(tmp_path / "in", 2)
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    with pytest.raises((ValueError, OSError, click.UsageError), match=cause):
        collect.main(arguments.split(), standalone_mode=False)
    assert contents(tmp_path) == before
