"""Tells what sound cameras do to their JPEGs from damage. libjpeg warns of both alike.

A strict decoder tells only its first warning, so a habit would hide any damage after it. Each habit
is therefore taken out of a copy, and the copy is decoded strictly.
"""

import math
import re
import struct
from collections.abc import Callable

import simplejpeg

Decode = Callable[[bytes], str]  # returns its first warning, or nothing

SPARE_BYTES = 8  # of any kind, at the end of a run of blocks; damage leaves more
KEPT_FILLER = 2  # these could be the last of the picture
MOST_RUNS = 135  # one for each row of 1080p. Shorter runs lose a marker with any lost packet
_SEQUENTIAL_FRAMES, _SCAN, _QUANTIZATION, _RESTART_INTERVAL = (0xC0, 0xC1), 0xDA, 0xDB, 0xDD
_JFIF, _ADOBE = 0xE0, 0xEE
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")
_SCAN_MARKER = re.compile(rb"(\xff[\xd0-\xd7\xd9])")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_RESTARTS = [bytes([0xFF, kind]) for kind in range(0xD0, 0xD8)]
_PADDING = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_ODD_HEADER = re.compile("JFIF revision|SOS parameters|Adobe color transform")


def without_habits(jpeg: bytes, warning: str, decode: Decode) -> bytes:
    """A JPEG that is safe to decode leniently, and was the last that `decode` was given.

    Raises ValueError for damage.
    """
    if _only_the_end_is_padded(warning):
        return jpeg
    if not (_PADDING.search(warning) or _ODD_HEADER.search(warning)):
        raise ValueError(warning)
    segments, scan = _plain_header(jpeg)
    if (plain := b"".join([_START, *segments, scan])) != jpeg:
        warning = decode(plain)
    if not warning or _only_the_end_is_padded(warning):
        return plain
    if not _PADDING.search(warning):
        raise ValueError(warning)

    parts = _SCAN_MARKER.split(scan.partition(_END)[0] + _END)[:-1]
    headers = _header_of_each_run(segments)
    if parts[1::2] != [*(_RESTARTS[index % 8] for index in range(len(headers) - 1)), _END]:
        raise ValueError("part of it is missing")
    for header, run in zip(headers[:MOST_RUNS], parts[::2], strict=False):
        _check_run(header + _trimmed(run) + _END)
    return plain


def _check_run(jpeg: bytes) -> None:
    try:
        simplejpeg.decode_jpeg(jpeg, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as warning:
        if not _only_the_end_is_padded(str(warning)):
            raise


def _only_the_end_is_padded(warning: str) -> bool:
    """The commonest habit. Every block has been checked by then."""
    match = _PADDING.search(warning)
    return bool(match and match[2] == "d9" and int(match[1]) <= SPARE_BYTES)


def _plain_header(jpeg: bytes) -> tuple[list[bytes], bytes]:
    """Its segments, with no padding between them and no odd number in them, and what follows."""
    segments: list[bytes] = []
    end, kind, is_sequential = 2, 0, False
    while kind != _SCAN:
        if not (match := _SEGMENT.search(jpeg, end)):
            raise ValueError("its header is incomplete")
        gap = jpeg[end : match.start()]
        # Nothing else would show that the end of a table has been pushed out of it.
        if kind == _QUANTIZATION and len(gap) > SPARE_BYTES and len(set(gap)) > 1:
            raise ValueError("its header is damaged")
        kind = match[1][0]
        end = match.end() + int.from_bytes(jpeg[match.end() : match.end() + 2], "big")
        segment = jpeg[match.start() : end]
        is_sequential |= kind in _SEQUENTIAL_FRAMES
        if kind == _JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\1" + segment[10:]
        elif kind == _ADOBE and segment[4:9] == b"Adobe" and segment[15:16] > b"\1":
            segment = segment[:15] + b"\1" + segment[16:]
        elif kind == _SCAN and is_sequential:
            segment = segment[:-3] + bytes([0, 63, 0])
        segments.append(segment)
    return segments, jpeg[end:]


def _header_of_each_run(segments: list[bytes]) -> list[bytes]:
    """Restart markers divide a picture into runs of blocks. These make each a picture by itself."""
    by_kind = {segment[1]: segment for segment in segments}
    frame = next((by_kind[kind] for kind in _SEQUENTIAL_FRAMES if kind in by_kind), b"")
    interval = int.from_bytes(by_kind.get(_RESTART_INTERVAL, b"")[4:], "big")
    header = b"".join([_START, *segments])
    if not interval or len(frame) < 13:
        return [header]
    height, width, planes = struct.unpack_from(">HHB", frame, 5)
    sampling = frame[11::3] if planes > 1 else b"\x11"
    across, down = max(it >> 4 or 1 for it in sampling), max(it & 15 or 1 for it in sampling)
    in_a_row = -(-width // (8 * across))
    whole_runs, rest = divmod(in_a_row * -(-height // (8 * down)), interval)

    def header_of(units: int) -> list[bytes]:
        columns = math.gcd(units, in_a_row)
        sides = (min(it, 0xFFFF) for it in (units // columns * 8 * down, columns * 8 * across))
        return [header.replace(frame, frame[:5] + struct.pack(">HH", *sides) + frame[9:])]

    return header_of(interval) * whole_runs + header_of(rest) * bool(rest)


def _filler(run: bytes) -> int:
    """How many of its last bytes are zeros, or one other value repeated."""
    count = len(run) - len(run.rstrip(run[-1:]))
    return count if count > 1 or run.endswith(b"\0") else 0


def _trimmed(run: bytes) -> bytes:
    """Filler that stands in for lost blocks would decode without a warning, as if it were they."""
    run = run.rstrip(b"\xff")  # which the standard allows before any marker
    return run[: len(run) - max(_filler(run) - KEPT_FILLER, 0)]
