"""Networks on the GPU, through TensorRT engines that are built, checked and cached here."""

import hashlib
import logging
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from edge.inference.builder import build_plan, load_tensorrt
from edge.inference.cache import cache_path, read_entry, write_entry
from edge.inference.checks import check_against_onnx
from edge.inference.cuda import Gpu, Replay, open_gpu
from edge.inference.jetson import l4t_release
from edge.inference.runner import MAX_BATCH

log = logging.getLogger(__name__)

BATCHES = range(1, MAX_BATCH + 1)  # an engine for each: fixed shapes fuse best


def gpu_identity() -> dict[str, Any]:
    """What an engine is tied to. Raises RuntimeError, saying why, where none can run."""
    gpu, tensorrt = open_gpu(), load_tensorrt()
    return {
        "tensorrt": tensorrt.version,
        "strongly_typed": tensorrt.strongly_typed,
        "gpu": gpu.name,
        "capability": gpu.capability,
        "cuda": gpu.cuda_version,
        "l4t": l4t_release(),
    }


def engine_paths(model: Path) -> dict[int, Path]:
    key = {"model": hashlib.sha256(model.read_bytes()).hexdigest(), **gpu_identity()}
    return {batch: cache_path("engine", {**key, "batch": batch}) for batch in BATCHES}


class Engine:
    """One plan, ready to enqueue. Create and drop it inside `gpu.current()`."""

    def __init__(self, plan: bytes, batch: int) -> None:
        tensorrt = load_tensorrt()
        self._runtime = tensorrt.api.Runtime(tensorrt.logger)
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = None if engine is None else engine.create_execution_context()
        if self._context is None:
            raise RuntimeError(
                f"TensorRT cannot load an engine ({tensorrt.take_errors()}); "
                "use --backend onnxruntime"
            )
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        self._source, self._result = sorted(
            names, key=lambda name: engine.get_tensor_mode(name) != tensorrt.api.TensorIOMode.INPUT
        )
        _, channels, height, width = engine.get_tensor_shape(self._source)
        self.input_shape = batch, channels, height, width
        self._context.set_input_shape(self._source, self.input_shape)
        self.output_shape = tuple(self._context.get_tensor_shape(self._result))

    def enqueue(self, source: int, result: int, stream: int) -> bool:
        context: Any = self._context
        context.set_tensor_address(self._source, source)
        context.set_tensor_address(self._result, result)
        return context.execute_async_v3(stream)

    def __del__(self) -> None:
        self._context = self._engine = None  # each must go before the object that made it


class TensorRtRunner:
    input_shape: tuple[int, int, int]

    def __init__(self, model: Path) -> None:
        paths = engine_paths(model)
        self._gpu = open_gpu()
        self._replays: dict[int, Replay] = {}
        # Also runs if the runner is dropped, or still open when the interpreter exits.
        self._release = weakref.finalize(self, _release, self._gpu, self._replays)
        try:
            built = {path: self._load(model, batch, path) for batch, path in paths.items()}
            if any(built.values()):
                check_against_onnx(self, model)
        except BaseException:
            self.close()
            raise
        for path, plan in built.items():
            if plan:
                write_entry(path, plan)

    def run(self, images: np.ndarray) -> np.ndarray:
        return self._replays[len(images)].run(images)

    def close(self) -> None:
        self._release()

    def _load(self, model: Path, batch: int, path: Path) -> bytes | None:
        """Returns the plan if it had to be built."""
        if cached := read_entry(path):
            try:
                self._start(cached, batch)
                return None
            except RuntimeError as error:
                log.warning("rebuilding the engine for %s: %s", model, error)
        log.info("building a TensorRT engine for %s, batch %d; this is done once", model, batch)
        with self._gpu.current():
            plan = build_plan(model, batch)
        self._start(plan, batch)
        return plan

    def _start(self, plan: bytes, batch: int) -> None:
        with self._gpu.current():
            loaded = Engine(plan, batch)
            shapes = loaded.input_shape, loaded.output_shape
            self._replays[batch] = Replay(self._gpu, *shapes, loaded.enqueue)
        self.input_shape = loaded.input_shape[1:]


def _release(gpu: Gpu, replays: dict[int, Replay]) -> None:
    with gpu.current():
        while replays:
            replays.popitem()[1].close()
