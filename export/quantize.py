"""Choosing INT8 ranges, and finding the layers that suffer most from them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from edge.inference.onnx_runner import OnnxRunner
from export.graphs import INT8_MAX, layers, to_int8

RANGE_INPUTS = 256
DAMAGE_INPUTS = 48
VALUES_PER_INPUT = 2048
CLIP_SHARES = np.geomspace(0.1, 1, 24)


class RecordingRunner(OnnxRunner):
    """Keeps what a tracker feeds a network: those are the inputs that it will meet in use."""

    def __init__(self, model: Path) -> None:
        super().__init__(model)
        self.inputs: list[np.ndarray] = []

    def run(self, images: np.ndarray) -> np.ndarray:
        self.inputs.append(images.copy())
        return super().run(images)


def input_ranges(model: onnx.ModelProto, inputs: list[np.ndarray]) -> dict[str, float]:
    """For each layer, the range that loses least to rounding and clipping together."""
    feeds = {name: layer.input[0] for name, layer in layers(model).items()}
    tensors = sorted(set(feeds.values()))
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    session, random = _session(tapped), np.random.default_rng(0)
    values: dict[str, list[np.ndarray]] = {name: [] for name in tensors}
    for image in _some(inputs, RANGE_INPUTS):
        results = session.run(tensors, {model.graph.input[0].name: image})
        for name, result in zip(tensors, results, strict=True):
            values[name].append(np.abs(random.choice(result.ravel(), VALUES_PER_INPUT)))
    ranges = {name: _best_range(np.concatenate(seen)) for name, seen in values.items()}
    return {name: ranges[tensor] for name, tensor in feeds.items()}


class Damage:
    """How far quantizing some layers moves the output that it moves most, against its spread."""

    def __init__(self, model: onnx.ModelProto, inputs: list[np.ndarray]) -> None:
        self._model, self._inputs = model, _some(inputs, DAMAGE_INPUTS)
        self._expected = self._outputs(model)
        spread = self._expected.std(axis=0)
        self._spread = np.maximum(spread, 0.1 * np.median(spread) + 1e-6)

    def of(self, ranges: dict[str, float]) -> float:
        errors = self._outputs(to_int8(self._model, ranges)) - self._expected
        return float((np.abs(errors).mean(axis=0) / self._spread).max())

    def _outputs(self, model: onnx.ModelProto) -> np.ndarray:
        session, name = _session(model), model.graph.input[0].name
        return np.concatenate([session.run(None, {name: image})[0] for image in self._inputs])


def _best_range(magnitudes: np.ndarray) -> float:
    largest = max(float(magnitudes.max()), 1e-6)
    counts, edges = np.histogram(magnitudes[magnitudes > 0], 2048, (0, largest))
    ranges = largest * CLIP_SHARES[:, None]
    errors = np.where(edges[1:] > ranges, (edges[1:] - ranges) ** 2, (ranges / INT8_MAX) ** 2 / 12)
    return float(ranges[(errors @ counts).argmin(), 0])


def _some(inputs: list[np.ndarray], count: int) -> list[np.ndarray]:
    return inputs[:: -(-len(inputs) // count)]


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # exact on any CPU
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
