"""Tracks a stored camera in a process of its own, which writes what it finds to a journal.

One tracker follows all of a camera's frames, so the results are those of `tracked`.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edge.core.errors import describe
from edge.core.frame import Arrival, Frame
from edge.core.processes import end_with_parent, python_command
from edge.files.journal import Journal
from edge.files.shots import Shot, batches
from edge.sources.footage import open_footage
from edge.sources.tracked import Seen, StoredCamera, eye_from_values, tracked, values_of_eye

LEAD_IN_FRAMES = 10_000  # longer than a tracker remembers; they are tracked again after a stop
POLL_S = 0.05
NICENESS = 3  # or the one process that reads them all would be left to finish on one core
RECENT_SHOTS = 8


class UnreadableFootage(ValueError):
    """What a worker has tracked before it still holds."""


_FAILURES: dict[int, type[Exception]] = {3: UnreadableFootage, 4: OSError, 5: RuntimeError}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def start_child(module: str, orders: object, files: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Runs that module's `main`. The child inherits a mask that leaves Ctrl-C to this process."""
    command, pipe = python_command(module, "main", pickle.dumps(orders).hex()), subprocess.PIPE
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, pass_fds=files)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def cut_short(camera: StoredCamera) -> RuntimeError:
    return RuntimeError(
        f"tracking of the {camera.name} eye was cut short, perhaps for lack of memory; "
        "run the command again"
    )


class Worker:
    """It goes on from what the journal holds. An empty batch marks the camera's end."""

    def __init__(self, camera: StoredCamera, path: Path) -> None:
        self.camera, self._path = camera, path
        self.frames_before, whole = 0, False
        with closing(Journal(path)) as journal:
            for batch in journal.batches():
                self.frames_before, whole = self.frames_before + len(batch), not batch
            journal.drop_unread()
        self._process: subprocess.Popen[bytes] | None = None
        if not whole:
            self._process = start_child(__name__, (camera, path, self.frames_before))

    def seen(self) -> Generator[Seen, None, None]:
        """From the first frame on, as they are tracked. It can be called again."""
        name = self.camera.name
        with closing(Journal(self._path)) as journal, closing(_Pictures(self.camera)) as pictures:
            for time_ns, number, file, time_s, period_ns, size, values in self._rows(journal):
                if size is None:
                    yield Seen(time_ns, name, number, file, time_s)
                    continue
                arrival = Arrival(name, _LazyFrame(pictures, number, time_ns, size), period_ns)
                eyes = tuple(map(eye_from_values, values))
                yield Seen(time_ns, name, number, file, time_s, arrival, eyes, eyes[0])

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def _rows(self, journal: Journal) -> Iterator[Any]:
        while True:
            ended = self._process is None or self._process.poll() is not None
            for batch in journal.batches():
                if not batch:
                    return
                yield from batch
            if ended:
                raise self._failure
            time.sleep(POLL_S)

    @cached_property
    def _failure(self) -> Exception:
        process = self._process
        if process and process.stdout and process.returncode in _FAILURES:
            return _FAILURES[process.returncode](os.fsdecode(process.stdout.read()))
        return cut_short(self.camera)


class _Pictures:
    """Decodes only the frames that are asked for, which is quick while they come in order."""

    def __init__(self, camera: StoredCamera) -> None:
        self._camera, self._stack = camera, ExitStack()
        self._recent: deque[Shot] = deque(maxlen=RECENT_SHOTS)
        self._shots: Iterator[Shot] = iter(())

    def at(self, number: int) -> np.ndarray:
        recent, camera = self._recent, self._camera
        if not recent or number < recent[0].index:
            self.close()
            footage = open_footage(camera.source, name=camera.name, packed=True)
            self._shots = iter(self._stack.enter_context(footage))
        recent.extend(islice(self._shots, max(number - (recent[-1].index if recent else -1), 0)))
        shot = next((it.unpacked() for it in reversed(recent) if it.index == number), None)
        if shot is None or shot.pixels is None:
            raise ValueError(f"{camera.source} changed while it was read; run the command again")
        return shot.pixels

    def close(self) -> None:
        self._recent.clear()
        self._stack.close()


class _LazyFrame(Frame):
    """The check of the fit looks at only a few frames."""

    def __init__(self, pictures: _Pictures, number: int, time_ns: int, size: Any) -> None:
        self._pictures, self._size = pictures, size
        self.capture_ns, self.arrival_ns, self.sequence = time_ns, time_ns, number

    @cached_property
    def pixels(self) -> np.ndarray:  # type: ignore[override]
        return self._pictures.at(self.sequence)

    @property
    def size(self) -> tuple[int, int]:
        return self._size


def main() -> None:
    end_with_parent()
    os.nice(NICENESS)
    camera, path, first = pickle.loads(bytes.fromhex(sys.argv[1]))
    lead_in, status = min(first, LEAD_IN_FRAMES), 3
    try:
        with closing(Journal(path)) as journal:
            rows = map(_row, islice(tracked(camera, first - lead_in, ahead=False), lead_in, None))
            for batch in filter(None, batches(rows, lambda _: 0)):
                status = 4  # the journal's trouble must not pass for the footage's
                journal.append(batch)
                status = 3
            status = 4
            journal.append(())
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        sys.stdout.buffer.write(os.fsencode(describe(error)))
        sys.exit(status if isinstance(error, ValueError | OSError) else 5)


def _row(seen: Seen) -> tuple[Any, ...]:
    about = seen.time_ns, seen.number, seen.file, seen.time_s
    if seen.arrival is None:
        return *about, 0, None, ()
    _, frame, period_ns = seen.arrival
    return *about, period_ns, frame.size, [values_of_eye(eye) for eye in seen.eyes]
