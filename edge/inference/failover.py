"""Runners that start on the CPU, move to the GPU once it has proved itself, and can move back."""

import atexit
import logging
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path
from threading import Event, Thread

import numpy as np

from edge.inference.gpu_process import REPORT_IT, GpuProcess
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.precisions import networks_of
from edge.inference.runner import Runner
from edge.inference.tensorrt_runner import TensorRtRunner
from edge.inference.trials import Trials

log = logging.getLogger(__name__)


class Failover:
    """A thread readies the GPU, so that no start waits for it, whatever it does."""

    def __init__(self, folders: dict[str, Path]) -> None:
        self.is_preparing = True
        self.precision: str | None = None  # while the GPU is in use
        self.fallback: str | None = None
        self._folders = folders
        self._on_gpu: dict[str, TensorRtRunner] = {}
        self._open: set[Runner] = set()
        self._stop = Event()
        self._thread: Thread | None = None

    def open_runner(self, network: Path) -> Runner:
        runner = _EitherRunner(self, network)
        self._open.add(runner)
        if not (self._thread or self.fallback):
            self.is_preparing, self.precision = True, None
            self._stop.clear()
            self._thread = Thread(target=self._keep_gpu, name="gpu", daemon=True)
            self._thread.start()
            atexit.register(self._end)  # Python aborts if it exits with a thread in ONNX Runtime
        return runner

    def run_on_gpu(self, role: str, images: np.ndarray) -> np.ndarray | None:
        """None if the CPU has to do it. One failure takes every network off the GPU for good."""
        if runner := self._on_gpu.get(role):
            try:
                return runner.run(images)
            except RuntimeError as error:
                self._fall_back(str(error))
        return None

    def release(self, runner: Runner) -> None:
        self._open.discard(runner)
        if not self._open:
            self._end()

    def _keep_gpu(self) -> None:
        try:
            trials = Trials(self._folders, self._stop)
            if trials.failure and not all(it.is_settled for it in trials.known.values()):
                self.fallback = trials.failure
                log.warning("running on the CPU, not the GPU: %s", trials.failure)
                log.info("The GPU gets one more try meanwhile.")
            trials.complete()
            if precision := trials.faster_than_cpu():
                self._hold(precision)
            else:
                self.fallback = None
                log.info("The GPU is not clearly faster here, so the CPU stays in use.")
        except CancelledError:
            pass
        except RuntimeError as error:
            self._fall_back(str(error))
        except Exception as error:  # nothing on the way to the GPU may stop the stream
            self._fall_back(f"the GPU could not be prepared ({error!r}); {REPORT_IT}")
        finally:
            self.is_preparing = False

    def _hold(self, precision: str) -> None:
        """The process ends with the thread that started it, so this one stays."""
        with closing(GpuProcess(self._stop)) as process:
            networks = networks_of(self._folders[precision])
            runners = {network.stem: TensorRtRunner(process, network) for network in networks}
            self.precision, self.fallback = precision, None
            self._on_gpu = runners
            log.info("The GPU has taken over, in %s.", precision.upper())
            self._stop.wait()
            self._on_gpu = {}

    def _fall_back(self, reason: str) -> None:
        self.fallback, self.precision, self._on_gpu = reason, None, {}
        self._stop.set()
        log.warning("running on the CPU, not the GPU: %s", reason)

    def _end(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()
        self._thread = None
        atexit.unregister(self._end)


class _EitherRunner:
    def __init__(self, failover: Failover, network: Path) -> None:
        self._failover, self._role = failover, network.stem
        self._cpu = OnnxRunner(network)
        self.input_shape = self._cpu.input_shape

    def run(self, images: np.ndarray) -> np.ndarray:
        values = self._failover.run_on_gpu(self._role, images)
        return self._cpu.run(images) if values is None else values

    def close(self) -> None:
        self._failover.release(self)
        self._cpu.close()
