import functools
import gc
from contextlib import closing

import numpy as np
import pytest

from edge.inference import cuda
from edge.inference.backends import gpu_problem
from edge.inference.cache import write_entry
from edge.inference.checks import probe_images
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.tensorrt_runner import TensorRtRunner, engine_paths
from edge.simulator.stills import random_eye
from edge.tracking.eye.tracker import EyeTracker
from edge.tracking.tracker import track_together
from tests.export.networks import save_models, small_network

IMAGES = probe_images((1, 16, 16), 2)


@pytest.fixture
def model(tmp_path):
    return save_models(tmp_path, small_network()) / "small.onnx"


def assert_answers_as_onnx(runner, model):
    for images in (IMAGES, IMAGES[1:]):
        np.testing.assert_allclose(runner.run(images), OnnxRunner(model).run(images), 0.01, 0.5)


@pytest.mark.skipif(bool(gpu_problem()), reason="needs a GPU with TensorRT and pycuda")
def test_on_a_real_gpu(model):
    with closing(TensorRtRunner(model)) as runner:
        assert_answers_as_onnx(runner, model)


@pytest.mark.parametrize("integrated", [True, False], ids=["jetson", "card"])
def test_a_run_is_one_launch_and_allocates_nothing(gpu, model, integrated):
    gpu.integrated = integrated
    runner = TensorRtRunner(model)
    assert gpu.calls["allocate"] == (4 if integrated else 6)
    gpu.calls.clear()
    assert_answers_as_onnx(runner, model)
    assert gpu.calls == {"launch": 2}


def test_work_that_cannot_be_captured_is_enqueued(gpu, model, caplog):
    gpu.capturable = False
    assert_answers_as_onnx(TensorRtRunner(model), model)
    assert not gpu.calls["launch"] and "cannot record" in caplog.text


def test_both_eyes_share_each_launch(gpu):
    shared = functools.cache(TensorRtRunner)
    trackers = [EyeTracker(open_runner=shared, stills=True) for _ in range(2)]
    pixels = random_eye(np.random.default_rng(1)).drawing.pixels
    gpu.calls.clear()
    alone = trackers[0].track(pixels)
    launches = gpu.calls.pop("launch")
    assert [eye.state for eye in track_together(trackers, [pixels] * 2)] == [alone.state] * 2
    assert gpu.calls == {"launch": launches}


def test_engines_are_built_once(gpu, model):
    for _ in range(2):
        TensorRtRunner(model).close()
    assert gpu.calls["build"] == 2  # one eye, and a pair


@pytest.mark.parametrize("change", ["model", "tensorrt", "gpu"])
def test_a_stale_engine_is_not_used(gpu, model, change):
    TensorRtRunner(model).close()
    if change == "model":
        save_models(model.parent, small_network(seed=1))
    elif change == "tensorrt":
        gpu.bindings.version = "tensorrt 10.16.1"
    else:
        gpu.name = "Fake Thor"
        cuda.open_gpu.cache_clear()
    assert_answers_as_onnx(TensorRtRunner(model), model)
    assert gpu.calls["build"] == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(b""),
        lambda path: write_entry(path, b"foreign plan"),
    ],
    ids=["truncated", "empty", "refused by TensorRT"],
)
def test_a_damaged_engine_is_rebuilt(gpu, model, damage):
    TensorRtRunner(model).close()
    damage(engine_paths(model)[2])
    for _ in range(2):
        assert_answers_as_onnx(TensorRtRunner(model), model)
    assert gpu.calls["build"] == 3


@pytest.mark.parametrize(
    "distort",
    [
        lambda values: values * (1, 1, 0),
        lambda values: values * np.nan,
        lambda values: values[::-1],
    ],
    ids=["one output lost", "overflow", "eyes swapped"],
)
def test_a_wrong_engine_is_neither_used_nor_kept(gpu, model, distort):
    gpu.distort = lambda plan, values: distort(values)
    with pytest.raises(RuntimeError, match="does not answer as ONNX Runtime"):
        TensorRtRunner(model)
    assert not gpu.graphs and not any(path.exists() for path in engine_paths(model).values())


def test_an_unwritable_cache_only_costs_time(gpu, model, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(model))
    assert_answers_as_onnx(TensorRtRunner(model), model)
    assert "cannot keep" in caplog.text


def test_a_fault_is_a_runtime_error_and_the_runner_still_closes(gpu, model):
    runner = TensorRtRunner(model)
    gpu.broken = True
    with pytest.raises(RuntimeError, match=r"launch failure.*--backend onnxruntime"):
        runner.run(IMAGES)
    runner.close()
    runner.close()
    assert not gpu.graphs


def test_a_dropped_runner_is_released(gpu, model):
    result = TensorRtRunner(model).run(IMAGES)
    gc.collect()
    assert not gpu.graphs and np.isfinite(result).all()
