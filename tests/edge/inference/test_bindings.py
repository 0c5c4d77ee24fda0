"""Every TensorRT name that gazed uses, looked up in NVIDIA's bindings of JetPack 6 and of 11.

The bindings are small, and import over empty stand-ins for TensorRT's libraries.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edge.inference import builder, engine

CLASS_OF_VARIABLE = {
    **dict.fromkeys(["trt", "api", "tensorrt.api"], ""),
    **dict.fromkeys(["context", "self._context"], "IExecutionContext."),
    "builder": "Builder.",
    "config": "IBuilderConfig.",
    "engine": "ICudaEngine.",
    "layer": "ILayer.",
    "network": "INetworkDefinition.",
    "parser": "OnnxParser.",
    "profile": "IOptimizationProfile.",
    "self._runtime": "Runtime.",
    "source": "ITensor.",
    "tensor": "ITensor.",
    "timing_cache": "ITimingCache.",
}
LOOK_UP = """
import json, operator, sys, tensorrt_bindings
operator.attrgetter(*json.load(sys.stdin))(tensorrt_bindings)
"""


def names_used(weak_typing):
    names = {"ParserError.desc"}
    for module in (builder, engine):
        for part in ast.parse(Path(module.__file__).read_text()).body:
            if weak_typing or getattr(part, "name", "") != "_follow_graph_types":
                paths = [ast.unparse(n) for n in ast.walk(part) if isinstance(n, ast.Attribute)]
                names |= {
                    owner + path[len(variable) + 1 :]
                    for path in paths
                    for variable, owner in CLASS_OF_VARIABLE.items()
                    if re.fullmatch(rf"{variable}(\.[A-Za-z]\w*)+", path)
                }
    return sorted(names)


@pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("nm")), reason="needs gcc")
@pytest.mark.parametrize(("version", "weak_typing"), [("10.3.0", True), ("11.4.0.106", False)])
def test_names_exist(tmp_path, version, weak_typing):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--retries=1", "--target", tmp_path]
    if subprocess.run([*pip, f"tensorrt-cu12-bindings=={version}"], capture_output=True).returncode:
        pytest.skip("the bindings cannot be installed here")
    bindings = tmp_path / "tensorrt_bindings/tensorrt.so"
    needed = subprocess.check_output(["nm", "-Duj", bindings], text=True).split()
    source = "".join(
        f"long {name}() {{ return 0; }}" for name in needed if not re.search("@|Py", name)
    )
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        name = f"lib{library}.so.{version.partition('.')[0]}"
        compiler = ["gcc", "-xc", "-shared", "-fPIC", "-nostartfiles", "-o", tmp_path / name, "-"]
        subprocess.run(compiler, input=source, text=True, check=True)

    names = names_used(weak_typing)
    assert len(names) > 30 and "IExecutionContext.execute_async_v3" in names
    result = subprocess.run(
        [sys.executable, "-c", LOOK_UP],
        input=json.dumps(names),
        env={**os.environ, "LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": tmp_path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
