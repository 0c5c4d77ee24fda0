"""A small network with a residual branch, shared weights and both kinds of layer."""

from collections import defaultdict

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from edge.models.manifest import network_path, read_manifest, write_manifest
from export.graphs import last_layers, layers, to_fp16, to_int8

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
small (uint8[n, 1, 16, 16] images) => (float[n, 3] values) {
    pixels = Cast<to = 1>(images)
    scaled = Div(pixels, white)
    stem = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(scaled, stem_w, bias)
    active = Relu(stem)
    same_bias = Identity(bias)
    branch = Conv<pads = [1, 1, 1, 1]>(active, branch_w, same_bias)
    joined = Add(active, branch)
    flat = Flatten(joined)
    hidden = Gemm(flat, hidden_w)
    head = Gemm<transB = 1>(hidden, head_w)
    values = Mul(head, white)
}
"""
SHAPES = {"stem_w": (8, 1, 3, 3), "branch_w": (8, 8, 3, 3), "bias": (8,)}
SHAPES |= {"hidden_w": (512, 16), "head_w": (3, 16)}


def small_network(seed=0):
    model, random = onnx.parser.parse_model(GRAPH), np.random.default_rng(seed)
    weights = {name: random.normal(0, 0.15, shape) for name, shape in SHAPES.items()}
    for name, values in {**weights, "white": np.array(255)}.items():
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


def in_int8(model, chosen=None):
    return to_int8(model, chosen or layers(model), defaultdict(lambda: 4.0))


def save_models(folder, model, precision="fp32", provenance=None):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, network_path(folder, "small"))
    write_manifest(folder, "default", ["small"], precision, provenance or {})
    return folder


def save_every_precision(folder):
    model = small_network()
    origin = {"export": {"source_sha256": read_manifest(save_models(folder, model)).sha256}}
    halved = to_fp16(model, layers(model).keys() - last_layers(model))
    save_models(folder / "fp16", halved, "fp16", origin)
    save_models(folder / "int8", in_int8(model), "int8", origin)
    return folder
