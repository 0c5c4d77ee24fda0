"""The world around a daemon under benchmark: its cameras, and those who receive its samples."""

import bisect
import math
import os
import socket
import struct
import time
import tty
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import cast

import numpy as np

from benchmarks import daemon_rig as rig
from firmware_bridge import GazeSample, wire

EYE_HZ, SCENE_HZ = 200, 30
SO_TIMESTAMPNS = 35


class Stage:
    """Plays the cameras, and receives what the daemon sends."""

    def __init__(
        self, jpegs: dict[str, list[bytes]], stack: ExitStack, eye_hz: int = EYE_HZ
    ) -> None:
        self._jpegs, self._eye_hz = jpegs, eye_hz
        self.cameras = {name: stack.enter_context(closing(rig.NetworkCamera())) for name in jpegs}
        self.udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.udp.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.udp.bind(("127.0.0.1", 0))
        self.udp.setblocking(False)
        self._line, port = os.openpty()
        stack.callback(os.close, self._line)
        stack.callback(os.close, port)
        tty.setraw(port)
        os.set_blocking(self._line, False)
        self.to_serial = ["--serial", os.ttyname(port)]
        self.to_udp = ["--udp", "{}:{}".format(*self.udp.getsockname())]
        self._tick = self._sent_ns = 0

    def play(self, seconds: float) -> dict[str, float]:
        sent_ns: list[int] = []
        packets: list[tuple[int, bytes]] = []
        due_s = time.monotonic()
        period_s = 1 / self._eye_hz
        for _ in range(round(seconds / period_s)):
            time.sleep(max(due_s - time.monotonic(), 0))
            packets += self._receive()
            parts = list(self._next_parts())
            self._sent_ns = time.monotonic_ns()
            for camera, part in parts:
                camera.write(part)
            sent_ns.append(self._sent_ns)
            due_s = max(due_s, self._sent_ns / 1e9 - 0.1 * period_s) + period_s  # never in a burst
        time.sleep(0.02)
        return _score(sent_ns, [*packets, *self._receive()])

    def watch(self, seconds: float) -> dict[str, float]:
        """For a daemon that plays files: a frame arrives when it is due."""
        packets: list[tuple[int, bytes]] = []
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s:
            time.sleep(0.02)
            packets += self._receive()
        first_ns, last_ns = (_sample(packet).capture_ns for _, packet in (packets[0], packets[-1]))
        return _score(list(range(first_ns, last_ns + 1, 10**9 // self._eye_hz)), packets)

    def stall(self) -> float:
        """Milliseconds from the last frames to a sample that reports all three cameras lost."""
        self.play(0.1)
        time.sleep(0.3)
        for wire_ns, packet in self._receive():
            if len(_sample(packet).lost_cameras) == len(self.cameras):
                return (wire_ns - self._sent_ns) / 1e6
        return math.inf

    def _next_parts(self) -> Iterator[tuple[rig.NetworkCamera, bytes]]:
        self._tick += 1
        for name, jpegs in self._jpegs.items():
            rate_hz = SCENE_HZ if name == "scene" else self._eye_hz
            index = self._tick * rate_hz // self._eye_hz
            if index != (self._tick - 1) * rate_hz // self._eye_hz:
                yield self.cameras[name], self.cameras[name].prepare(jpegs[index % len(jpegs)])

    def _receive(self) -> Iterator[tuple[int, bytes]]:
        with suppress(BlockingIOError):
            os.read(self._line, 4096)
        with suppress(BlockingIOError):
            while True:
                packet, [(_, _, stamp)], _, _ = self.udp.recvmsg(256, 64)
                seconds, nanoseconds = struct.unpack("ll", stamp)
                offset_ns = max(time.time_ns() - time.monotonic_ns() for _ in range(2))
                if packet[0] % 16 == wire.SAMPLE:  # its channels have come before it
                    yield seconds * 10**9 + nanoseconds - offset_ns, packet


def _sample(packet: bytes) -> GazeSample:
    return cast(GazeSample, wire.decode(packet))


def _score(sent_ns: list[int], packets: list[tuple[int, bytes]]) -> dict[str, float]:
    latencies_ms, eyes, valid = [], 0, 0
    for wire_ns, packet in packets:
        sample = _sample(packet)
        tick = bisect.bisect(sent_ns, sample.capture_ns) - 1
        if tick >= 0 and (sample.left or sample.right):
            latencies_ms.append((wire_ns - sent_ns[tick]) / 1e6)
            eyes += bool(sample.left) + bool(sample.right)
            valid += sample.valid
    p50, p99, most = np.percentile(latencies_ms or [np.nan], [50, 99, 100]).tolist()
    return {
        "rate_hz": 1e9 * (len(sent_ns) - 1) / max(sent_ns[-1] - sent_ns[0], 1),
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": most,
        "dropped_percent": 100 - 50 * eyes / len(sent_ns),
        "valid_percent": 100 * valid / len(sent_ns),
    }
