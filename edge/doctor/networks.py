"""What runs the networks. These checks need numpy, OpenCV and ONNX Runtime, and build nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from edge.core.errors import describe
from edge.daemon.control_socket import ask, find_socket
from edge.daemon.settings import Settings
from edge.doctor.finding import Finding, from_error
from edge.inference.backends import CPU, FALLEN_BACK, GPU, backends_named, on_cpu
from edge.inference.gpu_process import GpuProcess
from edge.inference.precisions import precisions_of
from edge.inference.tensorrt_runner import cuda_facts, gpu_expected, missing_pycuda, tensorrt_facts
from edge.inference.trials import Trials

GPU_WORDS = "{gpu}, compute capability {capability}, {multiprocessors} multiprocessors"


def check_networks(settings: Settings) -> Iterator[Finding]:
    yield from (gpu := list(check_gpu()))
    faults = ("; ".join(filter(None, each[2:])) for each in gpu if each.level != "ok")
    try:
        yield check_backend(settings, next(faults, None) or missing_pycuda())
    except (ValueError, OSError, RuntimeError) as error:
        yield from_error("back end", "problem", describe(error))


def check_gpu() -> Iterator[Finding]:
    """Each library in a process of its own, so that a crash in one does not hide the other."""
    probes: dict[str, Callable[[GpuProcess], str]] = {
        "pycuda": lambda process: GPU_WORDS.format(**cuda_facts(process)),
        "TensorRT": lambda process: tensorrt_facts(process)["tensorrt"],
    }
    for name, probe in probes.items():
        if not gpu_expected():
            yield Finding(name, "ok", "not in use, and only needed for an NVIDIA GPU")
            continue
        try:
            with closing(GpuProcess()) as process:
                yield Finding(name, "ok", probe(process))
        except RuntimeError as error:
            yield from_error(name, "warning", str(error))


def check_backend(settings: Settings, gpu_problem: str | None) -> Finding:
    name, folders = settings.backend.lower(), precisions_of(settings.models_in_use)
    is_auto = name == "auto"
    backend = on_cpu(folders) if is_auto else backends_named(name, settings.models_in_use)[0]
    if name.startswith(CPU) or (is_auto and not gpu_expected()):
        return Finding("back end", "ok", backend.name)
    try:
        if gpu_problem:
            raise RuntimeError(gpu_problem)
        trials = Trials(folders)
        if trials.known.keys() != folders.keys():
            remedy = "`gazed run` or `gazed doctor --report FILE` builds them, in some minutes"
            return Finding("back end", "warning", "these models have no engines yet", remedy)
        if is_auto or name == GPU:
            precision = trials.faster_than_cpu() if is_auto else trials.fastest()
            return Finding("back end", "ok", f"{GPU}:{precision}" if precision else backend.name)
        if failure := trials.known[backend.precision].failure:
            raise RuntimeError(failure)
    except RuntimeError as error:
        if not is_auto:
            raise
        return from_error("back end", "warning", replace(backend, fallback=str(error)).description)
    return Finding("back end", "ok", backend.name)


def check_daemon() -> Iterator[Finding]:
    try:
        status = ask(find_socket(), "status")
    except (OSError, ValueError):
        return
    detail = f"{status['rate_hz']:.0f} samples a second on {status['backend']}"
    if status["healthy"] and FALLEN_BACK not in status["backend"]:
        yield Finding("daemon", "ok", detail)
    else:
        yield Finding("daemon", "warning", detail, "see `gazed control status`, and its log")
