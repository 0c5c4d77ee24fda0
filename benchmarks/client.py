"""The client's clock and pairing, through a slow network: python -m benchmarks.client

A real daemon runs the virtual headset. The client's clock is an hour off, and a relay on loopback
delays each message by a fixed time and a random one.
"""

import random
import socket
import threading
import time
from contextlib import closing, suppress
from itertools import islice
from urllib.parse import urlsplit

import click
import numpy as np

from benchmarks.daemon_rig import Daemon
from benchmarks.table import format_table
from firmware_bridge import GazeClient

OFFSET_S = 3600.25
SIM = "sim:eye_hz=47,scene_hz=10"  # so that exposures fall anywhere between the samples


def own_clock() -> float:
    return time.monotonic() + OFFSET_S


class SlowLink:
    """Relays connections to a port on loopback. `jitter_s` is the mean of an exponential delay."""

    def __init__(self, port: int, delay_s: float, jitter_s: float) -> None:
        self._port, self._delay_s, self._jitter_s = port, delay_s, jitter_s
        self._random = random.Random(0)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._listener.getsockname())
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in (near, far), (far, near):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError), source:
            while data := source.recv(1 << 20):
                time.sleep(self._delay_s + self._jitter_s * self._random.expovariate(1))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def measure(port: int, delay_ms: float, jitter_ms: float, frames: int) -> list[object]:
    with closing(SlowLink(port, delay_ms / 1e3, jitter_ms / 1e3)) as link:
        client = GazeClient(link.address, clock=own_clock)
        errors_ms, gaps_ms, numbers = [], [], []
        for frame in islice(client.frames(), frames):
            now_ns = time.monotonic_ns()
            errors_ms.append(abs(client.to_own_time(now_ns) - OFFSET_S - now_ns / 1e9) * 1e3)
            sampled_s = client.to_own_time(frame.sample.capture_ns) if frame.sample else np.inf
            gaps_ms.append(abs(sampled_s - frame.time_s) * 1e3)
            numbers.append(frame.number)
    missed = numbers[-1] - numbers[0] + 1 - len(numbers)
    figures = np.median(errors_ms), max(errors_ms), max(gaps_ms), missed
    return [f"{delay_ms:g} + {jitter_ms:g} ms", *figures]


@click.command(help=__doc__)
@click.option("--frames", type=click.IntRange(2), default=100, help="For each case.")
def main(frames: int) -> None:
    rows: list[list[object]] = [
        ["each way", "clock ms", "at worst", "frame to sample ms", "missed"]
    ]
    with closing(Daemon("--eye", SIM, "--scene", SIM, "--console", 0)) as daemon:
        port = urlsplit(daemon.ask("status")["console"]).port
        rows += [measure(port, *case, frames) for case in ((0, 0), (20, 2), (50, 5))]
    click.echo(format_table(rows, decimals=2))


if __name__ == "__main__":
    main()
