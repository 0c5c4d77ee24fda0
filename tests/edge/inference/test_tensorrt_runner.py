import functools
import os
import signal
from contextlib import closing

import numpy as np
import pytest

from edge.inference import gpu_process, tensorrt_runner
from edge.inference.cache import cache_path, write_entry
from edge.inference.checks import probe_images
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.tensorrt_runner import MOST_DOUBTS, SharedGpu, gpu_problem
from edge.models.manifest import EYE_MODELS
from edge.simulator.stills import random_eye
from edge.tracking.eye.tracker import EyeTracker
from edge.tracking.tracker import track_together
from tests.edge.daemon.conftest import wait_for
from tests.export.networks import save_models, small_network

IMAGES = probe_images((1, 16, 16), 30)[-2:]
WRONG = ["shifted", "zeros", "overflow", "swapped", "stale", "last output lost"]


@pytest.fixture
def model(tmp_path):
    return save_models(tmp_path, small_network()) / "small.onnx"


def opened(model):
    return SharedGpu()(model)


def plans():
    return list(cache_path("engine", {}).parent.glob("*.engine"))


def assert_answers_as_onnx(runner, model):
    for images in (IMAGES, IMAGES[1:]) * 3:  # in every slot
        np.testing.assert_allclose(runner.run(images), OnnxRunner(model).run(images), 0.01, 0.5)


@pytest.mark.skipif(bool(gpu_problem()), reason="needs a GPU with TensorRT and pycuda")
def test_on_a_real_gpu(model):
    with closing(opened(model)) as runner:
        assert_answers_as_onnx(runner, model)


@pytest.mark.parametrize("integrated", [True, False], ids=["jetson", "card"])
def test_a_run_is_one_launch_and_allocates_nothing(gpu, model, integrated):
    gpu.order(integrated=integrated)
    runner = opened(model)
    assert gpu.calls["allocate"] == (2 if integrated else 3)
    gpu.forget_calls()
    assert_answers_as_onnx(runner, model)
    assert gpu.calls == {"launch": 6, "run": 6}


def test_work_that_cannot_be_captured_is_enqueued(gpu, model, caplog):
    gpu.order(capture="refuse")
    assert_answers_as_onnx(opened(model), model)
    assert not gpu.calls["launch"] and "cannot record" in caplog.text


def test_both_eyes_share_each_launch_and_both_networks_one_process(gpu):
    shared = functools.cache(SharedGpu())
    trackers = [EyeTracker(open_runner=shared, stills=True) for _ in range(2)]
    assert len(gpu.pids) == 1
    pixels = random_eye(np.random.default_rng(1)).drawing.pixels
    gpu.forget_calls()
    (alone,) = track_together(trackers[:1], [pixels])
    launches = gpu.calls["launch"]
    trackers[0].reset()
    assert [eye.state for eye in track_together(trackers, [pixels] * 2)] == [alone.state] * 2
    assert gpu.calls["launch"] == 2 * launches
    trackers[0].close()
    assert not gpu.living()


def test_an_engine_is_built_once_and_later_weights_reuse_the_kernels_times(gpu, model, caplog):
    for _ in range(2):
        opened(model).close()
    assert gpu.calls["build"] == gpu.calls["cold timing cache"] == 1
    assert "TensorRT: a stand-in is building" in caplog.text  # its warnings reach the log
    save_models(model.parent, small_network(seed=1))
    assert_answers_as_onnx(opened(model), model)
    assert (gpu.calls["build"], gpu.calls["warm timing cache"]) == (2, 1)


@pytest.mark.parametrize(
    "change", [{"version": "10.16.1"}, {"name": "Fake Thor"}, {"multiprocessors": 8}], ids=str
)
def test_a_stale_engine_is_not_used(gpu, model, change):
    opened(model).close()
    gpu.order(**change)
    assert_answers_as_onnx(opened(model), model)
    assert gpu.calls["build"] == gpu.calls["cold timing cache"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: write_entry(path, b"foreign plan"),
    ],
    ids=["truncated", "refused by TensorRT"],
)
def test_a_damaged_engine_is_rebuilt(gpu, model, damage):
    opened(model).close()
    damage(*plans())
    for _ in range(2):
        assert_answers_as_onnx(opened(model), model)
    assert gpu.calls["build"] == 2


@pytest.mark.parametrize("fault", ["overflow", "swapped", "last output lost"])
def test_a_wrong_engine_is_neither_used_nor_kept(gpu, model, fault):
    gpu.order(run=fault)
    with pytest.raises(RuntimeError, match="does not answer as ONNX Runtime"):
        opened(model)
    assert not plans()


@pytest.mark.parametrize("fault", WRONG)
def test_the_first_wrong_answer_is_refused(gpu, model, fault):
    runner = opened(model)
    for _ in range(2):
        runner.run(IMAGES)
    gpu.order(run=fault)
    with pytest.raises(RuntimeError, match="has begun to answer wrongly"):
        runner.run(IMAGES)


def test_int8s_rounding_is_no_fault_but_a_shift_is(gpu, monkeypatch):
    """The stand-in rounds as the graph is written, and the CPU more finely."""
    monkeypatch.setattr(tensorrt_runner, "COMPARE_EVERY_S", 0)
    monkeypatch.setattr(tensorrt_runner, "MOST_DOUBTS", 2)
    tracker = EyeTracker(models=EYE_MODELS / "int8", open_runner=SharedGpu(), stills=True)
    random = np.random.default_rng(0)
    for _ in range(30):
        tracker.track(random_eye(random).drawing.pixels)
    gpu.order(run="shifted")
    for network in EYE_MODELS.glob("int8/*.onnx"):
        with pytest.raises(RuntimeError, match="does not answer as ONNX Runtime"):
            opened(network)


def test_a_fault_that_only_the_cameras_images_bring_out(gpu, model):
    gpu.order(run="bright images")
    runner, bright = opened(model), np.full_like(IMAGES, 250)
    for _ in range(MOST_DOUBTS - 1):
        np.testing.assert_array_equal(runner.run(bright), OnnxRunner(model).run(bright))
    with pytest.raises(RuntimeError, match="wrongly on the camera's images"):
        runner.run(bright)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("error", "launch failure"), ("segfault", "Segmentation fault"), ("hang", "hung for 0.5 s")],
)
def test_a_fault_is_an_error_with_a_remedy(gpu, model, fault, words):
    runner = opened(model)
    gpu.order(run=fault)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"{words}.*; `gazed doctor --report FILE`"):
            runner.run(IMAGES)
    runner.close()
    runner.close()
    assert not gpu.living()


def test_a_process_that_is_killed_between_runs(gpu, model):
    runner = opened(model)
    os.kill(*gpu.pids, signal.SIGKILL)
    wait_for(lambda: not gpu.living())
    with pytest.raises(RuntimeError, match=r"crashed while running the small \(Killed\)"):
        runner.run(IMAGES)


def test_a_build_may_outlast_the_deadline_while_it_logs_but_not_for_ever(gpu, model, monkeypatch):
    runner = (shared := SharedGpu())(model)  # so that the process has started
    monkeypatch.setattr(gpu_process, "SILENCE_S", 2.5)
    gpu.order(build="slow")
    save_models(model.parent, small_network(seed=1))
    assert_answers_as_onnx(shared(model), model)
    monkeypatch.setattr(gpu_process, "REQUESTS_S", 1)
    gpu.order(build="endless")
    save_models(model.parent, small_network(seed=2))
    with pytest.raises(RuntimeError, match="was still building the small's engine after 1 s"):
        shared(model)
    runner.close()


def test_an_unwritable_cache_only_costs_time(gpu, model, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(model))
    assert_answers_as_onnx(opened(model), model)
    assert "cannot keep" in caplog.text


def test_a_dropped_runner_ends_its_process(gpu, model):
    result = opened(model).run(IMAGES)
    assert not gpu.living() and np.isfinite(result).all()


def test_the_process_imports_nothing_from_the_working_folder(gpu, model, tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert_answers_as_onnx(opened(model), model)


def test_the_missing_dla_library_names_its_package(gpu):
    gpu.order(**{"import": "libnvdla_compiler.so"})
    assert gpu_problem().endswith("; sudo apt install nvidia-l4t-dla-compiler")
