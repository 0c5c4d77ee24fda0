import json

import cv2

from edge.models.manifest import FACE_MODELS
from tests.eyes import labelled_folder

STAGES = [
    "decode",
    "prepare",
    "classifier",
    "lids",
    "regressor",
    "map",
    "encode",
    "send",
    "arrival to wire",
]


def test_every_stage_is_timed_both_ways(gazed, tmp_path):
    labelled_folder(tmp_path / "eyes")
    arguments = ["--eye", tmp_path / "eyes", "--seconds", 0.5, "--plot", tmp_path / "plot.png"]
    results = json.loads(gazed("bench", *arguments, "--json", "--budget-ms", 1e6).stdout)
    for run in results["backends"][results["default"]].values():
        assert list(run["stages"]) == STAGES
        assert all(
            0 < it["p50_ms"] <= it["p99_ms"] <= it["max_ms"] for it in run["stages"].values()
        )
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10


def test_a_missed_budget_fails_after_the_table(gazed):
    result = gazed("bench", "--seconds", 0.05, "--budget-ms", 1e-6, fails=True)
    assert "arrival to wire" in result.stdout
    assert "over the budget" in result.stderr


def test_face_models_are_not_timed_on_eye_images(gazed):
    assert "add --face" in gazed("bench", "--models", FACE_MODELS, fails=True).stderr


def test_frames_that_come_too_fast_are_dropped(gazed, tmp_path):
    labelled_folder(tmp_path)
    results = json.loads(
        gazed("bench", "--eye", tmp_path, "--seconds", 0.2, "--rate", 1e4, "--json").stdout
    )
    assert results["backends"][results["default"]]["paced"]["dropped"] > 0
