import json
import signal
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from edge import EyeTracker
from edge.labels.eye_scores import error_px
from edge.models.manifest import EYE_MODELS, read_manifest
from tests.conftest import GAZED
from tests.eyes import eye, labelled_folder
from training import eyes
from training.augment import Dice, View, product, random_turn, scaling
from training.checkpoint import Checkpoint, Progress
from training.drawing import draw_examples
from training.method import make_method
from training.saving import save_models
from training.whole_eye.losses import depth_inside


def test_a_view_moves_image_and_label_alike():
    torch.manual_seed(0)
    images, point = torch.zeros(16, 1, 64, 80), torch.tensor([[6.0, -4.0]]).expand(16, 2)
    images[..., 25:31, 43:49] = 1
    dice = Dice(images)
    matrix = product(
        random_turn(dice, 30, 0.5), scaling(dice.between(0.5, 1), dice.between(0.5, 1))
    )
    view = View(matrix, torch.randn(16, 2))
    seen = view.sample(images, 48, 48)[:, 0]
    steps = torch.arange(48) - 23.5
    centres = torch.stack([seen.sum(1) @ steps, seen.sum(2) @ steps], 1) / seen.sum((1, 2))[:, None]
    assert torch.allclose(centres, view.point_seen(point), atol=0.1)


def test_real_labels_land_on_the_canvas(tmp_path):
    labels = labelled_folder(tmp_path)
    examples = eyes.read_eyes(tmp_path, frozenset("b"))
    assert len(examples.images) == 4
    assert examples.labels[0, eyes.CENTRE] + 95.5 == pytest.approx((labels[0].x, labels[0].y))
    axes = np.linalg.eigvalsh(examples.labels[0, eyes.SHAPE].reshape(2, 2)) ** 0.5
    assert axes == pytest.approx((labels[0].minor, labels[0].major))


@pytest.mark.parametrize("name", ["default", "whole-eye"])
def test_the_losses_fall(name):
    torch.manual_seed(0)
    method = make_method(name)
    optimizers, totals = method.optimizers(), []
    images, labels = map(torch.from_numpy, draw_examples(method.draw, (0,), 24))
    for _ in range(50):
        method.zero_grad()
        total = sum(method.losses(images, labels).values())
        total.backward()
        totals.append(total.item())
        for optimizer in optimizers:
            optimizer.step()
    assert np.mean(totals[-5:]) < 0.85 * np.mean(totals[:5])


def test_depths_are_distances_to_the_outline():
    bent = torch.tensor([[[0.0, 0], [9, -6], [20, 0], [10, -2]]])
    points = torch.rand(2, 200, generator=torch.Generator().manual_seed(0)) * 24 - 8
    truth = [cv2.pointPolygonTest(bent[0].numpy(), point, True) for point in points.T.tolist()]
    assert depth_inside(bent, points)[0].tolist() == pytest.approx(truth, abs=0.01)


def test_models_that_see_only_the_pupil_grow_without_forgetting(tmp_path):
    narrow, wide = make_method("default"), make_method("whole-eye")
    save_models(narrow, tmp_path, {})
    wide.start_from(tmp_path)
    close_ups, overviews = torch.rand(2, 1, 48, 48) * 255, torch.rand(2, 1, 96, 96) * 255
    assert torch.allclose(wide.regressor(close_ups), narrow.regressor(close_ups), atol=1e-4)
    before = narrow.classifier(overviews)
    assert torch.allclose(wide.classifier(overviews)[:, : before.shape[1]], before, atol=1e-4)


def test_an_unfinished_run_that_sees_only_the_pupil_goes_on(gazed, tmp_path):
    method = make_method("default")
    method.prepare_fine_tuning()
    run = {"method": "default", "datasets": [], "left_out": [], "fine_tuned": True, "seed": 0}
    Checkpoint(tmp_path / "checkpoint.npz", run, method, method.optimizers()).save(Progress(1, 1))
    gazed("train", "--fine-tune", "--steps", 2, "--batch", 4, "--out", tmp_path)
    manifest = read_manifest(tmp_path)
    assert (manifest.method, manifest.provenance["steps"]) == ("default", 2)


def test_a_mistyped_subject_is_not_trained_on(gazed, tmp_path):
    labelled_folder(tmp_path, 2)
    result = gazed("train", tmp_path, "--leave-out", "A", "--out", tmp_path / "out", fails=True)
    assert "subject 'A'" in result.stderr


def small_checkpoint(path):
    layer = torch.nn.Linear(2, 1)
    return Checkpoint(path, {"method": "default"}, layer, [torch.optim.Adam(layer.parameters())])


def test_a_checkpoint_of_version_1_opens():
    checkpoint = small_checkpoint(Path(__file__).parents[1] / "fixtures/checkpoint-v1.npz")
    assert checkpoint.restore() == Progress(steps=1, seconds=2.5)
    weight = checkpoint.method.weight
    assert weight.tolist() == [[1, 2]]
    assert checkpoint.optimizers[0].state[weight]["exp_avg"][0].tolist() == pytest.approx([0.1] * 2)


def test_a_checkpoint_outlives_a_change_of_optimisers(tmp_path):
    before, after = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)
    adam = torch.optim.Adam(before.parameters())
    before(torch.ones(2)).backward()
    adam.step()
    Checkpoint(tmp_path / "a.npz", {}, before, [adam]).save(Progress(1, 1))
    split = [torch.optim.Adam([after.bias]), torch.optim.SGD([after.weight])]
    assert Checkpoint(tmp_path / "a.npz", {}, after, split).restore().steps == 1
    assert torch.equal(after.weight, before.weight)
    after(torch.ones(2)).backward()
    split[0].step()


@pytest.mark.parametrize("header", ["", "[]", '{"format_version": 1}', '{"format_version": 2}'])
def test_a_foreign_checkpoint_is_named(tmp_path, header):
    np.savez(tmp_path / "checkpoint.npz", header=header)
    with pytest.raises(ValueError, match=r"damaged|upgrade"):
        small_checkpoint(tmp_path / "checkpoint.npz").restore()


def test_fine_tuning_survives_an_interruption(gazed, tmp_path):
    labelled_folder(tmp_path / "eyes")
    arguments = ["train", tmp_path / "eyes", "--fine-tune", "--batch", 8, "--out", tmp_path / "out"]
    checkpoint = tmp_path / "out/checkpoint.npz"

    def steps_saved():
        with np.load(checkpoint) as stored:
            return json.loads(str(stored["header"]))["progress"]["steps"]

    for patience_s in (3, 10, 30):
        with subprocess.Popen([*GAZED, *map(str, arguments)], stderr=subprocess.PIPE) as process:
            while not checkpoint.exists() and process.poll() is None:
                time.sleep(0.1)
            time.sleep(patience_s)
            process.send_signal(signal.SIGINT)
            assert b"Traceback" not in process.stderr.read()
        assert process.returncode == 130
        if done := steps_saved():
            break
    assert "another run" in gazed(*arguments, "--seed", 1, fails=True).stderr

    gazed(*arguments, "--steps", done + 2)
    manifest = read_manifest(tmp_path / "out")
    assert manifest.provenance["steps"] == done + 2 > 2
    assert manifest.provenance["for_int8"]["steps"] > 0
    assert manifest.sha256 != read_manifest(EYE_MODELS).sha256
    pixels, pupil = eye()
    assert error_px(EyeTracker(models=tmp_path / "out").track(pixels), pupil, pixels.shape) < 5
    assert "already holds models" in gazed(*arguments, fails=True).stderr
