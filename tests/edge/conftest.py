import json
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from edge.files.atomic import write_atomically
from edge.inference import gpu_process, trials

HERE = Path(__file__).parent


class StandIn:
    """Commands the GPU of inference/fake_gpu.py, in whichever process loads it."""

    def __init__(self, folder, monkeypatch):
        self._folder, self._monkeypatch = folder, monkeypatch
        self.gpu_us = [100]  # for each network in turn; the last stands for the rest
        self.order()
        self.forget_calls()

    def order(self, **orders):
        """Such as `build="hang"`. They replace the earlier ones."""
        write_atomically(self._folder / "orders.json", json.dumps(orders))

    def fail(self, stage, fault):
        """A hang is given up sooner than usual, once it has begun: a slow start is no hang."""
        self.order(**{stage: fault})
        log_size = gpu_process.GpuProcess._log_size

        def shortening(process):
            hangs = fault == "hang" and self._calls()[-1:] == [[str(process._process.pid), stage]]
            self._monkeypatch.setattr(gpu_process, "SILENCE_S", 0.3 if hangs else 60)
            return log_size(process)

        self._monkeypatch.setattr(gpu_process.GpuProcess, "_log_size", shortening)

    def forget_calls(self):
        (self._folder / "calls").write_text("")

    @property
    def calls(self):
        return Counter(stage for _, stage in self._calls())

    @property
    def pids(self):
        """Of every process that has loaded it."""
        return {int(pid) for pid, _ in self._calls()}

    def living(self):
        stats = (Path(f"/proc/{pid}/stat") for pid in self.pids)
        return [stat for stat in stats if stat.exists() and ") Z" not in stat.read_text()]

    def times_us(self, runners, *_):
        return np.array([[self.gpu_us.pop(0) if self.gpu_us[1:] else self.gpu_us[0], 300]])

    def _calls(self):
        return [line.split(" ", 1) for line in (self._folder / "calls").read_text().splitlines()]


@pytest.fixture
def gpu(tmp_path_factory, monkeypatch):
    """Trials made in the test's own process find it faster than the CPU, unless told otherwise."""
    folder = tmp_path_factory.mktemp("gpu")
    stand_in = StandIn(folder, monkeypatch)
    monkeypatch.setenv("STAND_IN_GPU", str(folder))
    for path in (HERE.parents[1], HERE / "inference/stand_in"):
        monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)
        monkeypatch.syspath_prepend(path)
    monkeypatch.setattr(trials, "pair_times_us", stand_in.times_us)
    yield stand_in
    assert not {"pycuda", "tensorrt"} & sys.modules.keys()
