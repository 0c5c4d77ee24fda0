"""Networks on the GPU, through engines in the GPU's process, whose every answer is checked."""

import hashlib
import logging
import time
import weakref
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from edge.inference.cache import cache_path, read_entry, write_entry
from edge.inference.checks import PROBES, TOLERANCE, allowed_errors, disagreement, probe_images
from edge.inference.gpu_process import REPORT_IT, SLOTS, GpuProcess, Refusal, shared_arrays
from edge.inference.jetson import l4t_release
from edge.inference.onnx_runner import OnnxRunner

log = logging.getLogger(__name__)

PROBE_DRIFT = 0.1  # of what may differ from the CPU: an engine should repeat itself exactly
COMPARE_EVERY_S = 0.5
# Of a map's thousand cells, rounding alone takes a few beyond their allowance, but not far.
STRAY_SHARE, MOST_STRAY = 0.1, 4.0
MOST_DOUBTS = 10  # launches in a row that differ from the CPU


def gpu_expected() -> bool:
    return bool(l4t_release() or find_spec("tensorrt") or find_spec("pycuda"))


def missing_pycuda() -> str | None:
    """The usual reason for having no GPU, which takes no process to find."""
    if find_spec("pycuda"):
        return None
    return (
        "pycuda is not installed; install CUDA (nvidia-jetpack on a Jetson), "
        "then flash again or run `pip install pycuda`"
    )


def gpu_problem() -> str | None:
    if problem := missing_pycuda():
        return problem
    try:
        with closing(GpuProcess()) as process:
            gpu_identity(process)
    except RuntimeError as error:
        return str(error)
    return None


def gpu_identity(process: GpuProcess) -> dict[str, Any]:
    """What an engine is tied to. Raises RuntimeError, saying why, where none can run."""
    return {**cuda_facts(process), **tensorrt_facts(process), "l4t": l4t_release()}


def cuda_facts(process: GpuProcess) -> dict[str, Any]:
    return process.ask("gpu", "starting CUDA")


def tensorrt_facts(process: GpuProcess) -> dict[str, Any]:
    return process.ask("tensorrt", "loading TensorRT")


def engine_file(model: Path, identity: dict[str, Any]) -> Path:
    """Its build log lies beside it, as `.log`."""
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    return cache_path("engine", {"model": digest, "batch": SLOTS, **identity})


class TensorRtRunner:
    """Raises RuntimeError rather than give an answer that it has reason to doubt.

    Each launch carries a probe image beside the eyes, another one in another slot each time, and
    counts only if the probe's answer is right. Now and then the CPU does the same work meanwhile,
    to find faults that only real eyes bring out.
    """

    def __init__(self, process: GpuProcess, model: Path) -> None:
        self._process, self._name = process, model.stem
        self._doing = f"running the {model.stem}"
        self._cpu = OnnxRunner(model)
        self.input_shape = self._cpu.input_shape
        self._launches = self._doubts = 0
        self._compare_at_s = 0.0
        identity = gpu_identity(process)
        plan_file = engine_file(model, identity)
        try:
            engine = self._load(plan_file) or self._build(model, plan_file, identity)
            self._number, self.has_graph = engine["number"], engine["graph"]
            self._images, self._values = shared_arrays(process.memory, *engine["shapes"])
            self.disagreement = self._verify(model)
        except RuntimeError:
            with suppress(OSError):
                plan_file.unlink()
            raise

    def run(self, images: np.ndarray) -> np.ndarray:
        probe = self._launches % PROBES
        self._launches += 1
        probe_slot = probe % SLOTS
        slots = [(probe_slot + 1 + index) % SLOTS for index in range(len(images))]
        self._images[probe_slot] = self._probes[probe]
        for slot, image in zip(slots, images, strict=True):
            self._images[slot] = image
        self._process.launch(self._number)
        compare = self._doubts or time.monotonic() >= self._compare_at_s
        expected = self._cpu.run(images) if compare else None
        self._process.finish(self._doing)

        values = self._values.take(slots, axis=0)
        if not (self._is_known(self._values[probe_slot], probe) and np.isfinite(values).all()):
            raise self._wrong("has begun to answer wrongly")
        return values if expected is None else self._compared(values, expected)

    def close(self) -> None:
        """The process ends with the last of its runners."""
        vars(self).pop("_process", None)

    def _load(self, plan_file: Path) -> dict[str, Any] | None:
        if read_entry(plan_file):
            try:
                doing = f"loading the {self._name}'s engine"
                return self._process.ask("load", doing, plan_file=str(plan_file))
            except Refusal as error:
                log.warning("rebuilding the %s's engine: %s", self._name, error)
        return None

    def _build(self, model: Path, plan_file: Path, identity: dict[str, Any]) -> dict[str, Any]:
        log.info("building a TensorRT engine for %s; this is done once", model)
        files = {
            "model": str(model),
            "plan_file": str(plan_file),
            "timing_file": str(cache_path("kernels", identity)),
        }
        try:
            return self._process.ask("build", f"building the {self._name}'s engine", **files)
        finally:
            write_entry(plan_file.with_suffix(".log"), self._process.last_log.encode())

    def _verify(self, model: Path) -> float:
        self._probes = probe_images(self.input_shape)
        with closing(OnnxRunner(model, as_stored=True)) as as_stored:
            expected, on_cpu = (
                np.concatenate([runner.run(probe[None]).copy() for probe in self._probes])
                for runner in (as_stored, self._cpu)
            )
        answers = []
        for batch in self._probes.reshape(-1, *self._images.shape):
            self._images[:] = batch
            self._process.launch(self._number)
            self._process.finish(self._doing)
            answers.append(self._values.copy())
        self._known, self._allowed = np.concatenate(answers), allowed_errors(expected, on_cpu)
        if (used := disagreement(self._known, expected, self._allowed)) > 1:
            raise self._wrong(f"does not answer as ONNX Runtime does ({used:.3g} times the limit)")
        return used

    def _is_known(self, values: np.ndarray, probe: int) -> bool:
        known = self._known[probe]
        if values.tobytes() == known.tobytes():
            return True
        return bool((np.abs(values - known) <= PROBE_DRIFT * self._allowed).all())

    def _compared(self, values: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """While they differ, the CPU's answer is the one that is used."""
        self._compare_at_s = time.monotonic() + COMPARE_EVERY_S
        used = np.abs(values - expected) / (self._allowed + TOLERANCE * np.abs(expected))
        if used.max() <= MOST_STRAY and (used > 1).mean(axis=1).max() < STRAY_SHARE:
            self._doubts = 0
            return values
        self._doubts += 1
        if self._doubts >= MOST_DOUBTS:
            raise self._wrong("answers wrongly on the camera's images")
        return expected

    def _wrong(self, how: str) -> RuntimeError:
        return RuntimeError(f"the {self._name}'s engine {how}; {REPORT_IT}")


class SharedGpu:
    """Opens runners in one process, since each process costs a CUDA context's memory."""

    def __init__(self) -> None:
        self._process: weakref.ref[GpuProcess] | None = None

    def __call__(self, model: Path) -> TensorRtRunner:
        process = self._process() if self._process else None
        if not process or process.fault:
            self._process = weakref.ref(process := GpuProcess())
        return TensorRtRunner(process, model)
