"""The abort itself needs an Arm processor, so tests/export/first_boot.py shows that part."""

import os
import subprocess
import sys

import pytest

from edge.inference.onnx_runtime import cores_to_show


@pytest.mark.parametrize(
    ("present", "online", "shown"),
    [
        ("0-11", "0-7", "0-7"),
        ("0-11", "0-1", "0-1"),
        ("0-5", "0-1,3-5", "0-1"),
        ("0-5", "0,3-5", "0"),
        ("0-11", "0-11", None),
        ("0", "0", None),
    ],
)
def test_no_core_is_shown_whose_number_reaches_their_count(tmp_path, present, online, shown):
    (tmp_path / "present").write_text(f"{present}\n")
    (tmp_path / "online").write_text(f"{online}\n")
    assert cores_to_show(tmp_path) == shown


def test_a_system_without_the_lists_is_left_alone(tmp_path):
    assert cores_to_show(tmp_path) is None


TRACK = """
from edge import EyeTracker
from edge.simulator.headset import VirtualHeadset
print(EyeTracker().track(VirtualHeadset().pixels("right", 0)))
print("memfd:onnxruntime" in open("/proc/self/maps").read())
"""
ONE_OF_TWO_ARM_CORES = """
import pathlib, platform
lists = {"/sys/devices/system/cpu/present": "0-1", "/sys/devices/system/cpu/online": "0"}
read = pathlib.Path.read_text
pathlib.Path.read_text = lambda path, *a, **k: lists.get(str(path)) or read(path, *a, **k)
platform.machine = lambda: "aarch64"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these lists")
def test_the_copy_in_memory_gives_the_same_answers():
    usual, copied = (
        subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
        for code in (TRACK, ONE_OF_TWO_ARM_CORES + TRACK)
    )
    assert copied == [usual[0], "True"]


def test_onnx_runtime_keeps_no_identifier_and_no_reports(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("ORT")}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", "import edge.inference.onnx_runtime"], env=env, check=True
    )
    assert not list(tmp_path.iterdir())
