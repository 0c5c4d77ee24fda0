"""What cameras at the end of a pipe, a socket or a serial line have in common."""

import math
import mmap
import os
import select
import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from edge.cameras.clock import DeviceClock
from edge.cameras.pixels import Layout
from edge.core.frame import Frame

CHUNK_BYTES = 1 << 20
PAUSE_NS = 250_000_000
CATCH_UP_NS = 50_000_000
MAX_DRAIN_NS = 20_000_000


class Payload(NamedTuple):
    data: bytes
    stamp_ns: int = 0  # on the device's clock, if it has one
    missed: int = 0  # frames just before it that never reached the stream


class StreamCamera(ABC):
    """Reads all that has come and decodes only the newest frame."""

    def __init__(self, descriptor: int, layout: Layout, colour: bool) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor, self._layout, self._colour = descriptor, layout, colour
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        # Made once: the kernel would map and unmap so large a buffer for every read.
        self._chunk = memoryview(mmap.mmap(-1, CHUNK_BYTES, mmap.MAP_PRIVATE))
        self._clock = DeviceClock()
        self._sequence = -1
        self._awake_ns = time.monotonic_ns()
        self._stale_until_ns = 0

    @abstractmethod
    def split(self, data: bytes) -> list[Payload]:
        """The frames that these bytes complete."""

    @abstractmethod
    def why_ended(self) -> str:
        """The cause and the remedy, once the other end has gone."""

    @abstractmethod
    def close(self) -> None: ...

    def read(self, timeout_s: float) -> Frame | None:
        deadline_ns = time.monotonic_ns() + round(timeout_s * 1e9)
        newest, arrival_ns = None, 0
        while True:
            readable = self._wait(0 if newest else deadline_ns)
            now_ns = self._awake_ns
            if readable and (payloads := self.split(self._receive())):
                self._sequence += len(payloads) + sum(each.missed for each in payloads)
                newest, arrival_ns = payloads[-1], now_ns
            if now_ns < self._stale_until_ns:
                newest = None
            overdue = now_ns > deadline_ns + (MAX_DRAIN_NS if readable else 0)
            if newest and (overdue or not readable):
                return self._frame(newest, arrival_ns)
            if overdue:
                return None

    def _wait(self, deadline_ns: int) -> bool:
        """What piled up while this process was not reading looks fresh, and must be let go."""
        wait_ns = min(max(deadline_ns - time.monotonic_ns(), 0), PAUSE_NS // 4)
        readable = bool(self._poll.poll(math.ceil(wait_ns / 1e6)))
        now_ns = time.monotonic_ns()
        if readable and now_ns - self._awake_ns > PAUSE_NS:
            self._stale_until_ns = now_ns + CATCH_UP_NS
        self._awake_ns = now_ns
        return readable

    def _receive(self) -> bytes:
        try:
            data = bytes(self._chunk[: os.readv(self._descriptor, [self._chunk])])
        except BlockingIOError:
            return b""
        except OSError as error:
            raise OSError(self.why_ended()) from error
        if not data:
            raise OSError(self.why_ended())
        return data

    def _frame(self, payload: Payload, arrival_ns: int) -> Frame:
        data, stamp_ns, _ = payload
        capture_ns = self._clock.capture_ns(stamp_ns, arrival_ns)
        return self._layout.frame(data, self._colour, capture_ns, arrival_ns, self._sequence)
