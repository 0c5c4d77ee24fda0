"""Reading a network's ONNX graph: its stored tensors, and the precision that they really have."""

import importlib.util
import math
import sys
from collections import Counter
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from google.protobuf.message import DecodeError


def _file_format() -> ModuleType:
    """ONNX's message classes alone. The whole package would add 0.4 s to every start."""
    name, package = "onnx.onnx_ml_pb2", importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if name not in sys.modules and spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)  # onnx will use this one too
        spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(name)


if TYPE_CHECKING:
    import onnx as proto
else:
    proto = _file_format()

LAYERS = {"Conv", "Gemm"}
ACTIVATIONS = {"Clip", "Relu"}
MOVERS = {"Flatten", "MaxPool", "Resize"}  # they make no value beyond those that they are given
INT8_MAX = 127
TYPE_CODES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "float16": 10}  # ONNX's
TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()}
PRECISION_OF = {"float16": "fp16", "int8": "int8", "uint8": "int8"}


def read_network(path: Path) -> proto.ModelProto:
    try:
        return proto.ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise ValueError(f"{path} is not a usable ONNX model: {error}") from error


def to_array(tensor: proto.TensorProto) -> np.ndarray:
    if tensor.raw_data and tensor.data_type in TYPE_NAMES:
        return np.frombuffer(tensor.raw_data, TYPE_NAMES[tensor.data_type]).reshape(tensor.dims)
    from onnx import numpy_helper

    return numpy_helper.to_array(tensor)


def to_tensor(name: str, values: np.ndarray) -> proto.TensorProto:
    code, data = TYPE_CODES[values.dtype.name], values.tobytes()
    return proto.TensorProto(name=name, data_type=code, dims=values.shape, raw_data=data)


def stored_tensors(graph: proto.GraphProto) -> dict[str, proto.TensorProto]:
    """Also under the aliases that torch gives to equal ones."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
        elif node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
    return stored


def weight_share(network: Path, precision: str) -> float:
    """The share of its convolution and dense weights that are in `precision`."""
    graph = read_network(network).graph
    stored, counts = stored_tensors(graph), Counter[str]()
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
        elif node.op_type in (*LAYERS, "MatMul") and (weights := stored.get(node.input[1])):
            kind = TYPE_NAMES.get(weights.data_type, "")
            counts[PRECISION_OF.get(kind, "fp32")] += math.prod(weights.dims)
    return counts[precision] / max(1, counts.total())
