"""A file of batches that only grows. It can be read meanwhile, and carried on after a crash."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgpack

MAX_BATCH_BYTES = 2**26
_HEAD = struct.Struct("<II")  # the batch's size and checksum


class Journal:
    """Each instance reads from the start. Lists come back as tuples."""

    def __init__(self, path: Path) -> None:
        self._file, self._read_bytes = path.open("a+b", buffering=0), 0

    def append(self, batch: Sequence[Any]) -> None:
        packed = msgpack.packb(batch, default=_plain, unicode_errors="surrogateescape")
        data = memoryview(_HEAD.pack(len(packed), zlib.crc32(packed)) + packed)
        while data:  # a disk that fills takes a part, and refuses only the rest
            data = data[self._file.write(data) :]

    def batches(self) -> Iterator[tuple[Any, ...]]:
        """The whole ones that it has not given yet."""
        while True:
            self._file.seek(self._read_bytes)
            if len(head := self._file.read(_HEAD.size)) < _HEAD.size:
                return
            size, checksum = _HEAD.unpack(head)
            packed = self._file.read(min(size, MAX_BATCH_BYTES))
            if not 0 < size == len(packed) or zlib.crc32(packed) != checksum:
                return
            self._read_bytes += _HEAD.size + size
            yield msgpack.unpackb(packed, use_list=False, unicode_errors="surrogateescape")

    def drop_unread(self) -> None:
        """After `batches`, that is whatever a crash has torn."""
        self._file.truncate(self._read_bytes)

    def close(self) -> None:
        self._file.close()


def _plain(value: Any) -> Any:
    return value.tolist()  # NumPy's numbers and arrays
