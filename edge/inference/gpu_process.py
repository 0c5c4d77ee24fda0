"""The disposable process that holds TensorRT and CUDA, which may crash or hang at any call.

Requests and replies go through a socket, and pixels and values through shared memory.
"""

import json
import logging
import math
import mmap
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
import weakref
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from threading import Event
from typing import IO, Any

import numpy as np

from edge.core.errors import describe
from edge.core.processes import memory_file, python_command
from edge.inference.runner import MAX_BATCH

log = logging.getLogger(__name__)

SLOTS = MAX_BATCH + 1  # images in each launch: the eyes, and one whose answer is known
SHARED_BYTES = 64 << 20  # only the pages in use take memory
MESSAGE_BYTES = 1 << 16
LOG_BYTES = 1 << 16
DONE = b"\0"

# Waits are counted in ticks, so a pause of the whole machine is not taken for a hang.
TICK_S = 0.1
LAUNCH_S = 0.5
SILENCE_S = 60.0  # a builder at work logs all the time
REQUESTS_S = 540.0  # for all that one process is asked: three must fit into systemd's start
REPORT_IT = "`gazed doctor --report FILE` tries the GPU again, and gathers the details"


class Refusal(RuntimeError):
    """An error that the process reported and survived."""


def shared_arrays(
    memory: mmap.mmap, input_shape: tuple[int, ...], output_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Every engine uses the same place, as only one runs at a time."""
    images = np.frombuffer(memory, np.uint8, math.prod(input_shape))
    values = np.frombuffer(memory, np.float32, math.prod(output_shape), SHARED_BYTES // 2)
    return images.reshape(input_shape), values.reshape(output_shape)


class GpuProcess:
    """Every fault is a RuntimeError. The process ends when this object is closed or dropped, or
    when the thread that made it ends. Setting `stop` makes a request raise CancelledError.
    """

    def __init__(self, stop: Event | None = None) -> None:
        self.fault: str | None = None  # why the process is gone
        self.last_log = ""  # what it printed for the last request
        self._stop = stop or Event()
        self._requests_s = 0.0
        try:
            self._start()
        except OSError as error:
            cause = f"the GPU's process cannot start ({describe(error)})"
            raise RuntimeError(f"{cause}; {REPORT_IT}") from error

    def ask(self, request: str, doing: str, **arguments: Any) -> Any:
        """`request` is a method of the worker, and `doing` words it for an error."""
        start = size = self._log_size()
        self._send(json.dumps([request, arguments]).encode())
        silent_s = 0.0
        try:
            while True:
                if self._stop.is_set():
                    raise CancelledError
                if (reply := self._receive(doing)) is not None:
                    return self._unpack(reply)
                size, before = self._log_size(), size
                silent_s = silent_s + TICK_S if size == before else 0.0
                self._requests_s += TICK_S
                if silent_s >= SILENCE_S:
                    raise self._give_up(f"hung for {SILENCE_S:g} s while {doing}")
                if self._requests_s >= REQUESTS_S:
                    raise self._give_up(f"was still {doing} after {REQUESTS_S:g} s")
        finally:
            self.last_log = self._log_from(start)
            for warning in [*dict.fromkeys(re.findall("^WARNING (.*)", self.last_log, re.M))][:5]:
                log.warning("%s", warning)

    def launch(self, engine: int) -> None:
        """Starts an engine on the images in the shared memory. Call `finish` next."""
        self._send(engine.to_bytes(1, "little"))

    def finish(self, doing: str) -> None:
        for _ in range(round(LAUNCH_S / TICK_S)):
            if (reply := self._receive(doing)) is not None:
                if reply != DONE:
                    self._unpack(reply)
                return
        raise self._give_up(f"hung for {LAUNCH_S:g} s while {doing}")

    def close(self) -> None:
        self._end()

    def _start(self) -> None:
        with ExitStack() as handed_over:
            self._socket, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            handed_over.enter_context(far)
            # Python's own timeout would cost every launch another call, and its lock another turn.
            tick = struct.pack("ll", 0, round(TICK_S * 1e6))
            self._socket.setblocking(True)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, tick)
            memory_fd = memory_file()
            os.ftruncate(memory_fd, SHARED_BYTES)
            handed_over.callback(os.close, memory_fd)
            self.memory = mmap.mmap(memory_fd, SHARED_BYTES)
            self._log = tempfile.TemporaryFile("ab+")  # noqa: SIM115
            descriptors = far.fileno(), memory_fd
            self._process = subprocess.Popen(
                python_command("edge.inference.gpu_worker", "serve", os.getpid(), *descriptors),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is for the parent
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        self._end = weakref.finalize(self, _end, self._process, self._socket, self._log)

    def _send(self, message: bytes) -> None:
        if self.fault:
            raise RuntimeError(self.fault)
        with suppress(ConnectionError):  # the wait for the reply finds out why
            self._socket.send(message, socket.MSG_NOSIGNAL)

    def _receive(self, doing: str) -> bytes | None:
        """None after a tick of silence."""
        try:
            if reply := self._socket.recv(MESSAGE_BYTES):
                return reply
        except BlockingIOError:
            return None
        except ConnectionError:
            pass
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(TICK_S)
        status = self._process.returncode or 0
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise self._give_up(f"crashed while {doing} ({cause})")

    def _unpack(self, reply: bytes) -> Any:
        value, error = json.loads(reply)
        if error:
            # Without a remedy of its own, it ends with the library's words in brackets.
            raise Refusal(f"{error}; {REPORT_IT}" if error.endswith(")") else error)
        return value

    def _give_up(self, fate: str) -> RuntimeError:
        self._process.kill()
        self.fault = f"the GPU's process {fate}; {REPORT_IT}"
        return RuntimeError(self.fault)

    def _log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def _log_from(self, start: int) -> str:
        """Of a long one, both ends."""
        descriptor, size = self._log.fileno(), self._log_size() - start
        text = os.pread(descriptor, min(size, LOG_BYTES), start)
        if size > LOG_BYTES:
            half = LOG_BYTES // 2
            text = text[:half] + b"\n[...]\n" + os.pread(descriptor, half, start + size - half)
        return text.decode(errors="replace")


def _end(process: subprocess.Popen[bytes], channel: socket.socket, output: IO[bytes]) -> None:
    """The kernel frees the GPU's memory. A process that is stuck in the driver is left to it."""
    process.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    channel.close()
    output.close()
