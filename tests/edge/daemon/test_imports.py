"""Each process holds in memory all that it imports."""

import subprocess
import sys

import pytest

FAST = "from edge import cli; cli.main.get_command(None, 'run'); import edge.daemon.fast.runtime"
SIDE = "import edge.daemon.side.loop"
UNUSED = {"aiohttp", "importlib.metadata", "numpy.ma", "numpy.random", "onnx", "PIL", "ssl"}


@pytest.mark.parametrize(
    ("program", "unused"), [(FAST, UNUSED), (SIDE, UNUSED | {"google.protobuf", "onnxruntime"})]
)
def test_a_process_imports_no_large_package_that_it_does_without(program, unused):
    def modules(program):
        command = [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"]
        return set(subprocess.check_output(command, text=True).split())

    assert not unused & (modules(program) - modules("import cv2, numpy"))
