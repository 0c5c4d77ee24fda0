"""Child processes that run our own code."""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = _MFD_CLOEXEC = 1


def python_command(module: str, function: str, *arguments: object) -> list[str]:
    """A command that calls `function()`, with the arguments as `sys.argv[1:]`.

    The child imports from where this process does. `python -m` would look in the working folder
    first, where a user's own calibration.py can lie.
    """
    folders = [folder for folder in sys.path if folder]
    program = f"import sys; sys.path[:] = {folders!a}; import {module}; {module}.{function}()"
    return [sys.executable, "-c", program, *map(str, arguments)]


def memory_file(content: bytes | bytearray = b"", name: str = "gazed") -> int:
    """The descriptor of a file that needs no writable folder, at its start."""
    libc = ctypes.CDLL(None, use_errno=True)  # conda's Python has no os.memfd_create
    if (descriptor := libc.memfd_create(name.encode(), _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return descriptor


def end_with_parent(by: int = signal.SIGKILL) -> None:
    """The kernel does it, once the thread that started this process ends, even to a hung one."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, by)
