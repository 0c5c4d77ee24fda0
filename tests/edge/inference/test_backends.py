from contextlib import closing

import numpy as np
import pytest

from edge.inference import backends, precisions, trials
from edge.inference.backends import choose_backend, list_backends, settled_backend
from edge.inference.checks import probe_images
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.tensorrt_runner import gpu_expected
from tests.edge.daemon.conftest import wait_for
from tests.export.networks import save_every_precision, save_models, small_network

without_a_gpu = pytest.mark.skipif(gpu_expected(), reason="this machine has a GPU")


@pytest.fixture
def models(tmp_path):
    return save_every_precision(tmp_path / "models")


@pytest.fixture
def fp32(tmp_path):
    return save_models(tmp_path / "fp32", small_network())


@pytest.fixture(autouse=True)
def cpu_us(monkeypatch):
    """Rounds of FP32's and INT8's times. They can be measured only once."""
    measurements = [[[100, 100]]]
    monkeypatch.setattr(precisions, "pair_times_us", lambda *_, **__: np.array(measurements.pop()))
    return measurements


@without_a_gpu
@pytest.mark.parametrize(
    ("rounds", "precision"),
    [([[100, 95]], "fp32"), ([[100, 70]], "int8"), ([[900, 130], [100, 120]], "fp32")],
    ids=["a little faster", "clearly faster", "slower but for a hiccup"],
)
def test_int8_runs_on_a_cpu_where_it_is_clearly_faster(models, cpu_us, rounds, precision):
    cpu_us[:] = [rounds]
    for _ in range(2):
        backend = choose_backend("auto", models)
        assert backend.description == f"onnxruntime:{precision}"
        assert backend.models == (models / "int8" if precision == "int8" else models)
        assert backend.open_runner is OnnxRunner
    assert choose_backend("onnxruntime", models).name == "onnxruntime:fp32"


def test_int8_must_not_slow_any_one_network(monkeypatch):
    times_us = {"fp32": {"rare": 900, "usual": 50}, "int8": {"rare": 400, "usual": 60}}
    monkeypatch.setattr(precisions, "cpu_times_us", lambda folders: times_us)
    assert precisions.best_on_cpu(dict.fromkeys(times_us)) == "fp32"


def test_the_fastest_is_measured_once(gpu, models):
    gpu.gpu_us = [200, 100, 150, 1]
    for name in ("auto", "auto", "tensorrt"):
        backend = settled_backend(name, models)
        assert (backend.description, backend.models) == ("tensorrt:fp16", models / "fp16")
    assert gpu.calls["build"] == gpu.calls["load"] == 3


def test_another_power_mode_is_timed_anew(gpu, fp32, monkeypatch):
    gpu.gpu_us = [100, 400]
    assert settled_backend("auto", fp32).description == "tensorrt:fp32"
    monkeypatch.setattr(trials, "power_mode", lambda: "7W")
    assert settled_backend("auto", fp32).description == "onnxruntime:fp32"
    assert choose_backend("tensorrt", fp32).name == "tensorrt:fp32" and gpu.calls["build"] == 1


def test_a_precision_that_crashes_is_passed_over(gpu, models):
    gpu.gpu_us = [200, 150]
    gpu.order(build="segfault", only="/fp16")
    assert settled_backend("auto", models).description == "tensorrt:int8"
    with pytest.raises(RuntimeError, match="crashed while building"):
        choose_backend("tensorrt:fp16", models).open_runner(models / "fp16/small.onnx")


def test_only_auto_falls_back_and_says_why(gpu, fp32, caplog):
    gpu.order(load="refuse")
    backend = settled_backend("auto", fp32)
    assert backend.runtime == "onnxruntime" and "out of memory" in backend.description
    assert "running on the CPU" in caplog.text
    with pytest.raises(RuntimeError, match=r"tensorrt cannot run here.*out of memory"):
        choose_backend("tensorrt", fp32)


def test_a_passing_fault_is_not_remembered(gpu, fp32):
    gpu.order(load="refuse")
    assert settled_backend("auto", fp32).fallback
    gpu.order()
    assert settled_backend("auto", fp32).description == "tensorrt:fp32"


def test_a_lasting_fault_is_met_only_twice_unless_asked(gpu, fp32):
    gpu.fail("build", "hang")
    for _ in range(3):
        assert "hung" in settled_backend("auto", fp32).fallback
    assert gpu.calls["build"] == 2
    gpu.order()
    assert settled_backend("auto", fp32, again=True).description == "tensorrt:fp32"


@pytest.mark.parametrize(
    ("gpu_us", "orders", "ending"),
    [
        (100, {}, "tensorrt:fp32"),
        (400, {}, "onnxruntime:fp32"),
        (100, {"load": "segfault"}, "onnxruntime:fp32, fallen back to the CPU: the GPU's process"),
    ],
    ids=["the GPU", "a faster CPU", "a GPU that worked before"],
)
def test_auto_starts_on_the_cpu_and_settles(gpu, fp32, gpu_us, orders, ending):
    gpu.gpu_us = [gpu_us]
    settled_backend("auto", fp32)
    gpu.order(**orders)
    backend, images = choose_backend("auto", fp32), probe_images((1, 16, 16), 2)
    assert backend.description == "onnxruntime:fp32, while the GPU is prepared"
    with closing(backend.open_runner(*backend.networks())) as runner:
        first = runner.run(images).copy()
        wait_for(lambda: "prepared" not in backend.description)
        assert backend.description.partition(" crashed")[0] == ending
        np.testing.assert_allclose(runner.run(images), first, 0.01, 0.5)
    assert not gpu.living()


def test_closing_does_not_wait_for_a_build_or_count_it_as_a_failure(gpu, fp32):
    gpu.order(build="hang")
    backend = choose_backend("auto", fp32)
    with closing(backend.open_runner(*backend.networks())):
        wait_for(lambda: gpu.calls["build"])
    assert not gpu.living() and not trials.Trials({"fp32": fp32}).known


@without_a_gpu
def test_a_jetson_without_pycuda(models, monkeypatch):
    monkeypatch.setattr(backends, "gpu_expected", lambda: True)
    assert choose_backend("auto", models).fallback.startswith("pycuda is not installed")
    for name in ("tensorrt", "tensorrt:fp16"):
        with pytest.raises(RuntimeError, match="tensorrt cannot run here: pycuda"):
            choose_backend(name, models)


@without_a_gpu
def test_exports_of_older_weights_are_ignored(models):
    assert [backend.precision for backend in list_backends(models)] == ["fp32", "fp16", "int8"]
    save_models(models, small_network(seed=1))
    assert [backend.precision for backend in list_backends(models)] == ["fp32"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda", "use auto, onnxruntime or tensorrt"), ("onnxruntime:int4", "only fp32, fp16, int8")],
)
def test_unknown_names(models, name, message):
    with pytest.raises(ValueError, match=message):
        choose_backend(name, models)
