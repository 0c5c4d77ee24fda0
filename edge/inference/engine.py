"""A TensorRT plan, loaded. Only for the GPU's own process."""

from typing import Any

from edge.inference.builder import load_tensorrt


class Engine:
    """One plan, ready to enqueue. Create and drop it inside `gpu.current()`."""

    def __init__(self, plan: bytes, batch: int) -> None:
        tensorrt = load_tensorrt()
        self._runtime = tensorrt.api.Runtime(tensorrt.logger)
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = None if engine is None else engine.create_execution_context()
        if self._context is None:
            raise RuntimeError(f"TensorRT cannot load an engine ({tensorrt.take_errors()})")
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
