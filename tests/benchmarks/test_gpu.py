from click.testing import CliRunner

from benchmarks import gpu as benchmark
from tests.edge.conftest import gpu  # noqa: F401
from tests.export.networks import save_models, small_network


def test_engines_are_timed_beside_plain_enqueueing(gpu, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(benchmark, "RUNS", 20)
    result = CliRunner().invoke(benchmark.main, [str(save_models(tmp_path, small_network()))])
    last = result.stdout.splitlines()[-1]
    assert last.startswith("tensorrt:fp32") and last.endswith("×"), result.output
    assert gpu.calls["enqueue"] > gpu.calls["launch"]
