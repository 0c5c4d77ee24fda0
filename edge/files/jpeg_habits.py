"""Tells what sound cameras do to their JPEGs from damage. libjpeg warns of both alike.

A strict decoder stops at its first warning, so a habit would hide any damage after it. Each habit
is therefore taken out of a copy, and the copy is decoded strictly.
"""

import re
import struct
from collections.abc import Callable

Decode = Callable[[bytes], str]  # returns its first warning, or nothing

SPARE_BYTES = 8  # of any kind, at the end of a run of blocks; damage leaves more
KEPT_FILLER = 2  # these could be the last of the picture
_SEQUENTIAL_FRAMES, _SCAN, _QUANTIZATION, _RESTART_INTERVAL = (0xC0, 0xC1), 0xDA, 0xDB, 0xDD
_JFIF, _ADOBE = 0xE0, 0xEE
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")
_SCAN_MARKER = re.compile(rb"(\xff[\xd0-\xd7\xd9])")
_END = b"\xff\xd9"
_PADDING = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_ODD_HEADER = re.compile("JFIF revision|SOS parameters|Adobe color transform")


def without_habits(jpeg: bytes, warning: str, decode: Decode) -> tuple[bytes, bool]:
    """A JPEG that is safe to decode leniently, and whether the last `decode` has done so already.

    Raises ValueError for damage.
    """
    if _only_the_end_is_padded(warning):
        return jpeg, True
    if not (_PADDING.search(warning) or _ODD_HEADER.search(warning)):
        raise ValueError(warning)
    segments, scan = _plain_header(jpeg)
    header = b"\xff\xd8" + b"".join(segments)
    if header + scan != jpeg:
        warning = decode(header + scan)
    if not warning or _only_the_end_is_padded(warning):
        return header + scan, True
    if not _PADDING.search(warning):
        raise ValueError(warning)

    parts = _SCAN_MARKER.split(scan.partition(_END)[0] + _END)[:-1]
    runs, markers = [_trimmed(run) for run in parts[::2]], parts[1::2]
    if markers != _markers_due(segments):
        raise ValueError("part of it is missing")
    # libjpeg adds up the spare bytes of many runs before it warns. A count that comes from one
    # damaged run is too high in any order of the runs, while one that was added up changes.
    allowed = SPARE_BYTES + (sum(map(_filler, runs)) if len(runs) > 1 else 0)
    for order in (runs, [*runs[-2::-1], runs[-1]], [*runs[1:-1:2], *runs[:-1:2], runs[-1]]):
        warning = decode(header + b"".join(map(bytes.__add__, order, markers)))
        match = _PADDING.search(warning)
        if not warning or (match and int(match[1]) <= allowed):
            return header + scan, len(runs) == 1
        if not match or len(runs) == 1:
            break
    raise ValueError(warning)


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


def _markers_due(segments: list[bytes]) -> list[bytes]:
    """Those that divide a whole picture into runs of blocks, and the one that ends it."""
    by_kind = {segment[1]: segment[4:] for segment in segments}
    frame = next((by_kind[kind] for kind in _SEQUENTIAL_FRAMES if kind in by_kind), b"")
    interval = int.from_bytes(by_kind.get(_RESTART_INTERVAL, b""), "big")
    if not interval or len(frame) < 9:
        return [_END]
    height, width, planes = struct.unpack_from(">HHB", frame, 1)
    sampling = frame[7::3] if planes > 1 else b"\x11"
    across, down = max(it >> 4 or 1 for it in sampling), max(it & 15 or 1 for it in sampling)
    units = -(-width // (8 * across)) * -(-height // (8 * down))
    return [*(bytes([0xFF, 0xD0 + index % 8]) for index in range((units - 1) // interval)), _END]


def _filler(run: bytes) -> int:
    """How many of its last bytes are zeros, or one other value repeated."""
    count = len(run) - len(run.rstrip(run[-1:]))
    return count if count > 1 or run.endswith(b"\0") else 0


def _trimmed(run: bytes) -> bytes:
    """Filler that stands in for lost blocks would decode without a warning, as if it were they."""
    run = run.rstrip(b"\xff")  # which the standard allows before any marker
    return run[: len(run) - max(_filler(run) - KEPT_FILLER, 0)]
