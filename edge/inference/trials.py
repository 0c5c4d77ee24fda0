"""Builds, verifies and times each precision on the GPU, and remembers how that went."""

import json
import logging
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event

import numpy as np

from edge.inference.cache import cache_path, read_entry, write_entry
from edge.inference.checks import is_clearly_faster, pair_times_us
from edge.inference.gpu_process import GpuProcess
from edge.inference.jetson import power_mode
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.onnx_runtime import onnxruntime
from edge.inference.precisions import best_on_cpu, networks_of, weights_of
from edge.inference.tensorrt_runner import TensorRtRunner, gpu_identity, missing_pycuda

log = logging.getLogger(__name__)

MOST_TRIES = 2  # a GPU may only have been short of memory, but a lasting fault is not retried
ROUNDS = 40
FRAME_S = 0.005  # between timed runs, since a GPU slows its clock between frames


@dataclass(frozen=True)
class NetworkTrial:
    disagreement: float  # with ONNX Runtime, as a share of the limit
    has_graph: bool
    gpu_us: float  # the median for a pair of eyes, with the way to the GPU's process and back
    cpu_us: float  # the same, in the precision that suits the CPU


@dataclass(frozen=True)
class Trial:
    """Of one precision."""

    networks: dict[str, NetworkTrial] = field(default_factory=dict)
    failure: str | None = None
    last_log: str = ""  # of the process that failed
    tries: int = 1

    @property
    def is_settled(self) -> bool:
        return not self.failure or self.tries >= MOST_TRIES

    @property
    def gpu_us(self) -> float:
        return sum(network.gpu_us for network in self.networks.values())

    @property
    def beats_cpu(self) -> bool:
        networks = self.networks.values()
        return is_clearly_faster([it.gpu_us for it in networks], [it.cpu_us for it in networks])


class Trials:
    """For these models, on this GPU, in this power mode. Raises RuntimeError if there is no GPU."""

    def __init__(self, folders: dict[str, Path], stop: Event | None = None) -> None:
        self._folders, self._stop = folders, stop
        with closing(GpuProcess(stop)) as process:
            self.identity = gpu_identity(process)
        key = {"models": weights_of(folders), "runtime": onnxruntime.__version__}
        self._path = cache_path("trials", {**key, "power_mode": power_mode(), **self.identity})
        self.known: dict[str, Trial] = {}
        for precision, fields in json.loads(read_entry(self._path) or "{}").items():
            networks = {role: NetworkTrial(**it) for role, it in fields.pop("networks").items()}
            self.known[precision] = Trial(networks, **fields)

    @property
    def failure(self) -> str | None:
        """Why no precision works, once all have been tried."""
        failures = [trial.failure for trial in self.known.values() if trial.failure]
        return failures[0] if len(failures) == len(self._folders) else None

    def complete(self, again: bool = False) -> None:
        """Tries what is not settled yet, which can take minutes. `again` tries everything."""
        for precision, folder in self._folders.items():
            before = None if again else self.known.get(precision)
            if before and before.is_settled:
                continue
            self.known[precision] = trial = self._try(folder, before.tries + 1 if before else 1)
            if trial.failure:
                log.warning("%s does not work on the GPU: %s", precision.upper(), trial.failure)
            stored = {name: asdict(each) for name, each in self.known.items()}
            write_entry(self._path, json.dumps(stored).encode())

    def fastest(self) -> str:
        """A precision. Raises RuntimeError if none works."""
        return self._working()[0]

    def faster_than_cpu(self) -> str | None:
        return next((name for name in self._working() if self.known[name].beats_cpu), None)

    def _working(self) -> list[str]:
        """The fastest first."""
        if self.failure:
            raise RuntimeError(self.failure)
        working = [name for name, trial in self.known.items() if not trial.failure]
        return sorted(working, key=lambda name: self.known[name].gpu_us)

    def _try(self, folder: Path, tries: int) -> Trial:
        on_cpu = self._folders[best_on_cpu(self._folders)]
        networks = {}
        with closing(GpuProcess(self._stop)) as process:
            try:
                for network in networks_of(folder):
                    networks[network.stem] = _measure(process, network, on_cpu / network.name)
            except (RuntimeError, ValueError) as error:
                return Trial(networks, str(error), process.last_log, tries)
        return Trial(networks, tries=tries)


def completed_trials(folders: dict[str, Path], again: bool = False) -> Trials:
    if problem := missing_pycuda():
        raise RuntimeError(problem)
    trials = Trials(folders)
    trials.complete(again)
    return trials


def _measure(process: GpuProcess, network: Path, rival: Path) -> NetworkTrial:
    with ExitStack() as stack:
        gpu = stack.enter_context(closing(TensorRtRunner(process, network)))
        cpu = stack.enter_context(closing(OnnxRunner(rival)))
        gpu_us, cpu_us = np.median(pair_times_us([gpu, cpu], ROUNDS, FRAME_S), axis=0).tolist()
    return NetworkTrial(gpu.disagreement, gpu.has_graph, gpu_us, cpu_us)
