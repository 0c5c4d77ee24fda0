"""Host-to-host time for a pair of eyes: gazed's TensorRT runner against plain enqueueing.

python -m benchmarks.gpu [MODELS]
"""

import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from edge.core.processes import python_command
from edge.inference.backends import GPU, Backend, list_backends, settled_backend
from edge.inference.checks import probe_images
from edge.inference.gpu_process import REQUESTS_S
from edge.inference.runner import MAX_BATCH

RUNS = 2000


def percentiles_us(run: Callable[[np.ndarray], object], shape: tuple[int, int, int]) -> np.ndarray:
    """p50 and p99."""
    images, times_ns = probe_images(shape, MAX_BATCH), []
    for _ in range(RUNS):
        start_ns = time.perf_counter_ns()
        run(images)
        times_ns.append(time.perf_counter_ns() - start_ns)
    return np.percentile(times_ns[RUNS // 10 :], [50, 99]) / 1e3


def plain_p50_us(network: Path) -> float:
    command = python_command("benchmarks.plain_gpu", "main", network)
    try:
        return float(subprocess.check_output(command, timeout=REQUESTS_S).split()[-1])
    except subprocess.SubprocessError as error:
        raise RuntimeError("plain enqueueing crashed or hung") from error


def report(backend: Backend, network: Path) -> str:
    with closing(backend.open_runner(network)) as runner:
        p50, p99 = percentiles_us(runner.run, runner.input_shape)
    line = f"{backend.name:18}{network.stem:12}{p50:8.0f}{p99:8.0f}"
    if backend.runtime == GPU:
        plain_p50 = plain_p50_us(network)
        line += f"{plain_p50:11.0f}{plain_p50 / p50:7.1f}×"
    return line


@click.command(help=__doc__)
@click.argument("models", required=False, type=click.Path(exists=True, path_type=Path))
def main(models: Path | None) -> None:
    try:
        fastest = settled_backend(GPU, models)
    except RuntimeError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"The fastest engine is {fastest.name}; times in µs")
    click.echo(f"{'back end':18}{'network':12}{'p50':>8}{'p99':>8}{'plain p50':>11}{'gain':>8}")
    for backend in list_backends(models):
        for network in backend.networks():
            try:
                click.echo(report(backend, network))
            except RuntimeError as error:
                click.echo(f"{backend.name:18}{network.stem:12}{error}")


if __name__ == "__main__":
    main()
