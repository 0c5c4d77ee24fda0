"""A GPU's stand-in, at the boundary of pycuda, libcuda and TensorRT's runtime.

Work is queued until its stream is synchronised, and is done by ONNX Runtime on raw addresses.
"""

import ctypes
from collections import Counter
from types import SimpleNamespace

import numpy as np
import onnxruntime


class CudaError(Exception):
    pass


def at(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class Memory(bytearray):
    def __int__(self):
        return np.frombuffer(self, np.uint8).ctypes.data

    get_device_pointer = __int__


class FakeGpu:
    def __init__(self):
        self.name = "Fake Orin"
        self.integrated = True
        self.capturable = True
        self.loads_plans = True
        self.broken = False
        self.distort = lambda model, values: values
        self.calls = Counter()
        self.pushed = 0
        self.graphs = {}
        self._queue, self._recording = [], None
        self.driver = SimpleNamespace(
            Error=CudaError,
            init=lambda: None,
            Device=lambda index: self._device(),
            get_driver_version=lambda: 12060,
            device_attribute=SimpleNamespace(INTEGRATED=18),
            host_alloc_flags=SimpleNamespace(DEVICEMAP=2),
            pagelocked_zeros=self._pagelocked_zeros,
            mem_alloc=self._allocate,
            memcpy_htod_async=self._copy_in,
            Stream=lambda flags: SimpleNamespace(handle=7, synchronize=self._synchronize),
        )
        self.tensorrt = SimpleNamespace(
            Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=self._engine),
            TensorIOMode=SimpleNamespace(INPUT="input"),
        )

    def build_plan(self, model, batch):
        self.calls["build"] += 1
        return model.read_bytes()

    # libcuda

    def cuCtxSetCurrent(self, context):
        return 0

    def cuStreamSynchronize(self, stream):
        self._queue.clear()

    def cuStreamBeginCapture_v2(self, stream, mode):
        self._recording = []

    def cuStreamEndCapture(self, stream, recording):
        self._recorded, self._recording = self._recording, None
        recording._obj.value = 1 if self.capturable else None
        return 0 if self.capturable else 901

    def cuGraphInstantiateWithFlags(self, graph, recording, flags):
        graph._obj.value = id(self._recorded)
        self.graphs[id(self._recorded)] = self._recorded

    def cuGraphDestroy(self, recording):
        pass

    def cuGraphLaunch(self, graph, stream):
        self.calls["launch"] += 1
        self._queue += self.graphs[graph.value]

    def cuGraphExecDestroy(self, graph):
        del self.graphs[graph.value]

    # pycuda

    def _device(self):
        def move(step):
            self.pushed += step

        context = SimpleNamespace(handle=1, push=lambda: move(1), pop=lambda: move(-1))
        return SimpleNamespace(
            retain_primary_context=lambda: context,
            name=lambda: self.name,
            compute_capability=lambda: (8, 7),
            get_attribute=lambda attribute: self.integrated,
        )

    def _allocate(self, size):
        assert self.pushed, "allocated with no context"
        self.calls["allocate"] += 1
        return Memory(size)

    def _pagelocked_zeros(self, shape, dtype, mem_flags):
        return np.ndarray(shape, dtype, self._allocate(np.zeros(shape, dtype).nbytes))

    def _copy_in(self, memory, array, stream):
        self._submit(lambda: np.copyto(at(int(memory), array.shape, array.dtype), array))

    def _submit(self, work):
        (self._queue if self._recording is None else self._recording).append(work)

    def _synchronize(self):
        if self.broken:
            raise CudaError("cuStreamSynchronize failed: unspecified launch failure")
        while self._queue:
            self._queue.pop(0)()

    # TensorRT

    def _engine(self, plan):
        if not self.loads_plans or plan.startswith(b"foreign"):
            return None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(plan, options)
        source, result = session.get_inputs()[0], session.get_outputs()[0]
        shapes, addresses = {}, {}

        def answer(images):
            return self.distort(plan, session.run(None, {source.name: images})[0])

        def set_input_shape(name, shape):
            shapes.update({name: shape, result.name: answer(np.zeros(shape, np.uint8)).shape})

        def execute(stream):
            self.calls["enqueue"] += 1
            images = at(addresses[source.name], shapes[source.name], np.uint8)
            values = at(addresses[result.name], shapes[result.name], np.float32)
            self._submit(lambda: np.copyto(values, answer(images)))
            return self.capturable or self._recording is None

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
