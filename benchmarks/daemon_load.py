"""The clients that load a daemon for benchmarks.daemon, in a process of their own.

They run until standard input closes, and then print how much they got done.
"""

import http.client
import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from edge.daemon.control_socket import ask
from firmware_bridge import GazeClient

LSL_ON_LOOPBACK = (
    "[multicast]\nResolveScope = machine\nMachineAddresses = {127.0.0.1}\n"
    "ListenAddress = 127.0.0.1\n[ports]\nIPv6 = disable\n[log]\nlevel = -2\n"
)
PAGE_HZ = 25
FLOOD_HZ = 1000

Client = Callable[
    [dict[str, Any], Path], Iterator[str]
]  # yields the name of each thing it has done


def open_page(status: dict[str, Any], _: Path) -> Iterator[str]:
    """Asks what the console's page asks."""
    page = http.client.HTTPConnection(urlsplit(status["console"]).netloc)
    while True:
        for path in ["/api/status"] + ["/api/live"] * 5:
            page.request("GET", path)
            response = page.getresponse()
            response.read()
            yield "page updates" if response.status == 200 else "page errors"
            time.sleep(1 / PAGE_HZ)


def calibrate(_: dict[str, Any], socket: Path) -> Iterator[str]:
    while True:
        with suppress(ValueError):  # the last one is still under way
            ask(socket, "start", procedure="calibrate")
            yield "calibrations"
        time.sleep(0.2)


def flood(status: dict[str, Any], _: Path) -> Iterator[str]:
    """Requests to the Pupil API, beside a subscriber that never reads."""
    import zmq

    context = zmq.Context()
    remote, stalled = context.socket(zmq.REQ), context.socket(zmq.SUB)
    remote.connect(f"tcp://127.0.0.1:{status['pupil_api']}")
    remote.send(b"SUB_PORT")
    stalled.rcvhwm, stalled.rcvbuf = 1, 4096
    stalled.connect(f"tcp://127.0.0.1:{remote.recv_string()}")
    stalled.subscribe(b"")
    due_s = time.monotonic()
    while True:
        remote.send(b"t")
        remote.recv()
        yield "Pupil requests"
        due_s += 1 / FLOOD_HZ
        time.sleep(max(due_s - time.monotonic(), 0))


def fetch_frames(status: dict[str, Any], _: Path) -> Iterator[str]:
    return ("scene frames" for _ in GazeClient(status["console"]).frames())


def fetch_samples(status: dict[str, Any], _: Path) -> Iterator[str]:
    return ("samples" for _ in GazeClient(status["console"]).samples())


def subscribe(status: dict[str, Any], _: Path) -> Iterator[str]:
    """To what PsychoPy and hmd-eyes do, and to the scene."""
    import zmq

    context = zmq.Context()
    remote, subscriber = context.socket(zmq.REQ), context.socket(zmq.SUB)
    remote.connect(f"tcp://127.0.0.1:{status['pupil_api']}")
    remote.send(b"SUB_PORT")
    subscriber.connect(f"tcp://127.0.0.1:{remote.recv_string()}")
    for topic in b"gaze.3d.", b"pupil.0.3d", b"pupil.1.3d", b"surfaces.", b"frame.world":
        subscriber.subscribe(topic)
    while True:
        if subscriber.recv_multipart()[0].startswith(b"surfaces."):
            yield "Pupil datums on the screen"


LOADS: dict[str, list[Client]] = {
    "console": [open_page, calibrate],
    "everything": [open_page, flood],
    "applications": [fetch_frames, fetch_samples, subscribe],
}


def main(load: str, socket: Path) -> None:
    os.nice(19)  # they stand for other machines
    status = ask(socket, "status")
    done: Counter[str] = Counter()
    for client in LOADS[load]:
        threading.Thread(target=done.update, args=(client(status, socket),), daemon=True).start()
    sys.stdin.read()
    print(json.dumps(dict(done)), flush=True)
    os._exit(0)  # the clients' threads never end


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
