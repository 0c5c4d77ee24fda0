"""Choosing INT8 ranges from what a network is fed in use."""

import math
from pathlib import Path

import numpy as np
import onnx

from edge.inference.onnx_runner import OnnxRunner
from edge.inference.onnx_runtime import onnxruntime
from edge.models.graph import INT8_MAX
from edge.models.manifest import NAMING_SHARE
from export.graphs import bounds, first_layers, last_layers, layers, rounded_tensors, weight_counts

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


def tensor_ranges(model: onnx.ModelProto, inputs: list[np.ndarray]) -> dict[str, float]:
    """The bounds from training, or else the range that loses least to rounding and clipping."""
    tensors = rounded_tensors(model, layers(model))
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
    return ranges | bounds(model)


def int8_layers(model: onnx.ModelProto) -> list[str]:
    """The first and last layers stay in FP32 if they are small enough.

    Rounding them costs the most precision, and their few channels make INT8 slower.
    """
    counts = weight_counts(model)
    room = (1 - NAMING_SHARE) * sum(counts.values())
    for name in sorted(first_layers(model) | last_layers(model), key=lambda it: (counts[it], it)):
        if counts[name] < room:
            room -= counts.pop(name)
    return list(counts)


def _best_range(magnitudes: np.ndarray) -> float:
    largest = max(float(magnitudes.max()), 1e-6)
    counts, edges = np.histogram(magnitudes[magnitudes > 0], 2048, (0, largest))
    ranges = largest * CLIP_SHARES[:, None]
    errors = np.where(edges[1:] > ranges, (edges[1:] - ranges) ** 2, (ranges / INT8_MAX) ** 2 / 12)
    return float(ranges[(errors @ counts).argmin(), 0])
