import json
import shutil
from collections import defaultdict
from dataclasses import replace
from itertools import count, islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edge.inference.backends import list_backends
from edge.models.manifest import EYE_MODELS, FACE_MODELS, read_manifest
from edge.simulator.appearance import Appearance
from edge.simulator.stills import random_eye
from edge.tracking.trackers import open_tracker
from export import exporter
from export.command import export
from export.quantize import tensor_ranges
from export.samples import read_samples
from export.verify import Change, Comparison, Reference, compare

GOOD = Comparison(
    1000, 0.999, 0.02, 0.1, 0.0, 0.0, 0.05, 0.05, 100, 100, Change(1000, 0.995, 0.1, 0.3, 0.0, 0.0)
)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("my éyes"), np.random.default_rng(0)
    (folder / "images").mkdir()
    (folder / "notes.txt").write_text("a stray file")
    drawn = (random_eye(random, 128, 96, Appearance(seed=seed)).drawing for seed in count())
    # On a half-hidden pupil any rounding tips the answer, and the regressor would stay in FP32.
    clear = (each for each in drawn if not 0.05 < each.visible_share < 0.9)
    for index, (pixels, _) in enumerate(islice(clear, 120)):
        cv2.imwrite(str(folder / f"images/{index}.PNG"), pixels)
    return folder


def test_every_precision_is_verified_compiled_and_runs(gazed, images, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    result = gazed("export", "--images", images, "--engines", "--out", tmp_path / "out", "--json")
    fp32, fp16, int8 = json.loads(result.stdout)["exports"]
    assert (fp32["state_agreement"], fp32["p95_shift_px"], fp32["images"]) == (1, 0, 60)
    assert 0 < fp16["median_shift_px"] < int8["median_shift_px"] < int8["p95_shift_px"] < 1
    assert fp16["size_bytes"] < 0.6 * fp32["size_bytes"]
    assert int8["precision"] == "int8" and min(int8["weight_shares"].values()) > 0.9
    recorded = read_manifest(tmp_path / "out/int8").provenance["export"]
    assert recorded["weight_shares"] == int8["weight_shares"]
    assert all(each["engines"]["builder"].startswith("tensorrt") for each in (fp32, fp16, int8))
    assert [each.precision for each in list_backends(tmp_path / "out")][:3] == [
        "fp32",
        "fp16",
        "int8",
    ]
    gazed(
        "track", images / "images", "--models", tmp_path / "out/int8", "--out", tmp_path / "a.csv"
    )


def test_a_failing_export_replaces_nothing(images, tmp_path, monkeypatch):
    arguments = ["--images", str(images), "--out", str(tmp_path), "--precision"]
    assert "centre shift" in CliRunner().invoke(export, [*arguments, "fp16"]).output
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def far_too_wide(model, inputs):
        return defaultdict(lambda: 500.0)

    monkeypatch.setattr(exporter, "tensor_ranges", far_too_wide)
    monkeypatch.setattr(exporter, "INT8_SHARES", (0.9,))
    assert "int8 export is refused" in str(
        CliRunner().invoke(export, [*arguments, "int8"]).exception
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_trained_models_are_never_overwritten(gazed, tmp_path):
    trained = shutil.copytree(EYE_MODELS, tmp_path / "trained")
    assert "no export" in gazed("export", "--out", trained, fails=True).stderr
    assert "source itself" in gazed("export", trained, "--out", trained, fails=True).stderr
    assert read_manifest(trained) == read_manifest(EYE_MODELS)


def test_images_without_an_eye(gazed, tmp_path):
    for shade in range(24):
        cv2.imwrite(str(tmp_path / f"{shade}.png"), np.full((64, 64), shade, np.uint8))
    result = gazed("export", "--images", tmp_path, "--out", tmp_path / "out", fails=True)
    assert "find no pupil" in result.stderr and not (tmp_path / "out").exists()


def test_copies_do_not_count_as_held_out_images(images, tmp_path):
    for index in range(30):
        shutil.copy(images / f"images/{index % 3}.PNG", tmp_path / f"{index}.png")
    with pytest.raises(ValueError, match="holds 3 different images"):
        read_samples(tmp_path)


def test_frames_of_a_video_are_split_in_runs(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 64))
    for index in range(40):
        video.write(np.full((64, 64, 3), 6 * index, np.uint8))
    video.release()
    samples = read_samples(tmp_path / "a.avi")
    assert [round(pixels.mean() / 6) for pixels in samples.held_out[:6]] == [4, 5, 6, 7, 12, 13]


def test_a_video_that_hides_its_length_is_thinned_too(tmp_path, monkeypatch):
    monkeypatch.setattr("export.samples.MAX_IMAGES", 50)
    jpegs = (cv2.imencode(".jpg", np.full((64, 64), shade, np.uint8))[1] for shade in range(240))
    (tmp_path / "a.mjpeg").write_bytes(b"".join(jpegs))
    _, tuning, held_out, _ = read_samples(tmp_path / "a.mjpeg")
    assert sorted(pixels[0, 0] for pixels in tuning + held_out) == list(range(0, 240, 8))


@pytest.mark.parametrize("models", [EYE_MODELS, FACE_MODELS], ids=["eye", "face"])
def test_the_shipped_models_export_in_int8_by_default(gazed, models, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    result = gazed(
        "export", models, "--precision", "int8", "--engines", "--out", tmp_path, "--json"
    )
    found = json.loads(result.stdout)
    assert found["precision"] == "int8" and min(found["weight_shares"].values()) > 0.9
    assert found["p95_shift_px"] > 0 and found["engines"]["builder"].startswith("tensorrt")
    assert read_manifest(tmp_path).sha256 == read_manifest(models / "int8").sha256


def test_an_export_that_cannot_be_int8_says_so(images, tmp_path, monkeypatch):
    def too_wide_for_dense_layers(model, inputs):
        ranges = tensor_ranges(model, inputs)
        return {name: 5000.0 if "head" in name else value for name, value in ranges.items()}

    monkeypatch.setattr(exporter, "tensor_ranges", too_wide_for_dense_layers)
    arguments = ["--images", str(images), "--out", str(tmp_path), "--precision", "int8"]
    text = CliRunner().invoke(export, arguments, catch_exceptions=False).output
    assert text.startswith("mixed") and "not INT8" in text
    manifest = read_manifest(tmp_path)
    assert manifest.precision == "mixed"
    assert manifest.provenance["export"]["weight_shares"]["regressor"] < 0.9


def test_face_models(gazed, real_data, tmp_path):
    arguments = ["export", FACE_MODELS, "--precision", "fp16", "--out", tmp_path, "--json"]
    detector = next((real_data / "faces/detector").glob("*.onnx"))
    result = gazed(*arguments, "--images", real_data / "faces/canada", "--face-detector", detector)
    assert 0 < json.loads(result.stdout)["p95_shift_px"] < 0.1


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"state_agreement": 0.97}, "state in only 97.0%"),
        ({"moved_share": 0.03}, "moves the pupil"),
        ({"p95_shift_px": 1.2}, "by 1.20 px"),
        ({"jitter_px": 0.12}, "from 0.050 to 0.120"),
    ],
)
def test_each_limit(change, fault):
    assert not GOOD.faults()
    (found,) = replace(GOOD, **change).faults()
    assert fault in found


def test_no_export_need_be_steadier_than_its_source_is_under_noise():
    unsteady = replace(GOOD, source_under_noise=Change(1000, 0.95, 0.3, 3.0, 0.05, 0.0))
    assert not replace(unsteady, state_agreement=0.97, p95_shift_px=2, moved_share=0.03).faults()
    worse = replace(unsteady, state_agreement=0.94, p95_shift_px=3.1, moved_share=0.06)
    assert len(worse.faults()) == 3


def test_a_steady_error_is_refused_even_on_hard_images():
    random, source = np.random.default_rng(4), open_tracker(stills=True)
    reference = Reference(source, [random_eye(random).drawing.pixels for _ in range(60)])

    def faults_with(name, wrong):
        def track(pixels):
            value = getattr(eye := source.track(pixels), name)
            return replace(eye, **{name: value and wrong(value, np.hypot(*pixels.shape) / 480)})

        return " ".join(compare(SimpleNamespace(track=track), reference).faults())

    assert not faults_with("x", lambda x, _: x)
    assert "half of the pupils by 2.00 px" in faults_with("x", lambda x, scale: x + 2 * scale)
    for name in ("major", "aperture_px"):
        assert "lids by 20.0%" in faults_with(name, lambda length, _: 1.2 * length)
