import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from edge.inference import onnx_runner
from edge.inference.checks import probe_images
from edge.inference.cpu_graph import make_unsigned
from edge.inference.onnx_runner import OnnxRunner
from edge.inference.onnx_runtime import onnxruntime
from edge.models.manifest import EYE_MODELS, FACE_MODELS
from tests.export.networks import in_int8, save_models, small_network

NETWORKS = [*sorted(EYE_MODELS.glob("*.onnx")), *FACE_MODELS.glob("*.onnx")]
each_network = pytest.mark.parametrize("network", NETWORKS, ids=lambda path: path.stem)


def answers(network, **options):
    runner = OnnxRunner(network, **options)
    pairs = probe_images(runner.input_shape).reshape(-1, 2, *runner.input_shape)
    return np.concatenate([runner.run(pair).copy() for pair in pairs])


def int8_of(network):
    return network.parent / "int8" / network.name


@each_network
def test_the_table_changes_no_answer(network):
    assert answers(network) == pytest.approx(answers(network, as_stored=True), abs=2e-3)


@each_network
@pytest.mark.parametrize("guarded", [False, True])
def test_int8_is_nearer_to_fp32_than_its_stored_form_is(network, guarded, monkeypatch):
    if guarded:
        monkeypatch.setattr(onnx_runner, "int8_sums_overflow", lambda: True)
    exact = answers(network)
    rewritten, stored = (
        np.abs(answers(int8_of(network), as_stored=as_stored) - exact).mean()
        for as_stored in (False, True)
    )
    assert 0 < rewritten < stored < 0.05 * np.abs(exact).mean()


@each_network
def test_every_int8_layer_reaches_an_integer_kernel(network, tmp_path):
    model = onnx.load(int8_of(network))
    quantized = sum(node.output[0].endswith("weights_dq") for node in model.graph.node)
    make_unsigned(model.graph)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.optimized_model_filepath = 3, str(tmp_path / "run.onnx")
    onnx_runner._session(model, options)
    kernels = Counter(node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node)
    assert kernels["QLinearConv"] + kernels["QGemm"] == quantized > 5


def test_as_stored_is_the_arithmetic_that_onnx_defines(tmp_path):
    model = in_int8(small_network())
    network = save_models(tmp_path, model) / "small.onnx"
    model.opset_import[0].version = 19  # the reference knows no earlier Q/DQ
    (expected,) = ReferenceEvaluator(model).run(None, {"images": probe_images((1, 16, 16))})
    assert np.median(np.abs(answers(network, as_stored=True) - expected)) < 1e-3


def test_opening_a_network_does_not_load_the_onnx_package():
    program = (
        "import sys; from edge import EyeTracker; from edge.models.graph import proto; "
        f"EyeTracker(models={str(EYE_MODELS / 'int8')!r}); assert 'onnx' not in sys.modules; "
        "import onnx; assert onnx.ModelProto is proto.ModelProto"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
