"""Choosing INT8 ranges from what a network is fed in use."""

import math
from pathlib import Path

import numpy as np
import onnx

from edge.inference.onnx_runner import OnnxRunner
from edge.inference.onnx_runtime import onnxruntime
from export.graphs import INT8_MAX, layers

RANGE_INPUTS = 256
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
    session = onnxruntime.InferenceSession(
        tapped.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    random = np.random.default_rng(0)
    values: dict[str, list[np.ndarray]] = {name: [] for name in tensors}
    for image in inputs[:: math.ceil(len(inputs) / RANGE_INPUTS)]:
        results = session.run(tensors, {model.graph.input[0].name: image})
        for name, result in zip(tensors, results, strict=True):
            values[name].append(np.abs(random.choice(result.ravel(), VALUES_PER_INPUT)))
    ranges = {name: _best_range(np.concatenate(seen)) for name, seen in values.items()}
    return {name: ranges[tensor] for name, tensor in feeds.items()}


def _best_range(magnitudes: np.ndarray) -> float:
    largest = max(float(magnitudes.max()), 1e-6)
    counts, edges = np.histogram(magnitudes[magnitudes > 0], 2048, (0, largest))
    ranges = largest * CLIP_SHARES[:, None]
    errors = np.where(edges[1:] > ranges, (edges[1:] - ranges) ** 2, (ranges / INT8_MAX) ** 2 / 12)
    return float(ranges[(errors @ counts).argmin(), 0])
