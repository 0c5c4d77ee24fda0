"""A reader of each of the daemon's outputs, on a thread of its own."""

import math
import os
import socket
import struct
import threading
import tty
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from select import select
from typing import Any

import msgpack
import zmq

from firmware_bridge import GazeClient, GazeReader, GazeSample, wire
from firmware_bridge.commands import Command, Reply

WAIT_S, ANSWER_S = 0.2, 120.0
LSL_ON_LOOPBACK = """[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
ListenAddress = 127.0.0.1
[ports]
IPv6 = disable
[log]
level = -3
"""


class Listeners:
    """`heard` has what each output gave, by the microsecond of its capture."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.heard: dict[str, dict[int, Any]] = defaultdict(dict)
        self.osc_looks_deg: list[tuple[float, ...]] = []
        self.replies: list[Reply] = []
        self.errors: list[str] = []
        self._stack, self._stop = stack, threading.Event()
        self._udp = stack.enter_context(GazeReader.udp(0, "127.0.0.1"))
        self._osc = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._osc.bind(("127.0.0.1", 0))
        self._line, near = os.openpty()
        tty.setraw(near)
        for descriptor in (self._line, near):
            stack.callback(os.close, descriptor)
        self._zmq = zmq.Context()
        stack.callback(self._zmq.destroy, linger=0)
        self._console_port, self._pupil_port = _free_port(), _free_port()
        self._lsl_name = f"gazed-{os.getpid()}-{folder.name}"
        self.settings = (
            f'[udp]\ndestinations = ["127.0.0.1:{self._udp.port}"]\n'
            f'[serial]\ndevice = "{os.ttyname(near)}"\nchannels = true\n'
            f'[osc]\naddress = "127.0.0.1:{self._osc.getsockname()[1]}"\n'
            f"[console]\nport = {self._console_port}\n[pupil_api]\nport = {self._pupil_port}\n"
            f'[lsl]\nname = "{self._lsl_name}"\n'
        )
        self._follow(self._read_udp, self._read_serial, self._read_osc)

    def connect(self) -> None:
        """Once a daemon runs."""
        self.client = GazeClient(f"127.0.0.1:{self._console_port}", patience_s=ANSWER_S)
        self._follow(self._read_samples, self._read_frames, self._read_pupil_api, self._read_lsl)

    def send_serial(self, command: Command) -> None:
        os.write(self._line, wire.DELIMITER + wire.frame(wire.encode(command)))

    def ask_pupil_api(self, *frames: bytes) -> str:
        with self._zmq.socket(zmq.REQ) as requests:
            requests.linger = 0
            requests.connect(f"tcp://127.0.0.1:{self._pupil_port}")
            requests.send_multipart(frames)
            for _ in range(round(ANSWER_S / WAIT_S)):
                if requests.poll(round(1000 * WAIT_S)):
                    return requests.recv_string()
                if self._stop.is_set():
                    break
        raise TimeoutError(f"the Pupil API did not answer {frames[0]!r}")

    def stop(self) -> None:
        self._stop.set()

    def _follow(self, *readers: Callable[[], None]) -> None:
        def keep_reading(read: Callable[[], None]) -> None:
            try:
                while not self._stop.is_set():
                    read()
            except Exception as error:
                self.errors.append(f"{read.__name__}: {error!r}")

        for read in readers:
            thread = threading.Thread(target=keep_reading, args=[read])
            thread.start()
            self._stack.callback(thread.join)
        self._stack.callback(self.stop)

    def _note(self, output: str, sample: GazeSample) -> None:
        self.heard[output][round(sample.capture_ns / 1e3)] = sample

    def _read_udp(self) -> None:
        if sample := self._udp.read(WAIT_S):
            self._note("udp", sample)

    def _read_serial(self) -> None:
        decoder = wire.StreamDecoder()
        while not self._stop.is_set():
            data = os.read(self._line, 1 << 16) if select([self._line], [], [], WAIT_S)[0] else b""
            for message in decoder.feed(data):
                if isinstance(message, GazeSample):
                    self._note("serial", message)
                elif isinstance(message, Reply):
                    self.replies.append(message)

    def _read_osc(self) -> None:
        if select([self._osc], [], [], WAIT_S)[0]:
            message = self._osc.recv(256)
            if message.startswith(b"/tracking/eye/LeftRightPitchYaw"):
                self.osc_looks_deg.append(struct.unpack(">4f", message[-16:]))

    def _read_samples(self) -> None:
        for _, sample in self.client.samples(timeout_s=1):
            self._note("client", sample)
            if self._stop.is_set():
                return

    def _read_frames(self) -> None:
        for frame in self.client.frames(timeout_s=1):
            if frame.sample:
                self._note("client's frames", frame.sample)
            if self._stop.is_set():
                return

    def _read_pupil_api(self) -> None:
        """A new daemon has a new port, so it is asked for again after a silence."""
        with suppress(TimeoutError), self._zmq.socket(zmq.SUB) as topics:
            topics.connect(f"tcp://127.0.0.1:{self.ask_pupil_api(b'SUB_PORT')}")
            topics.subscribe(b"gaze.")
            while not self._stop.is_set() and topics.poll(1000):
                datum = msgpack.unpackb(topics.recv_multipart()[1])
                position = datum["norm_pos"] if datum["confidence"] else None
                self.heard["pupil_api"][round(datum["timestamp"] * 1e6)] = position

    def _read_lsl(self) -> None:
        import pylsl  # it reads LSLAPICFG as it is first used

        for info in pylsl.resolve_byprop("name", self._lsl_name, timeout=1):
            inlet = pylsl.StreamInlet(info, recover=False)
            with suppress(RuntimeError):  # the stream has gone with its process
                while not self._stop.is_set():
                    row, time_s = inlet.pull_sample(WAIT_S)
                    if row:
                        position = None if math.isnan(row[0]) else row[:2]
                        self.heard["lsl"][round(time_s * 1e6)] = position


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
