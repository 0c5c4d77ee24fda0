import json
from dataclasses import replace

import cv2
import pytest

from edge.labels.eyes import write_labels
from firmware_bridge.sample import EyeState
from tests.eyes import labelled_folder


def test_wrong_labels_show_in_every_figure(gazed, tmp_path):
    labels = labelled_folder(tmp_path / "eyes")
    labels[1] = replace(labels[1], x=labels[1].x + 20)
    labels[2] = replace(labels[2], state=EyeState.CLOSED, x=None, y=None)
    labels[3] = replace(labels[3], x=96, y=96)  # closed, as `gazed collect` labels a blink
    write_labels(tmp_path / "eyes", labels)
    assert "worst is b" in gazed("evaluate", tmp_path / "eyes", "--out", tmp_path / "out").stdout
    scores = json.loads((tmp_path / "out/scores.json").read_text())["sets"]["eyes"]
    assert (scores["pupils"], scores["hits_5px_percent"]) == (5, 80)
    assert (scores["closed_eyes"], scores["false_pupils"]) == (3, 1)
    assert scores["confusion"]["closed"] == {"open": 1, "medium": 0, "closed": 2}
    for picture in ("curve.png", "worst-eyes.png"):
        assert cv2.imread(str(tmp_path / "out" / picture)).std() > 10


def test_sizes_are_scored_against_their_labels(gazed, tmp_path):
    labels = [it for it in labelled_folder(tmp_path) if it.major]
    write_labels(tmp_path, [replace(it, major=it.major * 2, aperture_px=124) for it in labels])
    (scores,) = json.loads(gazed("evaluate", tmp_path, "--json").stdout)["sets"].values()
    errors = scores["pupil_size_error_percent"], scores["gap_error_percent"]
    assert errors == pytest.approx((50, 50), abs=7)  # both labels are twice the truth
    assert (scores["iris_size_error_percent"], scores["false_closures"]) == (None, 0)


def test_a_subject_is_found_among_several_folders(gazed, tmp_path):
    labelled_folder(tmp_path / "both", 2)
    labelled_folder(tmp_path / "only-a", 1)
    report = json.loads(gazed("evaluate", tmp_path, "--subject", "b", "--json").stdout)
    assert {name: it["images"] for name, it in report["sets"].items()} == {"both": 1}


def test_a_folder_without_labels_is_named(gazed, tmp_path):
    assert "labels.csv" in gazed("evaluate", tmp_path, fails=True).stderr


def test_the_shipped_models_on_real_eyes(gazed, real_data):
    report = json.loads(gazed("evaluate", real_data / "dev", "--json").stdout)
    assert report["mean"]["hits_5px_percent"] >= 94.5
    assert report["mean"]["hits_2px_percent"] >= 72
    assert report["sets"]["dikablis"]["false_pupils"] <= 3
