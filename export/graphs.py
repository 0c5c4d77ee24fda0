"""Rewriting an FP32 graph in FP16 or INT8, in the forms that TensorRT accepts.

Only layers with weights change. Normalisation and decoding stay in FP32: sums over an image
overflow FP16, and a coordinate needs more bits than it has.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from edge.models.graph import ACTIVATIONS, INT8_MAX, LAYERS, MOVERS, stored_tensors, to_array

# These follow their inputs into FP16, so that a run of layers needs no casts inside it.
FOLLOWERS = {"Add", "Concat", "Elu", "Flatten", "Identity", "LeakyRelu", "MaxPool", *ACTIVATIONS}
OPSETS = range(13, 21)  # per-channel scales need 13, and TensorRT 10 reads up to 20


def load_graph(path: Path) -> ModelProto:
    model = onnx.load(path)
    opset = next((each.version for each in model.opset_import if not each.domain), 0)
    if opset not in OPSETS:
        raise ValueError(f"{path} has ONNX opset {opset}; save it with opset 17")
    return model


def layers(model: ModelProto) -> dict[str, NodeProto]:
    """The convolutions and fully connected layers, in order, each by the name of its output."""
    weights = stored_tensors(model.graph)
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


def first_layers(model: ModelProto) -> set[str]:
    """Those that no other layer feeds."""
    found = layers(model)
    fed: set[str] = set()
    for node in model.graph.node:
        if any(name in fed or name in found for name in node.input):
            fed.update(node.output)
    return found.keys() - fed


def weight_counts(model: ModelProto) -> dict[str, int]:
    weights = stored_tensors(model.graph)
    return {name: math.prod(weights[it.input[1]].dims) for name, it in layers(model).items()}


def to_fp16(source: ModelProto, chosen: Collection[str]) -> ModelProto:
    edit = _Edit(source)
    halves: dict[str, str] = {}  # a tensor's name, and the name of its FP16 form
    for node in edit.original_nodes:
        sources = node.input[:1] if node.op_type == "Clip" else node.input
        follows = node.op_type in FOLLOWERS and all(name in halves for name in sources)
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


def rounded_tensors(model: ModelProto, chosen: Collection[str]) -> list[str]:
    """What is held in INT8 if the `chosen` layers are: their inputs, and all between them."""
    nodes = model.graph.node
    leading_on = {layer.input[0] for name, layer in layers(model).items() if name in chosen}
    rounded = set(leading_on)
    for node in reversed(nodes):
        if node.output[0] in leading_on:
            leading_on.update(_carried(node))
    readers = Counter(name for node in nodes for name in node.input)
    fused = {node.input[0] for node in nodes if node.op_type in ACTIVATIONS}
    results = set(chosen)
    for node in nodes:
        sources = set(_carried(node))
        needed = node.output[0] in leading_on or node.op_type in ACTIVATIONS
        if sources and sources <= results and needed:
            results.add(node.output[0])
    inner = {name for name in results if name in leading_on or name not in chosen}
    rounded |= {name for name in inner if readers[name] > (name in fused)}
    return [node.output[0] for node in nodes if node.output[0] in rounded]


def ceilings(model: ModelProto) -> dict[str, float]:
    """The upper limit that training has given each ReLU, by the name of its output."""
    stored = stored_tensors(model.graph)
    return {
        node.output[0]: to_array(stored[node.input[2]]).item()
        for node in model.graph.node
        if node.op_type == "Clip"
        and [name in stored for name in node.input[1:]] == [True, True]
        and to_array(stored[node.input[1]]) == 0
    }


def bounds(model: ModelProto) -> dict[str, float]:
    """The ceilings, and the limits that follow from them for other tensors."""
    known = ceilings(model)
    for node in model.graph.node:
        if (sources := _carried(node)) and known.keys() >= set(sources):
            known.setdefault(node.output[0], sum(known[name] for name in sources))
    return known


def to_int8(source: ModelProto, chosen: Collection[str], ranges: Mapping[str, float]) -> ModelProto:
    """Explicit, symmetric Q/DQ: weights per channel, biases in float. `ranges` is by tensor."""
    edit, rounded = _Edit(source), set(rounded_tensors(source, chosen))
    steps: dict[str, np.ndarray] = {}
    for node in edit.original_nodes:
        name, inputs = node.output[0], list(node.input)
        node.input[:] = [f"{each}/dq" if each in steps else each for each in inputs]
        if name in chosen:
            _round_weights(edit, node, steps[inputs[0]])
        edit.nodes.append(node)
        if name in rounded:
            # With the same step on both sides, these work on the integers themselves.
            moves = node.op_type in MOVERS and inputs[0] in steps
            steps[name] = steps[inputs[0]] if moves else np.array(ranges[name] / INT8_MAX, "f4")
            scaling = edit.scaling(name, steps[name])
            integers = edit.add("QuantizeLinear", [name, *scaling], f"{name}/q")
            edit.add("DequantizeLinear", [integers, *scaling], f"{name}/dq")
    return edit.finish()


def _round_weights(edit: "_Edit", layer: NodeProto, input_step: np.ndarray) -> None:
    weights, axis = edit.array(layer.input[1]), _output_axis(layer)
    others = tuple(other for other in range(weights.ndim) if other != axis)
    step = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-6) / INT8_MAX
    if any(layer.input[2:]):  # the bias must fit the 32 bits in which a channel is summed
        least = np.abs(edit.array(layer.input[2])).max() / input_step / 2**29
        step = np.maximum(step, least)
    name = f"{layer.output[0]}/weights"
    integers = edit.constant(f"{name}_q", np.round(weights / step).astype(np.int8))
    scaling = edit.scaling(name, step.ravel())
    layer.input[1] = edit.add("DequantizeLinear", [integers, *scaling], f"{name}_dq", axis=axis)


def _carried(node: NodeProto) -> list[str]:
    """The inputs that can pass through it in INT8."""
    if node.op_type == "Add":
        return list(node.input)
    return node.input[:1] if node.op_type in ACTIVATIONS | MOVERS else []


def _output_axis(layer: NodeProto) -> int:
    transposed = any(each.name == "transB" and each.i for each in layer.attribute)
    return 0 if layer.op_type == "Conv" or transposed else 1


class _Edit:
    """A copy of a model whose nodes are listed afresh."""

    def __init__(self, source: ModelProto) -> None:
        self._model = ModelProto()
        self._model.CopyFrom(source)
        self.original_nodes = list(self._model.graph.node)
        self.weights = stored_tensors(self._model.graph)
        self.nodes: list[NodeProto] = []
        self._constants = {tensor.name: tensor for tensor in self._model.graph.initializer}

    def array(self, name: str) -> np.ndarray:
        return to_array(self.weights[name])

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
