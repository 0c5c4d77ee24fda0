"""NVIDIA's own parser and builder, through TensorRT-RTX, which needs no GPU."""

from types import SimpleNamespace
from unittest.mock import Mock

import onnx
import pytest
from onnx import numpy_helper

from edge.inference.builder import TensorRt, _follow_graph_types, build_plan, load_tensorrt
from tests.export.networks import save_every_precision, save_models

trt = pytest.importorskip("tensorrt_rtx")


@pytest.fixture
def models(tmp_path):
    return save_every_precision(tmp_path)


@pytest.mark.parametrize("precision", [".", "fp16", "int8"])
def test_every_precision_compiles(models, precision):
    assert len(build_plan(models / precision / "small.onnx", batch=2)) > 10_000


def test_a_graph_that_tensorrt_refuses(models):
    model = onnx.load(models / "int8/small.onnx")
    zero = next(each for each in model.graph.initializer if each.name.endswith("active_zero"))
    zero.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(zero) + 3, zero.name))
    with pytest.raises(RuntimeError, match=r"cannot read .*zero point"):
        build_plan(save_models(models, model) / "small.onnx", batch=1)


@pytest.mark.parametrize(
    ("version", "strongly_typed"), [("10.3.0", False), ("10.13.3.9", True), ("11.4.1", True)]
)
def test_typing_follows_the_version(version, strongly_typed):
    api = SimpleNamespace(__name__="tensorrt", __version__=version, ILogger=trt.ILogger)
    assert TensorRt(api).strongly_typed == strongly_typed


def test_jetpack_6_0_is_too_old():
    with pytest.raises(RuntimeError, match=r"JetPack 6\.1"):
        TensorRt(SimpleNamespace(__name__="tensorrt", __version__="8.6.2"))


@pytest.mark.parametrize(
    ("precision", "flags", "pinned"),
    [(".", [], 0), ("int8", ["INT8"], 0), ("fp16", ["FP16", "PREFER_PRECISION_CONSTRAINTS"], 1)],
)
def test_weak_typing_keeps_decoding_in_fp32(models, precision, flags, pinned):
    model, tensorrt = models / precision / "small.onnx", load_tensorrt()
    builder = tensorrt.api.Builder(tensorrt.logger)
    network = builder.create_network(0)
    parser = tensorrt.api.OnnxParser(network, tensorrt.logger)
    assert parser.parse(model.read_bytes())
    parsed = list(map(network.get_layer, range(network.num_layers)))
    layers = [
        Mock(num_inputs=each.num_inputs, get_input=each.get_input, get_output=each.get_output)
        for each in parsed
    ]
    api, config = Mock(float32=tensorrt.api.float32), Mock()
    _follow_graph_types(
        api, model, Mock(num_layers=len(layers), get_layer=layers.__getitem__), config
    )

    assert [call.args[0] for call in config.set_flag.mock_calls] == [
        getattr(api.BuilderFlag, flag) for flag in flags
    ]
    in_fp32 = {each.get_output(0).name for each in layers if each.set_output_type.called}
    assert len(in_fp32 & {"scaled", "values"}) == 2 * pinned
    assert not any("fp16" in name for name in in_fp32)
