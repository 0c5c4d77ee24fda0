"""Networks on the CPU, through ONNX Runtime."""

from pathlib import Path

import numpy as np

from edge.inference.onnx_runtime import onnxruntime
from edge.inference.runner import MAX_BATCH


class OnnxRunner:
    def __init__(self, model: Path, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Without this, INT8 sums overflow on x86 CPUs that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self._session = onnxruntime.InferenceSession(
                model.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise ValueError(f"{model} is not a usable ONNX model: {error}") from error
        source, result = self._session.get_inputs()[0], self._session.get_outputs()[0]
        self.input_shape: tuple[int, int, int] = tuple(source.shape[1:])

        # Buffers bound once spare each call an allocation and its checks.
        self._bound = {}
        for count in range(1, MAX_BATCH + 1):
            images = np.zeros((count, *self.input_shape), np.uint8)
            values = self._session.run(None, {source.name: images})[0].copy()
            binding = self._session.io_binding()
            wrap = onnxruntime.OrtValue.ortvalue_from_numpy
            binding.bind_ortvalue_input(source.name, wrap(images))
            binding.bind_ortvalue_output(result.name, wrap(values))
            self._bound[count] = images, values, binding

    def run(self, images: np.ndarray) -> np.ndarray:
        buffer, values, binding = self._bound[len(images)]
        buffer[:] = images
        self._session.run_with_iobinding(binding)
        return values

    def close(self) -> None:
        self._bound.clear()
