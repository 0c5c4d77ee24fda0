"""Runs `packing` as a child of the web server, and keeps what takes long to make."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from edge.core.processes import memory_file, python_command

Form = Literal["whole", "tables", "report"]

CHUNK_BYTES = 2**16
MAX_KEPT = 4
KEPT_S = 600.0
_NOUNS = {"whole": "archive", "tables": "tables", "report": "report"}


@asynccontextmanager
async def _packing(
    form: Form, folder: Path, out: int | IO[bytes]
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Waits for the child as the block ends, and raises its last words if it failed."""
    with open(memory_file(), "rb") as said:
        child = await asyncio.create_subprocess_exec(
            *python_command("edge.console.packing", "main", form, folder),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=out,
            stderr=said,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        try:
            yield child
            status = await child.wait()
        except BaseException:
            with suppress(ProcessLookupError):
                child.terminate()
            await child.communicate()  # it may be waiting to write
            raise
        if status:
            said.seek(max(said.seek(0, os.SEEK_END) - 1000, 0))
            lines = said.read().decode(errors="replace").splitlines()
            cause = lines[-1] if lines and status > 0 else "memory or disk space may have run out"
            raise ValueError(f"the {_NOUNS[form]} of {folder.name} could not be made: {cause}")


async def streamed_whole(folder: Path) -> AsyncGenerator[bytes, None]:
    """Nothing is stored on the way, so this works on a full disk."""
    async with _packing("whole", folder, asyncio.subprocess.PIPE) as child:
        while child.stdout and (chunk := await child.stdout.read(CHUNK_BYTES)):
            yield chunk


@dataclass
class _Kept:
    made: asyncio.Task[IO[bytes]]
    version: object
    wanted_s: float = 0.0


class Packer:
    """Makes one thing at a time, into a file with no name, which goes with its last reader."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Form, Path], _Kept] = {}
        self._turn = asyncio.Lock()

    async def opened(self, form: Form, folder: Path, wait_s: float | None) -> IO[bytes] | None:
        """None if it is not ready in time. The work goes on, and a later call finds it.

        Readers share the file's position, so they must not rely on it.
        """
        key, stat = (form, folder), folder.stat()
        version = stat.st_ino, stat.st_mtime_ns
        if key in self._kept and self._kept[key].version != version:
            self._drop(key)
        if key not in self._kept:
            self._make_room()
            self._kept[key] = _Kept(asyncio.create_task(self._make(form, folder)), version)
        kept = self._kept[key]
        kept.wanted_s = time.monotonic()
        await asyncio.wait([kept.made], timeout=wait_s)
        if not kept.made.done():
            return None
        if not kept.made.cancelled() and (error := kept.made.exception()):
            self._kept.pop(key, None)
            raise error
        if self._kept.get(key) is not kept:
            raise ValueError(f"{folder.name} was deleted or changed meanwhile; try again")
        kept.wanted_s = time.monotonic()
        return open(os.dup(kept.made.result().fileno()), "rb")

    def forget(self, folder: Path) -> None:
        for key in [key for key in self._kept if key[1] == folder]:
            self._drop(key)

    async def _make(self, form: Form, folder: Path) -> IO[bytes]:
        async with self._turn:
            small = form == "report"  # and wanted before deleting, when the disk is full
            file = open(memory_file(), "rb") if small else tempfile.TemporaryFile()  # noqa: SIM115
            try:
                async with _packing(form, folder, file):
                    pass
            except BaseException:
                file.close()
                raise
        asyncio.get_running_loop().call_later(KEPT_S, self._expire, (form, folder))
        return file

    def _expire(self, key: tuple[Form, Path]) -> None:
        if (kept := self._kept.get(key)) and kept.made.done():
            if (left_s := kept.wanted_s + KEPT_S - time.monotonic()) > 0:
                asyncio.get_running_loop().call_later(left_s, self._expire, key)
            else:
                self._drop(key)

    def _make_room(self) -> None:
        if len(self._kept) >= MAX_KEPT:
            if not (made := [key for key, kept in self._kept.items() if kept.made.done()]):
                raise ValueError(f"{MAX_KEPT} tables or reports are being made; wait for those")
            self._drop(min(made, key=lambda key: self._kept[key].wanted_s))

    def _drop(self, key: tuple[Form, Path]) -> None:
        made = self._kept.pop(key).made
        if not made.cancel() and not made.exception():
            made.result().close()
