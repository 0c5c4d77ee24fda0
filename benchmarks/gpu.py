"""Host-to-host time for a pair of eyes: gazed's TensorRT runner against plain enqueueing.

python -m benchmarks.gpu [MODELS]
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import click
import numpy as np

from edge.inference.backends import GPU, Backend, choose_backend, list_backends
from edge.inference.cache import read_entry
from edge.inference.checks import probe_images
from edge.inference.cuda import open_gpu
from edge.inference.runner import MAX_BATCH
from edge.inference.tensorrt_runner import Engine, engine_paths

RUNS = 2000


class PlainRunner:
    """As in NVIDIA's samples: pinned buffers, a copy each way, and an enqueue for each image."""

    def __init__(self, model: Path) -> None:
        self._driver = driver = open_gpu().driver
        self._engine = engine = Engine(read_entry(engine_paths(model)[1]) or b"", 1)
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


def percentiles_us(run: Callable[[np.ndarray], object], images: np.ndarray) -> np.ndarray:
    """p50 and p99."""
    times_ns = []
    for _ in range(RUNS):
        start_ns = time.perf_counter_ns()
        run(images)
        times_ns.append(time.perf_counter_ns() - start_ns)
    return np.percentile(times_ns[RUNS // 10 :], [50, 99]) / 1e3


def report(backend: Backend, network: Path) -> str:
    with ExitStack() as stack:
        runner = stack.enter_context(closing(backend.open_runner(network)))
        images = probe_images(runner.input_shape, MAX_BATCH)
        p50, p99 = percentiles_us(runner.run, images)
        line = f"{backend.name:18}{network.stem:12}{p50:8.0f}{p99:8.0f}"
        if backend.runtime == GPU:
            stack.enter_context(open_gpu().current())
            plain_p50, _ = percentiles_us(PlainRunner(network).run, images)
            line += f"{plain_p50:11.0f}{plain_p50 / p50:7.1f}×"
    return line


@click.command(help=__doc__)
@click.argument("models", required=False, type=click.Path(exists=True, path_type=Path))
def main(models: Path | None) -> None:
    try:
        fastest = choose_backend(GPU, models)
    except RuntimeError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"{open_gpu().name}; the fastest engine is {fastest.name}; times in µs")
    click.echo(f"{'back end':18}{'network':12}{'p50':>8}{'p99':>8}{'plain p50':>11}{'gain':>8}")
    for backend in list_backends(models):
        for network in backend.networks():
            try:
                click.echo(report(backend, network))
            except RuntimeError as error:
                click.echo(f"{backend.name:18}{network.stem:12}{error}")


if __name__ == "__main__":
    main()
