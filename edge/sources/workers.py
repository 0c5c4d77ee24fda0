"""Tracks a stored camera in a process of its own, which writes what it finds to a journal.

One tracker follows all of a camera's frames, so the results are those of `tracked`.
"""

import gc
import math
import os
import pickle
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from edge.core.errors import describe
from edge.core.frame import Arrival
from edge.core.processes import end_with_parent, memory_file, python_command
from edge.files.journal import Journal
from edge.files.shots import batches
from edge.sources.pictures import LazyFrame, Pictures, Ring
from edge.sources.tracked import Seen, StoredCamera, eye_from_values, tracked, values_of_eye
from firmware_bridge.sample import EYES, Eye

LEAD_IN_FRAMES = 10_000  # longer than a tracker remembers; they are tracked again after a stop
POLL_S = 0.02
LEAD_NS = 1e9  # of one eye over the other, in the recording's time
NICENESS = 3  # or the one process that reads them all would be left to finish on one core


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


class Pace:
    """Keeps the eyes' workers abreast. Linux would give one a whole core and the other a half."""

    _TIMES = struct.Struct(f"{len(EYES)}d")

    def __init__(self) -> None:
        self.file = memory_file(self._TIMES.pack(*[math.inf] * len(EYES)))

    def tell(self, eye: Eye, time_ns: float) -> None:
        os.pwrite(self.file, packed := struct.pack("d", time_ns), len(packed) * EYES.index(eye))

    def keep(self, eye: Eye, time_ns: float) -> None:
        self.tell(eye, time_ns)
        while time_ns > min(self._TIMES.unpack(os.pread(self.file, self._TIMES.size, 0))) + LEAD_NS:
            time.sleep(POLL_S / 4)

    def close(self) -> None:
        os.close(self.file)


class Worker:
    """It goes on from what the journal holds. An empty batch marks the camera's end."""

    def __init__(self, camera: StoredCamera, path: Path, pace: "Pace") -> None:
        self.camera, self._path, self._ring = camera, path, Ring()
        self.frames_before, whole = 0, False
        with closing(Journal(path)) as journal:
            for batch in journal.batches():
                self.frames_before, whole = self.frames_before + len(batch), not batch
            journal.drop_unread()
        self._process: subprocess.Popen[bytes] | None = None
        if not whole:
            orders = camera, path, self.frames_before, pace, self._ring
            self._process = start_child(__name__, orders, [pace.file, self._ring.file])

    def seen(self) -> Generator[Seen, None, None]:
        """From the first frame on, as they are tracked. It can be called again."""
        name = self.camera.name
        with (
            closing(Journal(self._path)) as journal,
            closing(Pictures(self.camera, self._ring)) as pictures,
        ):
            for time_ns, number, file, time_s, period_ns, size, values in self._rows(journal):
                if size is None:
                    yield Seen(time_ns, name, number, file, time_s)
                    continue
                arrival = Arrival(name, LazyFrame(pictures, number, time_ns, size), period_ns)
                eyes = tuple(map(eye_from_values, values))
                yield Seen(time_ns, name, number, file, time_s, arrival, eyes, eyes[0])

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._ring.close()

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


def main() -> None:
    end_with_parent()
    os.nice(NICENESS)
    gc.freeze()  # or every full collection would walk through all that was imported
    camera, path, first, pace, ring = pickle.loads(bytes.fromhex(sys.argv[1]))
    lead_in, status = min(first, LEAD_IN_FRAMES), 3
    try:
        with closing(Journal(path)) as journal:
            seen = tracked(camera, first - lead_in, ahead=False)
            rows = (_row(it, ring) for it in islice(seen, lead_in, None))
            for batch in filter(None, batches(rows, lambda _: 0)):
                status = 4  # the journal's trouble must not pass for the footage's
                journal.append(batch)
                pace.keep(camera.name, batch[-1][0])
                status = 3
            status = 4
            journal.append(())
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        sys.stdout.buffer.write(os.fsencode(describe(error)))
        sys.exit(status if isinstance(error, ValueError | OSError) else 5)
    finally:
        pace.tell(camera.name, math.inf)


def _row(seen: Seen, ring: Ring) -> tuple[Any, ...]:
    about = seen.time_ns, seen.number, seen.file, seen.time_s
    if seen.arrival is None:
        return *about, 0, None, ()
    _, frame, period_ns = seen.arrival
    ring.put(seen.number, frame.pixels)
    return *about, period_ns, frame.size, [values_of_eye(eye) for eye in seen.eyes]
