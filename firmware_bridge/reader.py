"""The receiving end of a gaze stream."""

import math
import socket
import time
from collections import deque
from collections.abc import Iterator

from serial import Serial

from firmware_bridge import wire
from firmware_bridge.commands import Command, Reply
from firmware_bridge.sample import GazeSample
from firmware_bridge.serial_link import DEFAULT_BAUD, open_port
from firmware_bridge.udp import open_listener

WAIT_S = 0.05
MAX_PACKETS_A_SAMPLE = 32
MAX_REORDERING_NS = 1_000_000_000


class GazeReader:
    """Yields samples, and counts those that were `lost` and the packets that came `damaged`.

    Iteration ends after `timeout_s` without a sample, or never if that is None.
    """

    def __init__(self, link: socket.socket | Serial, timeout_s: float | None = None) -> None:
        self.lost = 0
        self.replies: deque[Reply] = deque(maxlen=64)
        self._link = link
        self._timeout_s = timeout_s
        self._decoder = wire.StreamDecoder()
        self._samples: deque[GazeSample] = deque()
        self._newest: GazeSample | None = None

    @classmethod
    def udp(cls, port: int, host: str = "", timeout_s: float | None = None) -> "GazeReader":
        """Listens on every interface, unless `host` names one."""
        return cls(open_listener(port, host), timeout_s)

    @classmethod
    def serial(
        cls, device: str, baud: int = DEFAULT_BAUD, timeout_s: float | None = None
    ) -> "GazeReader":
        return cls(open_port(device, baud, WAIT_S), timeout_s)

    @property
    def port(self) -> int:
        """The UDP port, which the system picks when asked for port 0."""
        return self._link.getsockname()[1]

    @property
    def damaged(self) -> int:
        return self._decoder.damaged

    @property
    def last_problem(self) -> str:
        """What was wrong with the latest damaged packet."""
        return self._decoder.last_problem

    def read(self, timeout_s: float | None = None) -> GazeSample | None:
        """The next sample, or None if none came in time."""
        deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        overtime = MAX_PACKETS_A_SAMPLE  # those that wait already must be read even with no time
        while not self._samples:
            messages = self._receive(min(max(deadline_s - time.monotonic(), 0), WAIT_S))
            for message in messages or ():
                if isinstance(message, GazeSample):
                    self._accept(message)
                elif isinstance(message, Reply):
                    self.replies.append(message)
            if time.monotonic() >= deadline_s:
                overtime -= 1
                if messages is None or not overtime:
                    break
        return self._samples.popleft() if self._samples else None

    def send(self, command: Command) -> None:
        """Its answers gather in `replies` as reading goes on."""
        if isinstance(self._link, socket.socket):
            raise ValueError("commands go over serial only; on a network, use the console")
        self._link.write(wire.DELIMITER + wire.frame(wire.encode(command)))

    def close(self) -> None:
        self._link.close()

    def __iter__(self) -> Iterator[GazeSample]:
        return self

    def __next__(self) -> GazeSample:
        if sample := self.read(self._timeout_s):
            return sample
        raise StopIteration

    def __enter__(self) -> "GazeReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive(self, wait_s: float) -> list[wire.Message] | None:
        """None if no byte came."""
        link = self._link
        if isinstance(link, socket.socket):
            link.settimeout(wait_s)
            try:
                return self._decoder.feed_packet(link.recv(0xFFFF))
            except (TimeoutError, BlockingIOError):
                return None
        try:
            data = link.read(link.in_waiting or int(wait_s > 0))
            return self._decoder.feed(data) if data else None
        except OSError as error:
            raise OSError(f"the serial port {link.port} has gone; check its cable") from error

    def _accept(self, sample: GazeSample) -> None:
        """Drops a datagram that was repeated or overtaken, but follows a sender that restarts."""
        if newest := self._newest:
            skipped = (sample.sequence - newest.sequence - 1) % 2**32
            overtaken = 0 <= newest.capture_ns - sample.capture_ns < MAX_REORDERING_NS
            if skipped < 2**31:
                self.lost += skipped
            elif overtaken and isinstance(self._link, socket.socket):
                return
        self._newest = sample
        self._samples.append(sample)
