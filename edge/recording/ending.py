"""A file in a recording's folder that is removed once all is saved, and else says why it is not.

It lies beside the data because a power cut leaves nothing else. Its writer holds a lock on it,
which the kernel gives up however that process ends.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from edge.files.atomic import sync

UNFINISHED = "unfinished.txt"
CUT = "gazed restarted or lost power while it was recording"
_UNDER_WAY = "This recording is under way, or it was cut short."
_ROOM_BYTES = 256  # taken at the start, so that a reason still fits when the disk is full


class Ending(NamedTuple):
    state: Literal["saved", "writing", "incomplete"]
    reason: str | None = None


class Unfinished:
    """Only the constructor is quick. The rest waits for the disk."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / UNFINISHED
        self._file = self._path.open("xb", buffering=0)
        with suppress(OSError):  # some network disks have no locks
            fcntl.flock(self._file, fcntl.LOCK_EX)
        _say(self._file.fileno(), _UNDER_WAY)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self, error: str | None) -> None:
        with suppress(OSError), self._file:
            if error:
                _say(self._file.fileno(), error)
            else:
                self._path.unlink()
                sync(self._path.parent)


def ending_of(folder: Path) -> Ending:
    if (text := _left_behind(folder)) is None:
        return Ending("writing" if os.path.exists(folder / UNFINISHED) else "saved")
    return Ending("incomplete", CUT if text in ("", _UNDER_WAY) else text)


def newly_cut(parent: Path) -> Path | None:
    """The last recording in `parent` whose writer died. None is told of twice."""
    cut = []
    with suppress(OSError):
        for path in parent.glob(f"*/{UNFINISHED}"):
            if _left_behind(path.parent) == _UNDER_WAY:
                cut.append((path.stat().st_mtime_ns, path.parent))
                with suppress(OSError), path.open("r+b") as file:
                    _say(file.fileno(), CUT)
    return max(cut)[1] if cut else None


def _left_behind(folder: Path) -> str | None:
    """What the file says, unless it is gone or its writer lives."""
    with suppress(OSError), (folder / UNFINISHED).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        except OSError:
            pass
        if os.fstat(file.fileno()).st_nlink:  # its writer may have just finished
            return file.read(_ROOM_BYTES).decode(errors="replace").strip("\0 \n")
    return None


def _say(descriptor: int, text: str) -> None:
    with suppress(OSError):
        line = text.encode(errors="replace")[: _ROOM_BYTES - 1].ljust(_ROOM_BYTES - 1)
        os.pwrite(descriptor, line + b"\n", 0)
