"""A stored graph, rewritten as it is opened into the form that ONNX Runtime runs fastest.

The stored form is the only one that TensorRT accepts: signed integers, and biases in float.
ONNX Runtime's quick kernels want unsigned integers, and biases in 32-bit integers.
"""

from collections.abc import Sequence

import numpy as np

from edge.models.graph import (
    INT8_MAX,
    LAYERS,
    MOVERS,
    proto,
    stored_tensors,
    to_array,
    to_tensor,
)

FLOAT = proto.TensorProto.FLOAT
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


def take_table(graph: proto.GraphProto) -> np.ndarray | None:
    """Removes the first steps, such as a logarithm, that depend on a pixel's value alone.

    Returns their result for each of the 256 values. The graph then takes those floats.
    """
    stored, source = stored_tensors(graph), graph.input[0]
    table, name = np.arange(256, dtype=np.float32), source.name
    taken: list[proto.NodeProto] = []
    while len(readers := [node for node in graph.node if name in node.input]) == 1:
        (node,) = readers
        if node.op_type == "Log":
            with np.errstate(all="ignore"):
                table = np.log(table)
        elif node.op_type in ARITHMETIC and (other := stored.get(node.input[1])) and not other.dims:
            table = ARITHMETIC[node.op_type](table, to_array(other))
        elif node.op_type != "Cast" or node.attribute[-1].i != FLOAT:
            break
        name, taken = node.output[0], [*taken, node]
    if len(taken) < 2 or name == graph.output[0].name:
        return None
    for node in taken:
        graph.node.remove(node)
    source.name, source.type.tensor_type.elem_type = name, FLOAT
    return table


def make_unsigned(graph: proto.GraphProto) -> None:
    """What is never negative gets all 256 steps of its range, and saturation does its ReLU."""
    _Unsigning(graph).apply()


class _Unsigning:
    def __init__(self, graph: proto.GraphProto) -> None:
        self._graph, self._stored = graph, stored_tensors(graph)
        self._makers = {node.output[0]: node for node in graph.node}
        self._scalings: dict[str, list[str]] = {}  # of the tensors that are now unsigned
        self._positive: set[str] = set()
        self._nodes: list[proto.NodeProto] = []

    def apply(self) -> None:
        for node in self._graph.node:
            if self._is_positive(node):
                self._positive.add(node.output[0])
            if node.op_type == "QuantizeLinear":
                self._rescale(node)
            elif node.op_type == "DequantizeLinear" and node.input[0] in self._scalings:
                node.input[1:] = self._scalings[node.output[0]] = self._scalings[node.input[0]]
            elif node.op_type in LAYERS and len(node.input) == 3:
                self._round_bias(node)
            self._nodes.append(node)
        read = {name for node in self._nodes for name in node.input} | {self._graph.output[0].name}
        del self._graph.node[:]
        self._graph.node.extend(node for node in self._nodes if read.intersection(node.output))

    def _is_positive(self, node: proto.NodeProto) -> bool:
        if node.op_type in {"QuantizeLinear", "DequantizeLinear", *MOVERS}:
            return node.input[0] in self._positive
        if node.op_type == "Add":
            return self._positive.issuperset(node.input)
        return self._ceiling(node) > 0

    def _ceiling(self, node: proto.NodeProto) -> float:
        """Of a ReLU, with or without one. Any other node gives 0."""
        if node.op_type == "Clip" and (limits := self._values(node.input[1:], 2)):
            return limits[1].item() if limits[0] == 0 else 0
        return np.inf if node.op_type == "Relu" else 0

    def _rescale(self, node: proto.NodeProto) -> None:
        if not (scaling := self._values(node.input[1:], 2)):
            return
        step, zero = scaling
        if step.ndim or zero.dtype != np.int8 or zero:
            return  # not from `gazed export`
        zero = np.array(128, np.uint8)
        if node.input[0] in self._positive:
            maker, largest = self._makers[node.input[0]], INT8_MAX * float(step)
            if self._ceiling(maker) > 0.999 * largest:
                node.input[0] = maker.input[0]
            step, zero = np.array(largest / 255, np.float32), np.array(0, np.uint8)
        name = node.output[0]
        node.input[1:] = self._scalings[name] = self._store(name, step=step, zero=zero)

    def _round_bias(self, layer: proto.NodeProto) -> None:
        source, weights = (self._makers.get(name) for name in layer.input[:2])
        if not (source and source.output[0] in self._scalings and weights and weights.input[1:]):
            return
        if parts := self._values([source.input[1], weights.input[1], layer.input[2]], 3):
            step = np.asarray(parts[0] * parts[1])
            bias = np.round(parts[2] / step)
            if bias.shape == step.shape and np.abs(bias).max() < 2**31:
                layer.input[2] = name = f"{layer.output[0]}/bias"
                inputs = self._store(name, integers=bias.astype(np.int32), step=step)
                node = proto.NodeProto(op_type="DequantizeLinear", input=inputs, output=[name])
                node.attribute.add(name="axis", i=0, type=proto.AttributeProto.INT)
                self._nodes.append(node)

    def _values(self, names: Sequence[str], count: int) -> list[np.ndarray]:
        """Empty unless `count` of them are stored."""
        found = [to_array(self._stored[name]) for name in names if name in self._stored]
        return found if len(found) == count else []

    def _store(self, owner: str, **arrays: np.ndarray) -> list[str]:
        tensors = [to_tensor(f"{owner}/{part}", values) for part, values in arrays.items()]
        self._graph.initializer.extend(tensors)
        self._stored.update((tensor.name, tensor) for tensor in tensors)
        return [tensor.name for tensor in tensors]
