"""What joins the two processes: a socket for messages, and shared memory for frames.

The fast process makes both and keeps them across restarts of the side process. It never waits:
what does not fit is dropped and counted. A frame is announced on the socket after it is written,
and that system call orders the memory on ARM too.
"""

import ctypes
import mmap
import os
import socket
from contextlib import suppress
from typing import Any

import msgpack
import numpy as np

from edge.core.errors import describe
from edge.core.frame import Frame
from firmware_bridge.sample import CameraName, EyeSample, EyeState, GazeSample, NoGaze

RING_BYTES = 32 * 2**20  # half a second of two 400×400 eyes; pages that stay unused cost nothing
SHALLOW_BYTES = 2 * 2**20  # of it, unless every frame is wanted
SOCKET_BYTES = 2**20
MAX_MESSAGE_BYTES = 128 * 1024


class Board(ctypes.Structure):
    """Words that one process writes and the other may read at any time."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "start_ns",  # when files begin to play; 0 until that is decided
            "heartbeat",
            "wants_left",
            "wants_right",
            "wants_every_frame",
            "scene_opened",
            "scene_frame",  # -1 before the first
            "scene_due_ns",
            "ring_read",
        )
    )


class Link:
    """One process's end."""

    def __init__(self, channel: socket.socket, memory_fd: int) -> None:
        self.channel, self.memory_fd = channel, memory_fd
        self.dropped = 0
        memory = mmap.mmap(memory_fd, mmap.PAGESIZE + RING_BYTES)
        self.board = Board.from_buffer(memory)
        self._ring = np.frombuffer(memory, np.uint8, RING_BYTES, mmap.PAGESIZE)
        self._inbox = memoryview(bytearray(MAX_MESSAGE_BYTES))
        self._written = 0  # positions only grow; their place in the ring is modulo its size
        self._oldest = 0

    @classmethod
    def create(cls) -> tuple["Link", socket.socket]:
        """The fast process's end, and the socket for the other."""
        near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
        memory_fd = ctypes.CDLL(None).memfd_create(b"gazed", 0)  # conda's `os` lacks it
        os.ftruncate(memory_fd, mmap.PAGESIZE + RING_BYTES)
        return cls(near, memory_fd), far

    def send(self, *message: Any) -> bool:
        try:
            packed = msgpack.packb(message, default=_plain, unicode_errors="surrogateescape")
            self.channel.send(packed, socket.MSG_DONTWAIT)
        except OSError:
            self.dropped += 1
            return False
        return True

    def receive(self) -> tuple[Any, ...] | None:
        """The next message, if one is waiting. Raises EOFError once the other end has closed."""
        try:
            size = self.channel.recv_into(self._inbox, 0, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None
        except ConnectionError:
            size = 0
        if not size:
            raise EOFError
        return msgpack.unpackb(self._inbox[:size], use_list=False, unicode_errors="surrogateescape")

    def fail(self, error: Exception) -> None:
        """Asks the fast process to end the run with this error."""
        module = error.name if isinstance(error, ModuleNotFoundError) else None
        self.send("failed", describe(error), module)

    def send_sample(self, sample: GazeSample) -> None:
        self.send("sample", *_fields_of(sample))

    def send_frame(self, camera: CameraName, frame: Frame) -> None:
        """A reader that is behind, and only wants to look now and then, is not sent it."""
        pixels, jpeg = frame.pixels, frame.jpeg or b""
        size = pixels.size + len(jpeg)
        start = self._written
        read = max(self.board.ring_read, self._oldest)
        if (
            read != start
            and start % RING_BYTES > SHALLOW_BYTES
            and not self.board.wants_every_frame
        ):
            return
        if read == start or start % RING_BYTES + size > RING_BYTES:
            start += -start % RING_BYTES  # back to the first pages, which are still in the cache
        if read == self._written:
            read = self._oldest = start
        if start + size - read > RING_BYTES:
            self.dropped += 1
            return
        space = self._ring[start % RING_BYTES :][:size]
        space[: pixels.size].reshape(pixels.shape)[:] = pixels
        space[pixels.size :] = np.frombuffer(jpeg, np.uint8)
        times = frame.capture_ns, frame.arrival_ns, frame.sequence
        if self.send("frame", camera, start, pixels.shape, len(jpeg), *times):
            self._written = start + size
        elif self._oldest == start:
            self._written = start

    def read_frame(self, start: int, shape: tuple[int, ...], jpeg_bytes: int, *times: int) -> Frame:
        """Copies out the frame that a message announced, and frees its space."""
        size = int(np.prod(shape))
        space = self._ring[start % RING_BYTES :][: size + jpeg_bytes]
        pixels, jpeg = space[:size].reshape(shape).copy(), space[size:].tobytes()
        self.board.ring_read = start + size + jpeg_bytes
        capture_ns, arrival_ns, sequence = times
        return Frame(pixels, capture_ns, arrival_ns, sequence, jpeg or None)

    def hang_up(self) -> None:
        """The other end reads what is still waiting, and then the end."""
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.channel.close()
        os.close(self.memory_fd)


def read_sample(*fields: Any) -> GazeSample:
    named = dict(zip(GazeSample.__slots__, fields, strict=True))
    named["reason"] = named["reason"] and NoGaze(named["reason"])
    for eye in ("left", "right"):
        if found := named[eye]:
            named[eye] = EyeSample(EyeState(found[0]), *found[1:])
    return GazeSample(**named)


def _fields_of(record: GazeSample | EyeSample) -> list[Any]:
    return [getattr(record, name) for name in record.__slots__]


def _plain(value: EyeSample | np.generic) -> Any:
    return _fields_of(value) if isinstance(value, EyeSample) else value.item()
