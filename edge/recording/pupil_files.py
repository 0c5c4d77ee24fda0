"""Pupil's `.pldata` files, and which of them a folder's owner means."""

import logging
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np

from edge.recording.layout import MALFORMED, checked_ns

MAX_DATUM_BYTES = 2**26
_NESTED = 13  # the extension type in which Player keeps one datum inside another
_ID, _ACTIVE = 0, 8  # in each of Player's stored gaze mappers

Datum = dict[str, Any]
log = logging.getLogger(__name__)


class DataFile:
    """Indexed first, because Player stores one topic after another instead of in order of time."""

    def __init__(self, path: Path) -> None:
        self.path, self._warned = path, False
        times_ns, self._bounds = array("q"), array("q", [0])
        with path.open("rb") as file:
            pairs = _pairs(file)
            with suppress(*MALFORMED, msgpack.UnpackException):
                for _topic, packed in pairs:
                    times_ns.append(ns_from_seconds(_unpack(packed)["timestamp"]))
                    self._bounds.append(pairs.tell())
        self.times_ns = np.array(times_ns, np.int64)
        if (whole := self._bounds[-1]) < path.stat().st_size:
            log.warning("%s is damaged or cut at byte %d; the rest is left out", path, whole)

    def in_order(self, times_ns: np.ndarray) -> Iterator[tuple[int, Datum]]:
        """Each datum with its entry of `times_ns`, which stand for the stored times."""
        with self.path.open("rb") as file:
            for index in times_ns.argsort(kind="stable"):
                start, end = self._bounds[index : index + 2]
                file.seek(start)
                yield int(times_ns[index]), _unpack(msgpack.unpackb(file.read(end - start))[1])

    def complain(self, error: Exception) -> None:
        if not self._warned:
            log.warning("%s has damaged data (%r), which are left out", self.path, error)
        self._warned = True


def gaze_files(folder: Path) -> list[Path]:
    """Player's post-hoc gaze comes first: it is made because Capture's was absent or poor."""
    mappings = sorted((folder / "offline_data" / "gaze-mappings").glob("*.pldata"))
    with suppress(OSError, *MALFORMED):  # without the list, all of them count
        mappers = read_stored(folder / "offline_data" / "gaze_mappers.msgpack")
        active = tuple(f"-{mapper[_ID]}" for mapper in mappers if mapper[_ACTIVE])
        mappings = [path for path in mappings if path.stem.endswith(active)]
    return _players_or_captures(mappings, folder / "gaze.pldata")


def pupil_files(folder: Path) -> list[Path]:
    detected_again = folder / "offline_data" / "offline_pupil.pldata"
    return _players_or_captures([detected_again], folder / "pupil.pldata")


def annotation_files(folder: Path) -> list[Path]:
    """Player's file starts as a copy of Capture's."""
    return with_data(folder / "annotation_player.pldata") or with_data(folder / "annotation.pldata")


def first_data(path: Path, count: int) -> list[Datum]:
    """Without the time that it takes to index a long file."""
    data = []
    with path.open("rb") as file, suppress(*MALFORMED, msgpack.UnpackException):
        for _topic, packed in islice(_pairs(file), count):
            data.append(_unpack(packed))
    return data


def read_stored(path: Path) -> Any:
    """The items of one of Player's `.msgpack` files."""
    return _unpack(path.read_bytes())["data"]


def with_data(*paths: Path) -> list[Path]:
    return [path for path in paths if path.is_file() and path.stat().st_size]


def ns_from_seconds(seconds: float) -> int:
    return checked_ns(round(float(seconds) * 1e9))


def _players_or_captures(players: list[Path], captures: Path) -> list[Path]:
    if (players := with_data(*players)) and with_data(captures):
        log.warning(
            "using Pupil Player's %s; to use Capture's %s instead, rename offline_data",
            ", ".join(path.name for path in players),
            captures.name,
        )
    return players or with_data(captures)


def _pairs(file: BinaryIO) -> msgpack.Unpacker:
    return msgpack.Unpacker(file, max_buffer_size=MAX_DATUM_BYTES, max_array_len=2)


def _unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, strict_map_key=False, ext_hook=_nested)


def _nested(code: int, packed: bytes) -> Any:
    return msgpack.unpackb(packed, strict_map_key=False) if code == _NESTED else None
