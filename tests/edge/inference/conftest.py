import ctypes
import sys
from types import SimpleNamespace

import pytest

from edge.inference import backends, cuda, tensorrt_runner
from tests.edge.inference.fake_gpu import FakeGpu


@pytest.fixture
def gpu(monkeypatch):
    fake = FakeGpu()
    fake.bindings = SimpleNamespace(
        api=fake.tensorrt,
        version="tensorrt 10.3.0",
        strongly_typed=False,
        logger=None,
        take_errors=lambda: "out of memory",
    )
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=fake.driver))
    monkeypatch.setitem(sys.modules, "pycuda.driver", fake.driver)
    monkeypatch.setattr(ctypes, "PyDLL", lambda name: fake)
    monkeypatch.setattr(tensorrt_runner, "load_tensorrt", lambda: fake.bindings)
    monkeypatch.setattr(tensorrt_runner, "build_plan", fake.build_plan)
    monkeypatch.setattr(backends, "l4t_release", lambda: "36.4.3")
    cuda.open_gpu.cache_clear()
    yield fake
    cuda.open_gpu.cache_clear()
    assert fake.pushed == 0, "pycuda would abort the process"
