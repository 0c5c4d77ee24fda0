import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from edge.inference.backends import choose_backend
from edge.inference.checks import probe_images
from edge.inference.onnx_runner import OnnxRunner
from edge.models.graph import weight_share
from edge.models.manifest import MANIFEST, read_manifest
from export.graphs import last_layers, layers, to_fp16, to_int8
from export.quantize import int8_layers, tensor_ranges
from tests.export.networks import in_int8, save_every_precision, save_models, small_network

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
    model = to_int8(MODEL, layers(MODEL), tensor_ranges(MODEL, INPUTS))
    onnx.checker.check_model(model, full_check=True)
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    rounded = [node.input[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    assert rounded == ["scaled", "active", "branch", "joined", "flat", "hidden"]
    for node in model.graph.node:
        if node.op_type.endswith("uantizeLinear"):
            scale, zero = stored[node.input[1]], stored[node.input[2]]
            assert (scale > 0).all() and zero.dtype == np.int8 and not zero.any()
    assert stored["bias"].dtype == np.float32
    assert [len(stored[f"{name}/weights_scale"]) for name in layers(MODEL)] == [8, 8, 16, 3]


def test_ranges_follow_the_inputs(tmp_path):
    ranges = tensor_ranges(MODEL, INPUTS)
    assert ranges["scaled"] == pytest.approx(np.max(INPUTS) / 255, rel=0.12)
    folder = save_models(tmp_path, to_int8(MODEL, layers(MODEL), ranges))
    runner = OnnxRunner(folder / "small.onnx")
    expected = ReferenceEvaluator(MODEL).run(None, {"images": np.concatenate(INPUTS)})[0]
    errors = np.concatenate([runner.run(image).copy() for image in INPUTS]) - expected
    assert (np.abs(errors).mean(axis=0) < 0.1 * expected.std(axis=0)).all()


def test_small_first_and_last_layers_stay_in_float(tmp_path):
    assert int8_layers(MODEL) == ["branch", "hidden"]
    folder = save_models(tmp_path, in_int8(MODEL, int8_layers(MODEL)), "int8")
    assert weight_share(folder / "small.onnx", "int8") == (576 + 8192) / (72 + 576 + 8192 + 48)
    assert read_manifest(folder).precision == "int8"


def test_a_mostly_float_folder_is_not_called_int8_but_opens_as_it(tmp_path):
    folder = save_every_precision(tmp_path) / "int8"
    origin = read_manifest(folder).provenance
    manifest = save_models(folder, in_int8(MODEL, ["stem", "branch"]), "int8", origin) / MANIFEST
    assert json.loads(manifest.read_text())["precision"] == "mixed"
    manifest.write_text(manifest.read_text().replace("mixed", "int8"))  # as 0.3.0 wrote it
    for models in (folder, tmp_path):
        backend = choose_backend("onnxruntime:int8", models)
        assert (backend.name, backend.models) == ("onnxruntime:mixed", folder)
