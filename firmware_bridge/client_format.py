"""What the daemon sends to its client: samples as on a serial line, and frames with theirs."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from firmware_bridge import wire
from firmware_bridge.sample import GazeSample

CLOCK_HEADER = "Gazed-Clock"  # when the request came and when the answer left, in nanoseconds
_FRAME = struct.Struct("<qqIHHII")


class PackedFrame(NamedTuple):
    capture_ns: int  # the camera's own, by which the next frames are asked for
    exposure_ns: int  # on the eyes' clock, which a scene camera's times may lag
    number: int
    width: int
    height: int
    samples: bytes  # the nearest one, or none
    jpeg: bytes

    def packed(self) -> bytes:
        return b"".join([_FRAME.pack(*self[:5], *map(len, self[5:])), *self[5:]])


def pack_sample(sample: GazeSample) -> bytes:
    return b"".join(map(wire.frame, [*wire.encode_channels(sample), wire.encode(sample)]))


def unpack_samples(data: bytes) -> list[GazeSample]:
    decoder = wire.StreamDecoder()
    samples = [it for it in decoder.feed(data) if isinstance(it, GazeSample)]
    if decoder.damaged:
        raise ValueError(f"the headset sent {decoder.last_problem}")
    return samples


def unpack_frames(data: bytes) -> Iterator[PackedFrame]:
    start = 0
    while start < len(data):
        first = start + _FRAME.size
        header = data[start:first].ljust(_FRAME.size)
        capture_ns, exposure_ns, number, width, height, *lengths = _FRAME.unpack(header)
        middle, start = first + lengths[0], first + sum(lengths)
        if start > len(data):
            raise ValueError(
                "the headset sent a damaged frame; install the same gazed at both ends"
            )
        parts = data[first:middle], data[middle:start]
        yield PackedFrame(capture_ns, exposure_ns, number, width, height, *parts)
