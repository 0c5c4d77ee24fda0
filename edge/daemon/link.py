"""What joins the two processes: a socket for messages, and shared memory for frames.

The fast process makes both and keeps them across restarts of the side process. It never waits:
what does not fit is dropped whole, and counted. A frame is announced on the socket after it is
written, and that system call orders the memory on ARM too.
"""

import ctypes
import math
import mmap
import os
import socket
import struct
from contextlib import suppress
from functools import cache
from typing import Any, get_args

import msgpack
import numpy as np
from pydantic import BaseModel, TypeAdapter

from edge.cameras.frame import JpegFrame
from edge.core.frame import Frame
from edge.core.processes import memory_file
from edge.daemon.messages import FramePlaced, Message
from firmware_bridge.sample import CameraName

RING_BYTES = 32 * 2**20  # half a second of two raw 400×400 eyes; unused pages cost nothing
SHALLOW_BYTES = 2 * 2**20  # the most of it, unless every frame is wanted
SHALLOW_FRAMES, SMALL_FRAME_BYTES = 16, 2**14  # and less for small frames
SOCKET_BYTES = 2**20
INLINE_BYTES = 32 * 1024  # a longer message travels as an attached file in memory
_DESCRIPTOR = struct.Struct("i")
_KINDS = get_args(Message)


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

    def __init__(self, channel: socket.socket, memory_fd: int, waits: bool = True) -> None:
        self._flags = 0 if waits else socket.MSG_DONTWAIT
        self.channel, self.memory_fd = channel, memory_fd
        self.dropped = 0
        memory = mmap.mmap(memory_fd, mmap.PAGESIZE + RING_BYTES)
        self.board = Board.from_buffer(memory)
        self._ring = np.frombuffer(memory, np.uint8, RING_BYTES, mmap.PAGESIZE)
        self._inbox = memoryview(bytearray(INLINE_BYTES))
        self._written = 0  # positions only grow; their place in the ring is modulo its size
        self._oldest = 0

    @classmethod
    def create(cls) -> tuple["Link", socket.socket]:
        """The fast process's end, and the socket for the other."""
        near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
        memory_fd = memory_file()
        os.ftruncate(memory_fd, mmap.PAGESIZE + RING_BYTES)
        return cls(near, memory_fd, waits=False), far

    def send(self, message: Message) -> None:
        tagged = _KINDS.index(type(message)), message
        packed = msgpack.packb(tagged, default=_plain, unicode_errors="surrogateescape")
        try:
            if len(packed) <= INLINE_BYTES:
                self.channel.send(packed, self._flags)
                return
            with open(memory_file(packed), "rb") as file:  # one packet still: whole or not at all
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, _DESCRIPTOR.pack(file.fileno())
                self.channel.sendmsg([b"attached"], [rights], self._flags)
        except OSError:
            self.dropped += 1

    def receive(self) -> Message | None:
        """The next message, if one is waiting. Raises EOFError once the other end has closed."""
        space = socket.CMSG_SPACE(_DESCRIPTOR.size)
        try:
            size, attached, *_ = self.channel.recvmsg_into(
                [self._inbox], space, socket.MSG_DONTWAIT
            )
        except BlockingIOError:
            return None
        except ConnectionError:
            size = 0
        if not size:
            raise EOFError
        packed: bytes | memoryview = self._inbox[:size]
        if attached:
            with open(_DESCRIPTOR.unpack(attached[0][2])[0], "rb") as file:
                packed = file.read()
        tag, fields = msgpack.unpackb(packed, unicode_errors="surrogateescape")
        return _reader(tag).validate_python(fields)

    def send_frame(self, camera: CameraName, frame: Frame) -> None:
        """A reader that is behind, and only wants to look now and then, is not sent it.

        A camera's JPEG goes in place of its pixels: it is a tenth of their size, and most frames
        are only stored or passed over.
        """
        shape, jpeg = frame.pixels.shape, frame.jpeg or b""
        content = np.frombuffer(jpeg, np.uint8) if jpeg else frame.pixels
        size = content.size
        start = self._written
        read = max(self.board.ring_read, self._oldest)
        shallow = min(SHALLOW_BYTES, SHALLOW_FRAMES * max(size, SMALL_FRAME_BYTES))
        if read != start and start % RING_BYTES > shallow and not self.board.wants_every_frame:
            return
        if read == start or start % RING_BYTES + size > RING_BYTES:
            start += -start % RING_BYTES  # back to the first pages, which are still in the cache
        if read == self._written:
            read = self._oldest = start
        if start + size - read > RING_BYTES:
            self.dropped += 1
            return
        self._ring[start % RING_BYTES :][:size].reshape(content.shape)[:] = content
        times, dropped = (frame.capture_ns, frame.arrival_ns, frame.sequence), self.dropped
        self.send(FramePlaced(camera, start, shape, len(jpeg), *times))
        if self.dropped == dropped:
            self._written = start + size
        elif self._oldest == start:
            self._written = start

    def read_frame(self, placed: FramePlaced) -> Frame:
        """Copies out the frame that a message announced, and frees its space."""
        size = placed.jpeg_bytes or math.prod(placed.shape)
        content = self._ring[placed.start % RING_BYTES :][:size].copy()
        self.board.ring_read = placed.start + size
        times = placed.capture_ns, placed.arrival_ns, placed.sequence
        if placed.jpeg_bytes:
            return JpegFrame(content.tobytes(), *times, colour=len(placed.shape) > 2)
        return Frame(content.reshape(placed.shape), *times)

    def hang_up(self) -> None:
        """The other end reads what is still waiting, and then the end."""
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.channel.close()
        os.close(self.memory_fd)


@cache
def _reader(tag: int) -> TypeAdapter:
    return TypeAdapter(_KINDS[tag])


def _plain(value: Any) -> Any:
    if (names := getattr(value, "__dataclass_fields__", None)) is not None:
        return {name: getattr(value, name) for name in names}
    return value.model_dump() if isinstance(value, BaseModel) else value.item()
