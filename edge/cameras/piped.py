"""Cameras that another program reads, so that its crash or hang costs only a reopening."""

import fcntl
import os
import select
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress

from edge.cameras.pixels import Layout
from edge.cameras.stream import CHUNK_BYTES, StreamCamera
from edge.core.processes import python_command

START_TIMEOUT_S = 10.0
STOP_TIMEOUT_S = 6.0  # within the service's TimeoutStopSec
LOG_BYTES = 16384


class PipedCamera(StreamCamera):
    def __init__(self, command: Callable[[int], list[str]], layout: Layout, colour: bool) -> None:
        """`command` is given the descriptor to write frames to, as libraries print to stdout."""
        with ExitStack() as resources:
            self._log = resources.enter_context(tempfile.TemporaryFile())
            descriptor, write_end = os.pipe()
            try:
                self._keeper = resources.enter_context(self._launch(command, write_end))
            finally:
                os.close(write_end)
                resources.callback(os.close, descriptor)  # first, or a full pipe holds up the end
            super().__init__(descriptor, layout, colour)
            if self._poll.poll(START_TIMEOUT_S * 1000) == [(descriptor, select.POLLHUP)]:
                raise self.failure_to_start()
            self._resources = resources.pop_all()

    def failure_to_start(self) -> Exception:
        return OSError(self.why_ended())

    def printed(self) -> list[str]:
        return os.pread(self._log.fileno(), LOG_BYTES, 0).decode(errors="replace").splitlines()

    def close(self) -> None:
        """Waits until the program has let go of the camera."""
        self._resources.close()

    def _launch(self, command: Callable[[int], list[str]], write_end: int) -> subprocess.Popen:
        with suppress(OSError):  # a larger pipe saves wake-ups, where the system allows one
            fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
        arguments = write_end, STOP_TIMEOUT_S, *command(write_end)
        return subprocess.Popen(
            python_command("edge.cameras.keeper", "main", *arguments),
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[write_end],
            start_new_session=True,
        )
