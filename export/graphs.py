"""Rewriting an FP32 graph in FP16 or INT8, in the forms that TensorRT accepts.

Only layers with weights change. Normalisation and decoding stay in FP32: sums over an image
overflow FP16, and a coordinate needs more bits than it has.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

LAYERS = {"Conv", "Gemm"}
# These follow their inputs into FP16, so that a run of layers needs no casts inside it.
FOLLOWERS = {"Add", "Concat", "Elu", "Flatten", "Identity", "LeakyRelu", "MaxPool", "Relu"}
INT8_MAX = 127
OPSETS = range(13, 21)  # per-channel scales need 13, and TensorRT 10 reads up to 20


def load_graph(path: Path) -> ModelProto:
    model = onnx.load(path)
    opset = next((each.version for each in model.opset_import if not each.domain), 0)
    if opset not in OPSETS:
        raise ValueError(f"{path} has ONNX opset {opset}; save it with opset 17")
    return model


def layers(model: ModelProto) -> dict[str, NodeProto]:
    """The convolutions and fully connected layers, in order, each by the name of its output."""
    weights = _weights(model.graph)
    return {
        node.output[0]: node
        for node in model.graph.node
        if node.op_type in LAYERS and all(name in weights for name in node.input[1:] if name)
    }


def last_layers(model: ModelProto) -> set[str]:
    """Those whose result reaches no other layer."""
    found = layers(model)
    feeding: set[str] = set()
    for node in reversed(model.graph.node):
        if node.output[0] in found or (feeding & set(node.output) and node.op_type != "Shape"):
            feeding.update(node.input)
    return found.keys() - feeding


def to_fp16(source: ModelProto, chosen: Collection[str]) -> ModelProto:
    edit = _Edit(source)
    halves: dict[str, str] = {}  # a tensor's name, and the name of its FP16 form
    for node in edit.original_nodes:
        follows = node.op_type in FOLLOWERS and all(name in halves for name in node.input)
        if node.output[0] not in chosen and not (follows and len(node.output) == 1):
            edit.nodes.append(node)
            continue
        for index, name in enumerate(node.input):
            if name in edit.weights:
                node.input[index] = edit.constant(f"{name}/fp16", edit.array(name).astype("f2"))
            elif name:
                node.input[index] = halves.get(name) or edit.add(
                    "Cast", [name], f"{node.output[0]}/input", to=TensorProto.FLOAT16
                )
        result = node.output[0]
        node.output[0] = halves[result] = f"{result}/fp16"
        edit.nodes.append(node)
        edit.add("Cast", [halves[result]], result, to=TensorProto.FLOAT)  # dropped if unread
    return edit.finish()


def to_int8(source: ModelProto, input_ranges: Mapping[str, float]) -> ModelProto:
    """Explicit, symmetric Q/DQ on the layers named: weights per channel, biases left in float."""
    edit = _Edit(source)
    for node in edit.original_nodes:
        if (name := node.output[0]) in input_ranges:
            step = np.array(input_ranges[name] / INT8_MAX, np.float32)
            scaling = edit.scaling(f"{name}/input", step)
            steps = edit.add("QuantizeLinear", [node.input[0], *scaling], f"{name}/input_q")
            node.input[0] = edit.add("DequantizeLinear", [steps, *scaling], f"{name}/input_dq")

            weights, axis = edit.array(node.input[1]), _output_axis(node)
            others = tuple(other for other in range(weights.ndim) if other != axis)
            step = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-6) / INT8_MAX
            steps = edit.constant(f"{name}/weights_q", np.round(weights / step).astype(np.int8))
            scaling = edit.scaling(f"{name}/weights", step.ravel())
            node.input[1] = edit.add(
                "DequantizeLinear", [steps, *scaling], f"{name}/weights_dq", axis=axis
            )
        edit.nodes.append(node)
    return edit.finish()


def _output_axis(layer: NodeProto) -> int:
    transposed = any(each.name == "transB" and each.i for each in layer.attribute)
    return 0 if layer.op_type == "Conv" or transposed else 1


def _weights(graph: GraphProto) -> dict[str, TensorProto]:
    """Stored tensors, also under the aliases that torch gives to equal ones."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    return weights


class _Edit:
    """A copy of a model whose nodes are listed afresh."""

    def __init__(self, source: ModelProto) -> None:
        self._model = ModelProto()
        self._model.CopyFrom(source)
        self.original_nodes = list(self._model.graph.node)
        self.weights = _weights(self._model.graph)
        self.nodes: list[NodeProto] = []
        self._constants = {tensor.name: tensor for tensor in self._model.graph.initializer}

    def array(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.weights[name])

    def constant(self, name: str, values: np.ndarray) -> str:
        self._constants[name] = numpy_helper.from_array(values, name)
        return name

    def scaling(self, name: str, step: np.ndarray) -> list[str]:
        zero = np.zeros(step.shape, np.int8)
        return [self.constant(f"{name}_scale", step), self.constant(f"{name}_zero", zero)]

    def add(self, op_type: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [output], output, **attributes))
        return output

    def finish(self) -> ModelProto:
        """Leaves out what no output depends on."""
        graph = self._model.graph
        needed, kept = {output.name for output in graph.output}, []
        for node in reversed(self.nodes):
            if needed & set(node.output):
                needed.update(node.input)
                kept.append(node)
        constants = [tensor for name, tensor in self._constants.items() if name in needed]
        model = helper.make_model(
            helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, constants),
            opset_imports=self._model.opset_import,
            ir_version=self._model.ir_version,
        )
        onnx.checker.check_model(model)
        return model
