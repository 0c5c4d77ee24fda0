"""What the two processes ask of Python and of Linux."""

import ctypes
import gc
import importlib
import logging
import os
import platform
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2

SWITCH_INTERVAL_S = 0.0005  # Python's default lets one thread keep the lock for a whole frame
TURN_NS = 600_000  # under the kernel's default on any number of cores
SIDE_NICENESS = 2  # much more, and other programs would starve a recording
HEAP_BLOCK_BYTES = 2**20  # a larger block, or as much that is free, goes back to the system
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LIBC = ctypes.CDLL(None)
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}


def tune_process() -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    cv2.setNumThreads(0)  # OpenCV's pool spins on cores that the other process needs
    with suppress(AttributeError):  # only glibc has it
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # a heap for each thread would keep room for its frames


def settle_memory() -> None:
    """Once all is loaded."""
    gc.freeze()  # a full collection of all that was imported would take several frames
    release_memory()  # loading a network leaves megabytes of freed heap


def release_memory() -> None:
    with suppress(AttributeError):
        _LIBC.malloc_trim(0)


def hold_little_memory() -> None:
    """For the side process. Once glibc has seen a scene frame, it keeps room for two more."""
    with suppress(AttributeError):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, HEAP_BLOCK_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, HEAP_BLOCK_BYTES)


def import_web_server() -> None:
    """Alone, aiohttp would load every authority's certificate for a client that we never use."""
    own = {name: it for name, it in os.environ.items() if name == "SSL_CERT_FILE"}
    os.environ["SSL_CERT_FILE"] = os.devnull
    importlib.import_module("aiohttp")
    del os.environ["SSL_CERT_FILE"]
    os.environ |= own


def ask_for_short_turns() -> None:
    """From Linux 6.12, this thread and its later ones then get a busy core as soon as they wake.

    It needs no privilege and takes no greater share. Older kernels ignore it.
    """
    number = _SCHED_SETATTR.get(platform.machine()) if sys.maxsize > 2**32 else None
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, TURN_NS, 0, 0)
        _LIBC.syscall(number, 0, attributes, 0)


def lower_priority() -> None:
    """Linux keeps a priority for each thread. A batch thread never pre-empts when it wakes."""
    niceness = min(os.nice(0) + SIDE_NICENESS, 19)
    for thread in threads_of(os.getpid()):
        with suppress(OSError):  # it has just ended
            os.sched_setscheduler(thread, os.SCHED_BATCH, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, thread, niceness)


def threads_of(pid: int) -> list[int]:
    with suppress(OSError):  # it has ended
        return [*map(int, os.listdir(f"/proc/{pid}/task"))]
    return []


def children_of(pid: int) -> list[int]:
    children = []
    for thread in threads_of(pid):
        with suppress(OSError):
            children += Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
    return [*map(int, children)]


def cpu_seconds(pid: int) -> float:
    """Of all its threads. Zero once it has ended."""
    clock = ctypes.c_int()
    with suppress(OSError):
        if _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            return time.clock_gettime(clock.value)
    return 0.0


def is_working(pid: int) -> bool:
    """Whether any of its threads is running, or waiting for a core or a disk."""
    with suppress(OSError):  # a thread has just ended
        stats = (Path(f"/proc/{pid}/task/{it}/stat").read_bytes() for it in threads_of(pid))
        return any(stat.rpartition(b")")[2].split()[0] in b"RD" for stat in stats)
    return True
