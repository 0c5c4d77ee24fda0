import pytest

from edge.inference import backends
from edge.inference.backends import choose_backend, list_backends
from edge.inference.onnx_runner import OnnxRunner
from tests.export.networks import save_every_precision, save_models, small_network


@pytest.fixture
def models(tmp_path):
    return save_every_precision(tmp_path / "models")


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(backends, "gpu_problem", lambda: "pycuda does not load")
    monkeypatch.setattr(backends, "gpu_expected", lambda: False)


@pytest.fixture
def speeds(monkeypatch):
    """Microseconds, in the order of `list_backends`; each can be measured only once."""
    remaining = [300, 310, 400, 200, 100, 150]
    monkeypatch.setattr(backends, "pair_time_us", lambda runner: remaining.pop(0))
    return remaining


def test_without_a_gpu_nothing_is_measured(no_gpu, models, speeds):
    backend = choose_backend("auto", models)
    assert (backend.description, backend.models) == ("onnxruntime:fp32", models)
    assert backend.open_runner is OnnxRunner and len(speeds) == 6


def test_the_fastest_is_measured_once(gpu, models, speeds):
    for name in ("auto", "auto", "tensorrt"):
        backend = choose_backend(name, models)
        assert (backend.description, backend.models) == ("tensorrt:fp16", models / "fp16")
    assert gpu.calls["build"] == 6


def test_a_faster_cpu_is_no_fall_back(gpu, models, speeds):
    speeds[0] = 50
    assert choose_backend("auto", models).description == "onnxruntime:fp32"
    assert choose_backend("tensorrt", models).name == "tensorrt:fp16"


def test_a_precision_that_fails_its_check_is_passed_over(gpu, models, speeds):
    gpu.distort = lambda plan, values: values * (b"/fp16" not in plan)
    assert choose_backend("auto", models).name == "tensorrt:int8"
    with pytest.raises(RuntimeError, match="does not answer"):
        choose_backend("tensorrt:fp16", models).open_runner(models / "fp16/small.onnx")


@pytest.mark.parametrize("worked_before", [False, True])
def test_only_auto_falls_back_and_says_why(gpu, models, speeds, caplog, worked_before):
    if worked_before:
        choose_backend("auto", models)
    gpu.loads_plans = False
    backend = choose_backend("auto", models)
    assert backend.runtime == "onnxruntime" and "out of memory" in backend.description
    assert "running on the CPU" in caplog.text
    with pytest.raises(RuntimeError, match="out of memory"):
        named = choose_backend("tensorrt", models)
        named.open_runner(named.networks()[0])


def test_a_passing_fault_is_not_remembered(gpu, models, speeds):
    gpu.loads_plans = False
    assert choose_backend("auto", models).fallback
    gpu.loads_plans = True
    speeds[:] = [300, 310, 400, 200, 100, 150]
    assert choose_backend("auto", models).description == "tensorrt:fp16"


def test_a_jetson_without_pycuda(no_gpu, models, monkeypatch):
    monkeypatch.setattr(backends, "gpu_expected", lambda: True)
    assert choose_backend("auto", models).fallback == "pycuda does not load"
    with pytest.raises(RuntimeError, match="tensorrt cannot run here: pycuda"):
        choose_backend("tensorrt", models)


def test_exports_of_older_weights_are_ignored(no_gpu, models):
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
