"""The GPU through pycuda: one context, buffers allocated once, and CUDA graph replay.

Only for the GPU's own process.
"""

import ctypes
import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

log = logging.getLogger(__name__)

NON_BLOCKING_STREAM = 1
THREAD_LOCAL_CAPTURE = 1  # other threads may go on calling CUDA

# Given the input's and the output's address and a stream, queues the work; False if it cannot.
Enqueue = Callable[[int, int, int], bool]


class Gpu:
    def __init__(self) -> None:
        try:
            import pycuda.driver as driver
        except ImportError as error:
            raise RuntimeError(
                f"pycuda does not load ({error}); install CUDA (nvidia-jetpack on a Jetson), "
                "then flash again or run `pip install pycuda`"
            ) from error
        try:
            driver.init()
            device = driver.Device(0)
            self.context = device.retain_primary_context()
        except driver.Error as error:
            raise RuntimeError(
                f"CUDA finds no usable GPU ({error}); check NVIDIA's driver, "
                "and that this user is in the groups video and render"
            ) from error
        self.driver = driver
        self.name: str = device.name()
        self.capability = "{}.{}".format(*device.compute_capability())
        self.cuda_version: int = driver.get_driver_version()
        self.multiprocessors: int = device.get_attribute(
            driver.device_attribute.MULTIPROCESSOR_COUNT
        )
        self.shares_memory = bool(device.get_attribute(driver.device_attribute.INTEGRATED))
        # pycuda has no graphs. PyDLL keeps the interpreter lock through these short calls.
        self.library = ctypes.PyDLL("libcuda.so.1")

    @contextmanager
    def current(self) -> Iterator[None]:
        """pycuda aborts the process if a thread ends with a context pushed, so none stays so."""
        try:
            self.context.push()
            try:
                yield
            finally:
                self.context.pop()
        except self.driver.Error as error:
            raise _failure(error) from error


@functools.cache
def open_gpu() -> Gpu:
    return Gpu()


class Replay:
    """Fixed work between two page-locked buffers, recorded once as a CUDA graph.

    Create it inside `gpu.current()`; `run` needs no context.
    """

    def __init__(
        self, gpu: Gpu, input_shape: tuple[int, ...], output_shape: tuple[int, ...], work: Enqueue
    ) -> None:
        self._gpu, self._work = gpu, work
        driver = gpu.driver
        mapped = driver.host_alloc_flags.DEVICEMAP
        self._input = driver.pagelocked_zeros(input_shape, np.uint8, mem_flags=mapped)
        self._output = driver.pagelocked_zeros(output_shape, np.float32, mem_flags=mapped)
        # A Jetson's GPU reads the host's buffer in place; a card reads its own memory faster.
        self._staged = None if gpu.shares_memory else driver.mem_alloc(self._input.nbytes)
        self._stream = driver.Stream(NON_BLOCKING_STREAM)
        self._context_handle = ctypes.c_void_p(gpu.context.handle)
        self._stream_handle = ctypes.c_void_p(self._stream.handle)

        self._enqueue()  # TensorRT allocates on its first run, which a capture forbids
        self._stream.synchronize()
        self.graph = self._capture()
        if not self.graph:
            log.warning("CUDA cannot record this network as a graph; it will run more slowly")

    def run(self, images: np.ndarray) -> np.ndarray:
        """The next call overwrites the result."""
        library = self._gpu.library
        self._input[:] = images
        library.cuCtxSetCurrent(self._context_handle)  # unlike a push, nothing has to undo it
        try:
            if not self.graph:
                self._enqueue()
            elif status := library.cuGraphLaunch(self.graph, self._stream_handle):
                raise _failure(f"cuGraphLaunch gave error {status}")
            self._stream.synchronize()
        except self._gpu.driver.Error as error:
            raise _failure(error) from error
        return self._output

    def _enqueue(self) -> None:
        source: Any = self._input.base.get_device_pointer()  # type: ignore[union-attr]
        if self._staged is not None:
            source = self._staged
            self._gpu.driver.memcpy_htod_async(source, self._input, self._stream)
        result = self._output.base.get_device_pointer()  # type: ignore[union-attr]
        if not self._work(int(source), int(result), self._stream.handle):
            raise _failure("it refused the work")

    def _capture(self) -> ctypes.c_void_p:
        """Null if the work cannot be recorded."""
        library, stream = self._gpu.library, self._stream_handle
        recording, graph = ctypes.c_void_p(), ctypes.c_void_p()
        if library.cuStreamBeginCapture_v2(stream, THREAD_LOCAL_CAPTURE):
            return graph
        try:
            self._enqueue()
            complete = True
        except (RuntimeError, self._gpu.driver.Error):
            complete = False
        finally:
            failed = library.cuStreamEndCapture(stream, ctypes.byref(recording))
        if complete and not failed:
            library.cuGraphInstantiateWithFlags(ctypes.byref(graph), recording, ctypes.c_uint64(0))
        if recording:
            library.cuGraphDestroy(recording)
        return graph


def _failure(cause: object) -> RuntimeError:
    return RuntimeError(f"the GPU failed ({cause})")
