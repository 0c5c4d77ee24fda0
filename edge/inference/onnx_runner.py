"""Networks on the CPU, through ONNX Runtime."""

import functools
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge.inference.cpu_graph import make_unsigned, take_table
from edge.inference.onnx_runtime import onnxruntime
from edge.inference.runner import MAX_BATCH
from edge.models.graph import proto, read_network, to_tensor


class OnnxRunner:
    """`as_stored` computes the graph step by step as it is written, which is how a GPU rounds."""

    def __init__(self, model: Path, threads: int = 1, *, as_stored: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        if as_stored:
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        elif int8_sums_overflow():  # the cure nearly doubles the time, even where none is needed
            options.add_session_config_entry("session.x64quantprecision", "1")
        parsed, self._table = read_network(model), None
        try:
            if not as_stored:
                self._table = take_table(parsed.graph)
                make_unsigned(parsed.graph)
            self._session = _session(parsed, options)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise ValueError(f"{model} is not a usable ONNX model: {error}") from error
        source, result = self._session.get_inputs()[0], self._session.get_outputs()[0]
        self.input_shape: tuple[int, int, int] = tuple(source.shape[1:])

        # Buffers bound once spare each call an allocation and its checks.
        self._bound = {}
        for count in range(1, MAX_BATCH + 1):
            images = np.zeros((count, *self.input_shape), "u1" if self._table is None else "f4")
            values = self._session.run(None, {source.name: images})[0].copy()
            binding = self._session.io_binding()
            wrap = onnxruntime.OrtValue.ortvalue_from_numpy
            binding.bind_ortvalue_input(source.name, wrap(images))
            binding.bind_ortvalue_output(result.name, wrap(values))
            self._bound[count] = images.reshape(count, -1), values, binding

    def run(self, images: np.ndarray) -> np.ndarray:
        buffer, values, binding = self._bound[len(images)]
        if self._table is None:
            buffer[:] = images.reshape(buffer.shape)
        else:
            cv2.LUT(images.reshape(buffer.shape), self._table, buffer)
        self._session.run_with_iobinding(binding)
        return values

    def close(self) -> None:
        self._bound.clear()


@functools.cache
def int8_sums_overflow() -> bool:
    """They do on x86 processors without VNNI, which add each pair of products in 16 bits."""
    probe = proto.ModelProto(ir_version=8, opset_import=[proto.OperatorSetIdProto(version=17)])
    probe.graph.node.add(op_type="MatMulInteger", input=["values", "weights"], output=["sums"])
    probe.graph.initializer.append(to_tensor("weights", np.full((64, 16), 127, np.int8)))
    probe.graph.input.add(name="values").type.tensor_type.elem_type = proto.TensorProto.UINT8
    probe.graph.output.add(name="sums")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (sums,) = _session(probe, options).run(None, {"values": np.full((8, 64), 255, np.uint8)})
    return bool((sums != 64 * 255 * 127).any())


def _session(model: proto.ModelProto, options: Any) -> Any:
    options.enable_cpu_mem_arena = False  # for networks this small it holds more, and gains no time
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["WeightBiasQuantization"],  # it would round layers meant for float
    )
