"""Writes that leave the old file or the new one, never a mixture."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "is a folder; name a file", str(path))
    is_a_stream = str(path).startswith(("/dev/std", "/dev/fd/"))  # which may lead to a log
    if is_a_stream or (path.exists() and not path.is_file()):  # renaming would destroy these
        yield path
        return
    if blocking := next((parent for parent in path.parents if parent.is_file()), None):
        raise NotADirectoryError(errno.ENOTDIR, "is a file, not a folder", str(blocking))
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        if path.exists():  # a private file stays private
            scratch.touch(stat.S_IMODE(path.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        yield scratch
        sync(scratch)
        scratch.replace(path)
        sync(path.parent)
    except OSError as error:
        if error.filename == str(scratch):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sync(path: Path) -> None:
    """Flushes a file, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
