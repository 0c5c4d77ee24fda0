"""Imports ONNX Runtime so that it survives on an Arm machine with cores switched off.

Its cpuinfo library counts the cores that are online, but picks that many from all that are
present. ONNX Runtime then indexes a list of that length by their numbers, and aborts while its
library is still being loaded (microsoft/onnxruntime#24221). Most Orin power modes do this to it.

No setting reaches that code, and mounting over the list of present cores needs a privilege. So we
load a copy of the library, in memory, that reads a list of ours instead. The instruction set is
detected as before, from the kernel's hardware capabilities.
"""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from importlib.util import spec_from_loader
from pathlib import Path

from edge.core.processes import memory_file

LIBRARY = "onnxruntime.capi.onnxruntime_pybind11_state"
CORES = Path("/sys/devices/system/cpu")
PRESENT = b"/sys/devices/system/cpu/present\0"


def cores_to_show(folder: Path = CORES) -> str | None:
    """The online cores up to the first gap, such as "0-3", or None if the true list is safe."""
    try:
        present, online = ((folder / name).read_text() for name in ("present", "online"))
    except OSError:
        return None
    unbroken = re.match(r"0(-\d+)?", online)
    return unbroken[0] if unbroken and unbroken[0] != present.strip() else None


class _LibraryCopy:
    def __init__(self, cores: str) -> None:
        self._cores = cores

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        if name != LIBRARY or not (found := PathFinder.find_spec(name, path)) or not found.origin:
            return None
        library = bytearray(Path(found.origin).read_bytes())
        if (start := library.find(PRESENT)) < 0:
            return None
        # The old name's end stays, because the linker may share it with shorter strings.
        ours = _in_memory("present", f"{self._cores}\n".encode()).encode() + b"\0"
        library[start : start + len(ours)] = ours
        for bridge in Path(found.origin).parent.glob("libonnxruntime_providers_shared.so"):
            ctypes.CDLL(str(bridge))  # the copy would not find it beside itself
        return spec_from_loader(name, ExtensionFileLoader(name, _in_memory(name, library)))


def _in_memory(name: str, content: bytes | bytearray) -> str:
    """The path of a file that lasts as long as this process."""
    return f"/proc/self/fd/{memory_file(content, name)}"


@contextmanager
def _showing(cores: str | None) -> Iterator[None]:
    if cores:
        sys.meta_path.insert(0, finder := _LibraryCopy(cores))
    try:
        yield
    finally:
        if cores:
            sys.meta_path.remove(finder)


# Its later releases otherwise keep a device identifier, and report their use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
with _showing(cores_to_show() if platform.machine() == "aarch64" else None):
    import onnxruntime

__all__ = ["onnxruntime"]
__version__: str = onnxruntime.__version__
