"""The folder that a daemon records into: what may name a recording there, and what it holds.

The side process uses this, so nothing here reads more than the two ends of a file.
"""

import json
import os
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from edge.recording import layout
from edge.recording.ending import UNFINISHED, ending_of

MAX_NAME_BYTES = 200
_END_BYTES = 16 * 1024  # several lines of samples
_MAX_INFO_BYTES = 2**22
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_KEPT_TO_LAST = layout.INFO, UNFINISHED


def recording_name(text: str) -> str:
    """The name as it is stored, or nothing if it is blank. It cannot hold a path."""
    name = unicodedata.normalize("NFC", text.strip())
    if not _is_plain(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(
            f"{text[:40]!r} cannot name a recording; use one line of up to {MAX_NAME_BYTES} "
            "bytes, with no slash and no leading dot"
        )
    return name


def _is_plain(name: str) -> bool:
    """`isprintable` would refuse the joiners of Persian and the spaces of Japanese."""
    return not name.startswith(".") and not any(
        it in "/\\"
        or unicodedata.category(it) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(it) in _REORDERING
        for it in name
    )


class Shelf:
    """Every call may wait for the disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def new(self, name: str) -> Path:
        """An empty folder. A name that is taken gets a number."""
        if self.folder.exists() and not self.folder.is_dir():
            raise NotADirectoryError(f"{self.folder} is a file; name a folder for the recordings")
        self.folder.mkdir(parents=True, exist_ok=True)
        numbers, path = count(2), self.folder / name
        while True:
            with suppress(FileExistsError):
                path.mkdir(mode=0o750)  # the pictures are personal data
                return path
            path = self.folder / f"{name}-{next(numbers):03}"

    def listing(self, most: int) -> dict[str, Any]:
        """The newest recordings first."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        starts = [(*_start_of(self.folder / name), name) for name in names if self._holds(name)]
        starts.sort(key=lambda start: (start[0], start[2]), reverse=True)
        disk = next(it for it in (self.folder, *self.folder.parents) if it.exists())
        return {
            "folder": str(self.folder),
            "free_bytes": shutil.disk_usage(disk).free,
            "total": len(starts),
            "recordings": [
                {"name": name, "wearer": wearer, "start_unix_s": start_s}
                | _contents_of(self.folder / name)
                for start_s, wearer, name in starts[:most]
            ],
        }

    def finished(self, name: str) -> Path:
        """The folder of a recording that nothing writes to."""
        if not self._holds(name):
            raise ValueError(f"there is no recording {name[:40]!r} in {self.folder}")
        if ending_of(self.folder / name).state == "writing":
            raise ValueError(f"{name} is still being recorded; stop it, and wait until it is saved")
        return self.folder / name

    def delete(self, name: str) -> None:
        """If this fails half way, what is left is still listed."""
        folder = self.finished(name)
        for path in sorted(folder.iterdir(), key=lambda it: it.name in _KEPT_TO_LAST):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        folder.rmdir()

    def _holds(self, name: str) -> bool:
        """Nothing else in the folder can be read or deleted, nor anything behind a link."""
        return (
            bool(name)
            and _is_plain(name)
            and not os.path.islink(self.folder / name)
            and any(os.path.isfile(self.folder / name / it) for it in _KEPT_TO_LAST)
        )


def files_of(recording: Path) -> Iterator[Path]:
    """A link counts only if it leads to a file beside the other recordings."""
    shelf = recording.parent.resolve()
    for parent, _, names in os.walk(recording):
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and (not path.is_symlink() or path.resolve().is_relative_to(shelf)):
                yield path


def _contents_of(recording: Path) -> dict[str, Any]:
    size = 0
    with suppress(OSError):  # it is being deleted
        size = sum(path.stat().st_size for path in files_of(recording))
    return {"seconds": _seconds_of(recording), "bytes": size, **ending_of(recording)._asdict()}


def _start_of(recording: Path) -> tuple[float, str | None]:
    """When it began, and who wore the headset then."""
    with suppress(OSError, *layout.MALFORMED):
        path = recording / layout.INFO
        return _read_start(path, path.stat().st_mtime_ns)
    with suppress(OSError):
        return recording.stat().st_mtime, None
    return 0.0, None


@lru_cache(4096)
def _read_start(path: Path, _version: int) -> tuple[float, str | None]:
    with path.open("rb") as file:
        info = json.loads(file.read(_MAX_INFO_BYTES))
    wearer = info.get("wearer")
    return layout.checked_ns(info["start_unix_ns"]) / 1e9, str(wearer)[:100] if wearer else None


def _seconds_of(recording: Path) -> float:
    """From its first whole sample to its last."""
    with suppress(OSError, *layout.MALFORMED), (recording / layout.SAMPLES).open("rb") as file:
        columns = file.readline(_END_BYTES).decode("utf-8-sig").strip().split(",")
        lines, column = file.read(_END_BYTES).split(b"\n")[:-1], columns.index("capture_ns")
        file.seek(max(file.seek(0, os.SEEK_END) - _END_BYTES, 0))
        lines += file.read(_END_BYTES).split(b"\n")[1:-1]
        times_ns = []
        for cells in (line.split(b",") for line in lines):
            with suppress(*layout.MALFORMED):
                if len(cells) == len(columns):
                    times_ns.append(layout.checked_ns(cells[column].decode()))
        return max(times_ns[-1] - times_ns[0], 0) / 1e9
    return 0.0
