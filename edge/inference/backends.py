"""Which runtime and precision run a folder of models on this machine."""

import json
import logging
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from edge.inference.cache import cache_path, read_entry, write_entry
from edge.inference.checks import pair_time_us
from edge.inference.jetson import l4t_release
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.runner import OpenRunner
from edge.inference.tensorrt_runner import TensorRtRunner, gpu_identity
from edge.models.manifest import EYE_MODELS, MANIFEST, network_path, read_manifest

log = logging.getLogger(__name__)

CPU, GPU = "onnxruntime", "tensorrt"
PRECISIONS = ("fp32", "fp16", "int8")
FALLEN_BACK = "fallen back to the CPU"
RUNNERS: dict[str, OpenRunner] = {CPU: OnnxRunner, GPU: TensorRtRunner}

Timings = dict[str, float | str]  # by back end: microseconds for a pair of eyes, or why it failed


@dataclass(frozen=True)
class Backend:
    runtime: str
    precision: str
    models: Path
    fallback: str | None = None  # why a GPU that should be in use is not

    @property
    def name(self) -> str:
        return f"{self.runtime}:{self.precision}"

    @property
    def open_runner(self) -> OpenRunner:
        return RUNNERS[self.runtime]

    @property
    def description(self) -> str:
        return f"{self.name}, {FALLEN_BACK}: {self.fallback}" if self.fallback else self.name

    def networks(self) -> list[Path]:
        return [network_path(self.models, role) for role in read_manifest(self.models).sha256]


def choose_backend(name: str = "auto", models: Path | None = None) -> Backend:
    """`name` is "auto", or a runtime with an optional precision, such as "tensorrt:int8".

    Only "auto" falls back to the CPU. With a GPU, the first call builds and times the engines.
    """
    models = models or EYE_MODELS
    if name.lower() == "auto":
        backend = _automatic(models)
        if backend.fallback:
            log.warning("running on the CPU, not the GPU: %s", backend.fallback)
        return backend
    backends = backends_named(name, models)
    if backends[0].runtime == GPU and (problem := gpu_problem()):
        raise RuntimeError(f"the back end {GPU} cannot run here: {problem}")
    return _fastest(backends, measure_backends(models)) if name.lower() == GPU else backends[0]


def backends_named(name: str, models: Path) -> list[Backend]:
    """Whether or not they can run on this machine."""
    runtime, _, precision = name.lower().partition(":")
    if runtime not in RUNNERS:
        raise ValueError(
            f"there is no back end {name!r}; use auto, {CPU} or {GPU}, "
            f"or add a precision as in {GPU}:fp16"
        )
    backends = backends_of(models, runtime)
    if named := [backend for backend in backends if precision in ("", backend.precision)]:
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


def gpu_expected() -> bool:
    return bool(l4t_release() or find_spec("tensorrt") or find_spec("pycuda"))


def gpu_problem() -> str | None:
    try:
        gpu_identity()
    except RuntimeError as error:
        return str(error)
    return None


def measure_backends(models: Path, again: bool = False) -> Timings:
    """Builds, checks and times every back end, once for these models on this GPU."""
    if not again and (timings := measured_backends(models)):
        return timings
    timings = {backend.name: _time_us(backend) for backend in list_backends(models)}
    # A GPU on which nothing works may only be short of memory, so the next start tries again.
    if any(name.startswith(GPU) and not isinstance(us, str) for name, us in timings.items()):
        write_entry(_timings_path(models), json.dumps(timings).encode())
    return timings


def measured_backends(models: Path) -> Timings:
    """What `measure_backends` found, or nothing if it has not run."""
    return json.loads(read_entry(_timings_path(models)) or "{}")


def _automatic(models: Path) -> Backend:
    plain = backends_of(models, CPU)[0]
    if not gpu_expected():
        return plain
    if problem := gpu_problem():
        return replace(plain, fallback=problem)
    try:
        timings = measure_backends(models)
        _fastest(backends_of(models, GPU), timings)  # raises if no engine works
        backend = _fastest(list_backends(models), timings)
        for network in backend.networks():
            backend.open_runner(network).close()
    except RuntimeError as error:
        return replace(plain, fallback=str(error))
    return backend


def _fastest(backends: list[Backend], timings: Timings) -> Backend:
    working = [backend for backend in backends if not isinstance(timings[backend.name], str)]
    if not working:
        raise RuntimeError(timings[backends[0].name])
    return min(working, key=lambda backend: timings[backend.name])


def backends_of(models: Path, runtime: str) -> list[Backend]:
    """The folder itself, then the exports inside it that were made from its present weights."""
    manifest = read_manifest(models)
    backends = [Backend(runtime, manifest.precision, models)]
    for precision in PRECISIONS:
        folder = models / precision
        if precision != manifest.precision and (folder / MANIFEST).is_file():
            exported = read_manifest(folder).provenance.get("export", {})
            if exported.get("source_sha256") == manifest.sha256:
                backends.append(Backend(runtime, precision, folder))
    return backends


def _time_us(backend: Backend) -> float | str:
    total_us = 0.0
    try:
        for network in backend.networks():
            with closing(backend.open_runner(network)) as runner:
                total_us += pair_time_us(runner)
    except RuntimeError as error:
        log.warning("%s is not usable: %s", backend.name, error)
        return str(error)
    return total_us


def _timings_path(models: Path) -> Path:
    weights = {each.name: read_manifest(each.models).sha256 for each in list_backends(models)}
    return cache_path("timings", {"models": weights, **gpu_identity()})
