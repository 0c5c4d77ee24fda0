"""JPEG frames in a Matroska file (RFC 9559), laid out as a live stream so that it needs no ending.

OpenCV's writer cannot be flushed or given a frame's time, and the wheels of FFmpeg's Python
bindings bundle GPL encoders.
"""

import os
import struct
from typing import BinaryIO

TICK_NS = 1000
_OPEN_ENDED_SEGMENT = bytes.fromhex("18538067 01ffffffffffffff")
_KEY_FRAME_OF_TRACK_1 = bytes.fromhex("81 0000 80")


class MatroskaWriter:
    def __init__(self, file: BinaryIO, width: int, height: int) -> None:
        self._file = file
        self._first_ns: int | None = None
        self._end_ticks = 0
        document = _element(
            0x1A45DFA3,  # EBML
            _element(0x4282, b"matroska"),  # DocType
            _number(0x4287, 2),  # DocTypeVersion
            _number(0x4285, 2),  # DocTypeReadVersion
        )
        info = _element(
            0x1549A966,  # Info
            _number(0x2AD7B1, TICK_NS),  # TimestampScale
            _element(0x4D80, b"gazed"),  # MuxingApp
            _element(0x5741, b"gazed"),  # WritingApp
            _element(0x4489, struct.pack(">d", 1)),  # Duration, last so that it is easy to find
        )
        track = _element(
            0xAE,  # TrackEntry
            _number(0xD7, 1),  # TrackNumber
            _number(0x73C5, 1),  # TrackUID
            _number(0x83, 1),  # TrackType: video
            _element(0x86, b"V_MJPEG"),  # CodecID
            _element(0xE0, _number(0xB0, width), _number(0xBA, height)),  # Video
        )
        self._size = file.write(document + _OPEN_ENDED_SEGMENT + info)
        self._duration_offset = self._size - 8
        self._size += file.write(_element(0x1654AE6B, track))  # Tracks

    def add(self, jpeg: bytes, capture_ns: int) -> int:
        """Returns the offset in the file at which the JPEG begins."""
        if self._first_ns is None:
            self._first_ns = capture_ns
        ticks = max((capture_ns - self._first_ns) // TICK_NS, self._end_ticks)
        self._end_ticks = ticks + 1
        block = _element(0xA3, _KEY_FRAME_OF_TRACK_1, jpeg)  # SimpleBlock
        self._size += self._file.write(_element(0x1F43B675, _number(0xE7, ticks), block))  # Cluster
        return self._size - len(jpeg)

    def flush(self) -> None:
        """Also brings the duration up to date, without which players cannot seek."""
        self._file.flush()
        duration = struct.pack(">d", max(self._end_ticks, 1))
        os.pwrite(self._file.fileno(), duration, self._duration_offset)


def _element(identifier: int, *children: bytes) -> bytes:
    size = sum(map(len, children))
    head = identifier.to_bytes((identifier.bit_length() + 7) // 8, "big")
    return b"".join((head, (0x10 << 24 | size).to_bytes(4, "big"), *children))


def _number(identifier: int, value: int) -> bytes:
    return _element(identifier, value.to_bytes(8, "big"))
