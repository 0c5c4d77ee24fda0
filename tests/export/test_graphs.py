from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from edge.inference.checks import probe_images
from edge.inference.onnx_runner import OnnxRunner
from export.graphs import last_layers, layers, to_fp16, to_int8
from export.quantize import input_ranges
from tests.export.networks import save_models, small_network

MODEL = small_network()
INPUTS = list(probe_images((1, 16, 16))[:, None])


def relative_error(model):
    """Unlike ONNX Runtime on a CPU, the reference evaluator computes in FP16."""
    expected, found = (
        ReferenceEvaluator(each).run(None, {"images": np.concatenate(INPUTS)})[0]
        for each in (MODEL, model)
    )
    return np.abs(found - expected).max() / np.abs(expected).max()


def test_layers():
    assert list(layers(MODEL)) == ["stem", "branch", "hidden", "head"]
    assert last_layers(MODEL) == {"head"}


def test_fp16_casts_only_on_the_way_in_and_out():
    model = to_fp16(MODEL, ["stem", "branch", "hidden"])
    onnx.checker.check_model(model, full_check=True)
    casts = [node.attribute[0].i for node in model.graph.node if node.op_type == "Cast"]
    assert casts == [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.FLOAT]
    assert 0 < relative_error(model) < 0.005


def test_int8_has_the_form_that_tensorrt_wants():
    model = to_int8(MODEL, input_ranges(MODEL, INPUTS))
    onnx.checker.check_model(model, full_check=True)
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    counts = Counter(node.op_type for node in model.graph.node)
    assert (counts["QuantizeLinear"], counts["DequantizeLinear"]) == (4, 8)
    for node in model.graph.node:
        if node.op_type.endswith("uantizeLinear"):
            scale, zero = stored[node.input[1]], stored[node.input[2]]
            assert (scale > 0).all() and zero.dtype == np.int8 and not zero.any()
    assert stored["bias"].dtype == np.float32
    assert [len(stored[f"{name}/weights_scale"]) for name in layers(MODEL)] == [8, 8, 16, 3]


def test_ranges_follow_the_inputs(tmp_path):
    ranges = input_ranges(MODEL, INPUTS)
    assert ranges["stem"] == pytest.approx(np.max(INPUTS) / 255, rel=0.12)
    runner = OnnxRunner(save_models(tmp_path, to_int8(MODEL, ranges)) / "small.onnx")
    expected = ReferenceEvaluator(MODEL).run(None, {"images": np.concatenate(INPUTS)})[0]
    errors = np.concatenate([runner.run(image).copy() for image in INPUTS]) - expected
    assert (np.abs(errors).mean(axis=0) < 0.1 * expected.std(axis=0)).all()
