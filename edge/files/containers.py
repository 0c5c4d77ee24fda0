"""Tells a video that was cut off or damaged from the sizes that its container declares.

Decoders just stop early, and frame counts mislead: edit lists and variable rates change them.
"""

import re
from pathlib import Path
from typing import BinaryIO

_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip")
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def declared_size(path: Path) -> int:
    """In bytes, for MP4, QuickTime, AVI and Matroska; 0 if the file does not say."""
    with path.open("rb") as file:
        head = file.read(128)
        if head.startswith(_MATROSKA):
            return _matroska_size(head)
        return _chain_size(file, path.stat().st_size)


def is_broken_avi(path: Path) -> bool:
    """Whether some chunk is not where the one before it ends, or belongs to no stream."""
    with path.open("rb") as file:
        head = file.read(12)
        if head[8:] != b"AVI ":
            return False
        at, end, streams = len(head), declared_size(path), 0
        while at + 8 <= end:
            file.seek(at)
            name, size = file.read(4), int.from_bytes(file.read(4), "little")
            streams += name == b"strh"
            if not _is_avi_chunk(name, streams):
                return True
            at += 12 if name in (b"RIFF", b"LIST") else 8 + size + size % 2
        return at > end + 1


def _is_avi_chunk(name: bytes, streams: int) -> bool:
    if data := re.fullmatch(rb"(\d\d)\w\w", name):
        return int(data[1]) < streams
    return bool(re.fullmatch(rb"[A-Za-z_][\w ]{3}", name)) and name[2:] not in (b"db", b"dc")


def _chain_size(file: BinaryIO, real_size: int) -> int:
    end = 0
    while end < real_size:
        file.seek(end)
        header = file.read(16)
        if header.startswith(b"RIFF"):
            size = int.from_bytes(header[4:8], "little")
            size = 0 if size == 0xFFFF_FFFF else size + 8  # left open by a live writer
        elif header[4:8] in _MP4_BOXES:
            size = int.from_bytes(header[:4], "big")
            size = int.from_bytes(header[8:], "big") if size == 1 else size
        else:
            break
        if size < 8:
            break
        end += size
    return end


def _matroska_size(head: bytes) -> int:
    before, _, rest = head.partition(_SEGMENT)
    if not rest or not rest[0]:
        return 0
    digits = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * digits) - 1
    size = int.from_bytes(rest[:digits], "big") & unknown
    return 0 if size == unknown else len(before) + len(_SEGMENT) + digits + size
