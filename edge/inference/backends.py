"""Which runtime and precision run a folder of models on this machine."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from edge.inference.failover import Failover
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.precisions import best_on_cpu, networks_of, precisions_of
from edge.inference.runner import OpenRunner
from edge.inference.tensorrt_runner import SharedGpu, gpu_expected, gpu_problem, missing_pycuda
from edge.inference.trials import completed_trials
from edge.models.manifest import EYE_MODELS, MIXED

log = logging.getLogger(__name__)

CPU, GPU = "onnxruntime", "tensorrt"
FALLEN_BACK = "fallen back to the CPU"


@dataclass(frozen=True)
class Backend:
    runtime: str
    precision: str
    models: Path
    fallback: str | None = None  # why a GPU that should be in use is not
    failover: Failover | None = field(default=None, compare=False)  # lets the GPU stand in

    @property
    def name(self) -> str:
        return f"{self.runtime}:{self.precision}"

    @cached_property
    def open_runner(self) -> OpenRunner:
        if self.failover:
            return self.failover.open_runner
        return SharedGpu() if self.runtime == GPU else OnnxRunner

    @property
    def description(self) -> str:
        """What runs the networks at this moment, and why, if it is not the GPU."""
        failover = self.failover
        if fallback := failover.fallback if failover else self.fallback:
            return f"{self.name}, {FALLEN_BACK}: {fallback}"
        if failover and (precision := failover.precision):
            return f"{GPU}:{precision}"
        if failover and failover.is_preparing:
            return f"{self.name}, while the GPU is prepared"
        return self.name

    def networks(self) -> list[Path]:
        return networks_of(self.models)


def choose_backend(name: str = "auto", models: Path | None = None) -> Backend:
    """`name` is "auto", or a runtime with an optional precision, such as "tensorrt:int8".

    Only "auto" falls back to the CPU. It also starts there, and never waits for the GPU.
    """
    if name.lower() != "auto" or missing_pycuda():
        return settled_backend(name, models)
    folders = precisions_of(models or EYE_MODELS)
    return replace(on_cpu(folders), failover=Failover(folders))


def settled_backend(name: str = "auto", models: Path | None = None, again: bool = False) -> Backend:
    """The one on which `choose_backend` ends up, after waiting for engines to be built and timed.

    It stays as it is, so a later fault of the GPU is an error. `again` repeats earlier trials.
    """
    folders = precisions_of(models := models or EYE_MODELS)
    if name.lower() == "auto":
        return _automatic(folders, again)
    backend = backends_named(name, models)[0]
    try:
        if name.lower() == GPU:
            precision = completed_trials(folders, again).fastest()
            return Backend(GPU, precision, folders[precision])
        if backend.runtime == GPU and (problem := gpu_problem()):
            raise RuntimeError(problem)
    except RuntimeError as error:
        raise RuntimeError(f"the back end {GPU} cannot run here: {error}") from error
    return backend


def backends_named(name: str, models: Path) -> list[Backend]:
    """Whether or not they can run on this machine."""
    runtime, _, precision = name.lower().partition(":")
    if runtime not in (CPU, GPU):
        raise ValueError(
            f"there is no back end {name!r}; use auto, {CPU} or {GPU}, "
            f"or add a precision as in {GPU}:fp16"
        )
    backends = backends_of(models, runtime)
    wanted = (precision, MIXED) if precision == "int8" else (precision,)
    if named := [each for each in backends if not precision or each.precision in wanted]:
        return named
    raise ValueError(
        f"{models} has no precision {precision!r}, only "
        f"{', '.join(backend.precision for backend in backends)}; `gazed export` makes the others"
    )


def list_backends(models: Path | None = None) -> list[Backend]:
    """Each runtime that works here, with each precision of the folder; the CPU comes first."""
    runtimes = [CPU] if gpu_problem() else [CPU, GPU]
    return [
        backend for runtime in runtimes for backend in backends_of(models or EYE_MODELS, runtime)
    ]


def backends_of(models: Path, runtime: str) -> list[Backend]:
    return [Backend(runtime, *each) for each in precisions_of(models).items()]


def on_cpu(folders: dict[str, Path]) -> Backend:
    precision = best_on_cpu(folders)
    return Backend(CPU, precision, folders[precision])


def _automatic(folders: dict[str, Path], again: bool) -> Backend:
    try:
        if gpu_expected() and (precision := completed_trials(folders, again).faster_than_cpu()):
            return Backend(GPU, precision, folders[precision])
    except RuntimeError as error:
        log.warning("running on the CPU, not the GPU: %s", error)
        return replace(on_cpu(folders), fallback=str(error))
    return on_cpu(folders)
