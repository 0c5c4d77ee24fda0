"""Times plain enqueueing for `benchmarks.gpu`, in a disposable process."""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.gpu import percentiles_us
from edge.core.processes import end_with_parent
from edge.inference.builder import build_plan
from edge.inference.cuda import open_gpu
from edge.inference.engine import Engine


class PlainRunner:
    """As in NVIDIA's samples: pinned buffers, a copy each way, and an enqueue for each image."""

    def __init__(self, model: Path) -> None:
        self._driver = driver = open_gpu().driver
        self._engine = engine = Engine(build_plan(model, 1), 1)
        self.input_shape = engine.input_shape[1:]
        self._input = driver.pagelocked_zeros(engine.input_shape, np.uint8)
        self._output = driver.pagelocked_zeros(engine.output_shape, np.float32)
        self._source = driver.mem_alloc(self._input.nbytes)
        self._result = driver.mem_alloc(self._output.nbytes)
        self._stream = driver.Stream()

    def run(self, images: np.ndarray) -> None:
        for image in images:
            self._input[0] = image
            self._driver.memcpy_htod_async(self._source, self._input, self._stream)
            self._engine.enqueue(int(self._source), int(self._result), self._stream.handle)
            self._driver.memcpy_dtoh_async(self._output, self._result, self._stream)
            self._stream.synchronize()


def main() -> None:
    end_with_parent()
    with open_gpu().current():
        runner = PlainRunner(Path(sys.argv[1]))
        print(percentiles_us(runner.run, runner.input_shape)[0], flush=True)
        os._exit(0)  # CUDA's own clean-up can hang or abort
