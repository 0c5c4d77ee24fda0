import copy

import onnx
import pytest
import torch
from torch import nn

from edge.inference.checks import probe_images
from edge.inference.onnx_runner import OnnxRunner
from edge.models.manifest import EYE_MODELS, read_manifest
from export.graphs import ceilings
from training.channels import channel_groups
from training.method import make_method
from training.quantizing import Twin
from training.saving import save_models


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(1, 8, 3, 2, 1), nn.ReLU())
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1), nn.ReLU())
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(8 * 16, 16), nn.ReLU())
        self.last = nn.Linear(16, 3)

    def forward(self, pixels):
        first = self.first(pixels)
        hidden = self.hidden(first + self.branch(first))
        return torch.cat([self.last(hidden), hidden[:, :1]], 1)


def test_an_addition_joins_channels_and_a_stray_reader_fixes_their_scale():
    joined, read = channel_groups(Branching())
    assert (joined.writers, joined.readers) == (["first.0", "branch.0"], ["branch.0", "hidden.1"])
    assert joined.scalable and not read.scalable


def test_a_twin_answers_alike_with_lower_peaks_and_rounded_weights():
    torch.manual_seed(0)
    network, pixels = Branching(), torch.randn(512, 1, 8, 8) ** 3
    before = copy.deepcopy(network.state_dict())
    twin = Twin(network, pixels)
    for step in range(200):
        twin.pace(step / 200)
        twin.optimizer.zero_grad()
        twin.loss(pixels[torch.randint(512, (32,))]).backward()
        twin.optimizer.step()
    finished = twin.finished()

    with torch.no_grad():
        expected = network(pixels)
        assert (finished(pixels) - expected).abs().mean() < 0.05 * expected.std(0).mean()
        peaks = [each.first(pixels) for each in (finished, network)]
        assert peaks[0].max() / peaks[0].mean() < 0.8 * peaks[1].max() / peaks[1].mean()
        for weights in (finished.branch[0].weight.flatten(1), finished.hidden[1].weight):
            steps = 127 * weights / weights.abs().amax(1, keepdim=True)
            assert torch.allclose(steps, steps.round(), atol=1e-3)
    assert all(map(torch.equal, before.values(), network.state_dict().values()))


def test_fine_tuning_starts_with_the_ceilings_too():
    method = make_method("whole-eye")
    method.start_from(EYE_MODELS)
    images = probe_images((1, 48, 48), 2)
    found = method.regressor(torch.tensor(images).float()).detach().numpy()
    assert found == pytest.approx(OnnxRunner(EYE_MODELS / "regressor.onnx").run(images), abs=1e-3)


def test_models_without_ceilings_are_prepared_alone(gazed, tmp_path):
    save_models(make_method("default"), tmp_path, {"made": "earlier"})
    options = ["--models", tmp_path, "--steps", 3, "--batch", 8, "--out", tmp_path / "out"]
    gazed("train", "--int8-only", *options)
    assert read_manifest(tmp_path / "out").method == "default"
    provenance = read_manifest(tmp_path / "out").provenance
    assert (provenance["made"], provenance["for_int8"]["steps"]) == ("earlier", 3)
    assert not ceilings(onnx.load(tmp_path / "regressor.onnx"))
    assert len(ceilings(onnx.load(tmp_path / "out/regressor.onnx"))) == 7
