"""A GPU's stand-in, at the boundary of pycuda, libcuda and TensorRT. `stand_in/` exposes it.

Work is queued until its stream is synchronised, and is done by ONNX Runtime on raw addresses. It
lives in the GPU's process, so it takes its orders from a file, and notes its calls in another.
"""

import ctypes
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

from edge.inference.onnx_runtime import onnxruntime

FOLDER = Path(os.environ["STAND_IN_GPU"])
ERROR, WARNING, VERBOSE = 1, 2, 4
# Each is given the values, the images, and the values of the launch before.
WRONG_ANSWERS = {
    "shifted": lambda values, *_: values + 0.3 * (1 + np.abs(values)),
    "zeros": lambda values, *_: values * 0,
    "overflow": lambda values, *_: values * np.nan,
    "swapped": lambda values, *_: values[::-1],
    "stale": lambda values, images, before: before,
    "last output lost": lambda values, *_: np.c_[values[:, :-1], 0 * values[:, -1]],
    # Every probe has a dark disc, so only the CPU can show this one up.
    "bright images": lambda values, images, _: values + 99 * (images.min((1, 2, 3)) > 200)[:, None],
}


class CudaError(Exception):
    pass


def orders():
    return json.loads((FOLDER / "orders.json").read_text())


def reach(stage, plan=b""):
    """Carries out a fault that is ordered for this stage, or returns it."""
    with (FOLDER / "calls").open("a") as calls:
        calls.write(f"{os.getpid()} {stage}\n")
    now = orders()
    fault = now.get(stage) if now.get("only", "").encode() in plan else None
    if fault == "segfault":
        ctypes.string_at(0)
    elif fault == "hang":
        time.sleep(1000)
    return fault


def at(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class Memory(bytearray):
    def __int__(self):
        return np.frombuffer(self, np.uint8).ctypes.data

    get_device_pointer = __int__


class FakeGpu:
    def __init__(self):
        self._pushed = 0
        self._graphs = {}
        self._queue, self._recording = [], None

    # libcuda

    def cuCtxSetCurrent(self, context):
        return 0

    def cuStreamBeginCapture_v2(self, stream, mode):
        self._recording = []

    def cuStreamEndCapture(self, stream, recording):
        self._recorded, self._recording = self._recording, None
        refused = reach("capture")
        recording._obj.value = None if refused else 1
        return 901 if refused else 0

    def cuGraphInstantiateWithFlags(self, graph, recording, flags):
        graph._obj.value = id(self._recorded)
        self._graphs[id(self._recorded)] = self._recorded

    def cuGraphDestroy(self, recording):
        pass

    def cuGraphLaunch(self, graph, stream):
        reach("launch")
        self._queue += self._graphs[graph.value]

    # pycuda

    def driver(self):
        return {
            "Error": CudaError,
            "init": lambda: reach("init"),
            "Device": lambda index: self._device(),
            "get_driver_version": lambda: 12060,
            "device_attribute": SimpleNamespace(INTEGRATED=18, MULTIPROCESSOR_COUNT=16),
            "host_alloc_flags": SimpleNamespace(DEVICEMAP=2),
            "pagelocked_zeros": self._pagelocked_zeros,
            "mem_alloc": self._allocate,
            "memcpy_htod_async": lambda memory, array, _: self._copy(array, memory, array),
            "memcpy_dtoh_async": lambda array, memory, _: self._copy(memory, array, array),
            "Stream": lambda flags=0: SimpleNamespace(handle=7, synchronize=self._synchronize),
        }

    def _device(self):
        def move(step):
            self._pushed += step

        context = SimpleNamespace(handle=1, push=lambda: move(1), pop=lambda: move(-1))
        attributes = {18: orders().get("integrated", 1), 16: orders().get("multiprocessors", 16)}
        return SimpleNamespace(
            retain_primary_context=lambda: context,
            name=lambda: orders().get("name", "Fake Orin"),
            compute_capability=lambda: (8, 7),
            get_attribute=attributes.__getitem__,
        )

    def _allocate(self, size):
        assert self._pushed, "allocated with no context"
        reach("allocate")
        return Memory(size)

    def _pagelocked_zeros(self, shape, dtype, mem_flags=0):
        return np.ndarray(shape, dtype, self._allocate(np.zeros(shape, dtype).nbytes))

    def _copy(self, source, target, like):
        source, target = (
            it if it is like else at(int(it), like.shape, like.dtype) for it in (source, target)
        )
        self._submit(lambda: np.copyto(target, source))

    def _submit(self, work):
        (self._queue if self._recording is None else self._recording).append(work)

    def _synchronize(self):
        while self._queue:
            self._queue.pop(0)()

    # TensorRT

    def tensorrt(self):
        if missing := reach("import"):
            raise ImportError(f"{missing}: cannot open shared object file: No such file")
        unused = ("NetworkDefinitionCreationFlag", "MemoryPoolType", "BuilderFlag", "float32")
        return {
            **{name: MagicMock() for name in unused},
            "__version__": orders().get("version", "10.3.0"),
            "ILogger": type("ILogger", (), {"Severity": SimpleNamespace(ERROR=ERROR)}),
            "Builder": self._builder,
            "OnnxParser": lambda network, _: SimpleNamespace(parse=network.parse),
            "Runtime": lambda logger: SimpleNamespace(
                deserialize_cuda_engine=lambda plan: self._engine(plan, logger)
            ),
            "TensorIOMode": SimpleNamespace(INPUT="input"),
        }

    def _builder(self, logger):
        """A plan is the model itself."""

        def timing_cache(stored):
            reach("warm timing cache" if stored == b"kernel times" else "cold timing cache")
            return SimpleNamespace(serialize=lambda: b"kernel times")

        def build(network, config):
            plan = network.parse.call_args.args[0]
            logger.log(WARNING, "a stand-in is building")
            fault = reach("build", plan)
            for _ in range({"slow": 70, "endless": 10_000}.get(fault, 1)):
                logger.log(VERBOSE, "trying a kernel")
                time.sleep(0.05 * bool(fault))
            return logger.log(ERROR, "out of memory") if fault == "refuse" else plan

        builder = MagicMock(build_serialized_network=build)
        builder.create_network().num_layers = 0
        builder.create_builder_config().create_timing_cache = timing_cache
        return builder

    def _engine(self, plan, logger):
        if reach("load", plan) or plan.startswith(b"foreign"):
            return logger.log(ERROR, "out of memory")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # rounds as written
        session = onnxruntime.InferenceSession(plan, options)
        source, result = session.get_inputs()[0], session.get_outputs()[0]
        shapes, addresses, answers = {}, {}, [None]

        def answer(images):
            return session.run(None, {source.name: images})[0]

        def set_input_shape(name, shape):
            shapes.update({name: shape, result.name: answer(np.zeros(shape, np.uint8)).shape})

        def work(images, values):
            if (fault := reach("run", plan)) == "error":
                raise CudaError("cuStreamSynchronize failed: unspecified launch failure")
            right = answer(images)
            values[:] = WRONG_ANSWERS[fault](right, images, answers[0]) if fault else right
            answers[0] = values.copy()

        def execute(stream):
            reach("enqueue")
            images = at(addresses[source.name], shapes[source.name], np.uint8)
            values = at(addresses[result.name], shapes[result.name], np.float32)
            self._submit(lambda: work(images, values))
            return not orders().get("capture") or self._recording is None

        context = SimpleNamespace(
            set_input_shape=set_input_shape,
            get_tensor_shape=shapes.__getitem__,
            set_tensor_address=addresses.__setitem__,
            execute_async_v3=execute,
        )
        return SimpleNamespace(
            create_execution_context=lambda: context,
            num_io_tensors=2,
            get_tensor_name=[result.name, source.name].__getitem__,
            get_tensor_mode=lambda name: "input" if name == source.name else "output",
            get_tensor_shape=lambda name: (-1, *source.shape[1:]),
        )


GPU = FakeGpu()
