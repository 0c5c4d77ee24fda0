from dataclasses import replace
from functools import partial

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from benchmarks.chinsatit import render_test_set, run_fold, score  # noqa: E402
from edge.labels.eyes import Label, read_labels, write_labels  # noqa: E402
from edge.tracking.trackers import open_tracker  # noqa: E402
from firmware_bridge.sample import EyeState  # noqa: E402
from training import eyes  # noqa: E402
from training.chinsatit.folds import Fold, split_subjects  # noqa: E402
from training.chinsatit.method import ChinsatitMethod  # noqa: E402
from training.chinsatit.networks import ResponseNorm  # noqa: E402
from training.saving import save_models  # noqa: E402

FRAME = np.zeros((192, 384), np.uint8)


def answer(layer, values):
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor(values)


def test_response_normalisation_is_alexnets():
    features = 60 * torch.rand(2, 9, 3, 3)
    expected = torch.nn.functional.local_response_norm(features, 5, 5e-4, 0.75, 2)
    assert torch.allclose(ResponseNorm(9)(features), expected)


@pytest.mark.parametrize(
    ("logits", "state", "x"),
    [([9.0, 0, 0], "open", 239.5), ([0, 9.0, 0], "medium", 143.5), ([0, 0, 9.0], "closed", None)],
)
def test_the_classifier_picks_the_regressor(tmp_path, logits, state, x):
    method = ChinsatitMethod("chinsatit-a", narrowing=16)
    answer(method.roles["classifier"][-2], logits)
    answer(method.roles["open"][-1], [1.0, 0])  # an eighth of the width to the right
    answer(method.roles["medium"][-1], [-1.0, 0])
    save_models(method, tmp_path, {})
    tracker = open_tracker(tmp_path)
    found = tracker.track(FRAME)
    assert (found.state, found.x) == (state, x)
    assert tracker.track_as(FRAME, EyeState.MEDIUM).x == 143.5
    assert tracker.track(FRAME) == found


@pytest.mark.parametrize(
    ("name", "closed", "covered", "learners"),
    [
        ("chinsatit-a", 0, 0, {"classifier", "open"}),
        ("chinsatit-a", 0, 1, {"classifier", "medium"}),
        ("chinsatit-b", 0, 1, {"classifier", "regressor"}),
        ("chinsatit-b", 1, 1, {"classifier"}),
        ("chinsatit-single", 1, 1, {"regressor"}),
    ],
)
def test_each_network_learns_from_its_own_states(name, closed, covered, learners):
    labels = torch.zeros(8, eyes.VALUES)
    labels[:, eyes.CLOSED], labels[:, eyes.COVERED] = closed, covered
    images = torch.randint(0, 255, (8, 1, eyes.CANVAS_PX, eyes.CANVAS_PX))
    losses = ChinsatitMethod(name, narrowing=16).losses(images, labels)
    assert {role for role, loss in losses.items() if loss > 0} == learners


def test_imagenet_weights_start_every_network(tmp_path):
    shapes = {
        0: (64, 3, 11),
        3: (192, 64, 5),
        6: (384, 192, 3),
        8: (256, 384, 3),
        10: (256, 256, 3),
    }
    weights = {}
    for number, shape in shapes.items():
        weights[f"features.{number}.weight"] = torch.rand(*shape, shape[-1])
        weights[f"features.{number}.bias"] = torch.rand(shape[0])
    save_file(weights, tmp_path / "alexnet.safetensors")
    method = ChinsatitMethod("chinsatit-b")
    method.start_from(tmp_path / "alexnet.safetensors")
    for network in method.roles.values():
        first, *_, last = (each for each in network[0] if isinstance(each, torch.nn.Conv2d))
        assert first.weight[:, 0].equal(weights["features.0.weight"].sum(1))
        assert last.weight.equal(weights["features.10.weight"])


def test_every_subject_is_left_out_once():
    labels = [Label("", subject) for subject in "aaaabbcd"]
    assert [fold.subjects for fold in split_subjects(labels)] == [("a",), ("b",), ("c",), ("d",)]
    assert [fold.subjects for fold in split_subjects(labels, 2)] == [("a",), ("b", "c", "d")]
    with pytest.raises(ValueError, match="5 folds need as many subjects"):
        split_subjects(labels, 5)


def test_a_fold_is_trained_and_scored_with_and_without_its_classifier(tmp_path):
    render_test_set(dataset := tmp_path / "rendered", 2)
    labels = read_labels(dataset)
    write_labels(dataset, (replace(it, subject="ab"[n % 2]) for n, it in enumerate(labels)))
    run = partial(run_fold, "A", Fold(1, ("a",)), dataset, tmp_path, narrowing=16, jobs=64)
    results = run(steps=1)
    assert {outcome.label.subject for outcome in results["left-out", "A"]} == {"a"}
    perfect = score(results["rendered", "A*"])
    assert (perfect["images"], perfect["false_pupils"]) == (6, 0)
    assert perfect["confusion"]["medium"] == {"open": 0, "medium": 2, "closed": 0}
    assert run(steps=1) == results  # finished models are kept
    with pytest.raises(ValueError, match="a run with other options"):
        run(steps=2)
