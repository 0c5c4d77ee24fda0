"""ONNX to a TensorRT plan, on TensorRT 10, TensorRT 11 or TensorRT-RTX.

Only for the GPU's own process.
"""

import functools
import importlib
import logging
from pathlib import Path
from typing import Any

from edge.inference.cache import read_entry, write_entry

log = logging.getLogger(__name__)

OLDEST = (10, 0)
STRONG_TYPING_SINCE = (10, 12)
WORKSPACE_BYTES = 1 << 30  # a Jetson's GPU shares its memory with everything else
# By TensorRT's severity, from INTERNAL_ERROR to VERBOSE.
LEVELS = logging.ERROR, logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG


class TensorRt:
    """The bindings, with the one logger that TensorRT keeps for the life of a process."""

    def __init__(self, api: Any) -> None:
        self.api = api
        self.version = f"{api.__name__} {api.__version__}"
        number = tuple(int(part) for part in api.__version__.split(".")[:2])
        self.is_rtx = api.__name__ == "tensorrt_rtx"
        if not self.is_rtx and number < OLDEST:
            raise RuntimeError(f"{self.version} is too old; install JetPack 6.1 or later")
        self.strongly_typed = self.is_rtx or number >= STRONG_TYPING_SINCE
        errors: list[str] = []

        class Logger(api.ILogger):
            def log(self, severity: Any, message: str) -> None:
                log.log(LEVELS[int(severity)], "TensorRT: %s", message)
                if int(severity) <= int(api.ILogger.Severity.ERROR):
                    errors[:] = [*errors, message][:3]  # the first ones name the cause

        self.logger, self._errors = Logger(), errors

    def take_errors(self) -> str:
        """What TensorRT has complained of since the last call."""
        text = "; ".join(self._errors) or "no reason given"
        self._errors.clear()
        return " ".join(text.split())


@functools.cache
def load_tensorrt() -> TensorRt:
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            return TensorRt(importlib.import_module(name))
        except (ImportError, OSError) as error:
            if not (isinstance(error, ModuleNotFoundError) and error.name == name):
                # JetPack's TensorRT links to this library, but its package does not bring it.
                lacks_dla = "libnvdla_compiler" in str(error)
                remedy = "sudo apt install nvidia-l4t-dla-compiler" if lacks_dla else "reinstall it"
                raise RuntimeError(f"{name} does not load ({error}); {remedy}") from error
    raise RuntimeError(
        "TensorRT is not installed; on a Jetson run `sudo apt install nvidia-jetpack` and use a "
        "venv with --system-site-packages, elsewhere run `pip install tensorrt`"
    )


def build_plan(model: Path, batch: int, timing_file: Path | None = None) -> bytes:
    """A serialised engine for exactly `batch` images, in the precisions that the graph states.

    Only TensorRT-RTX can do this without a GPU. `timing_file` keeps the times of the kernels that
    were tried, so that other precisions and later weights build sooner.
    """
    tensorrt = load_tensorrt()
    trt = tensorrt.api
    tensorrt.take_errors()
    try:
        builder = trt.Builder(tensorrt.logger)
    except TypeError as error:  # how the bindings report a null pointer
        raise RuntimeError(f"TensorRT cannot start ({tensorrt.take_errors()})") from error
    strong = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(strong if tensorrt.strongly_typed else 0)
    parser = trt.OnnxParser(network, tensorrt.logger)
    if not parser.parse(model.read_bytes()):
        reasons = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise RuntimeError(f"TensorRT cannot read {model} ({reasons}); use `gazed export` on it")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    source, profile = network.get_input(0), builder.create_optimization_profile()
    shape = (batch, *tuple(source.shape)[1:])
    profile.set_shape(source.name, shape, shape, shape)
    config.add_optimization_profile(profile)
    if not tensorrt.strongly_typed:
        _follow_graph_types(trt, model, network, config)
    timing_cache = None
    if timing_file and not tensorrt.is_rtx:  # which times no kernels
        timing_cache = config.create_timing_cache(read_entry(timing_file) or b"")
    if timing_cache is not None and not config.set_timing_cache(timing_cache, False):
        timing_cache = None

    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeError(f"TensorRT cannot build {model} ({tensorrt.take_errors()})")
    if timing_file and timing_cache is not None:
        write_entry(timing_file, bytes(timing_cache.serialize()))
    return bytes(plan)


def _follow_graph_types(trt: Any, model: Path, network: Any, config: Any) -> None:
    """A weakly typed builder needs leave to use a precision, and would then use it anywhere."""
    import onnx

    graph = onnx.load(model).graph
    if any(node.op_type == "QuantizeLinear" for node in graph.node):
        config.set_flag(trt.BuilderFlag.INT8)
    elif any(weights.data_type == onnx.TensorProto.FLOAT16 for weights in graph.initializer):
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in map(network.get_layer, range(network.num_layers)):
            inputs = [layer.get_input(i) for i in range(layer.num_inputs)]
            types = {
                tensor.dtype for tensor in [*inputs, layer.get_output(0)] if tensor is not None
            }
            if inputs and types == {trt.float32}:
                layer.precision = trt.float32
                layer.set_output_type(0, trt.float32)
