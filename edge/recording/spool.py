"""Carries one recording from the side loop to the disk, so that the loop never waits for it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from edge.recording.ending import Unfinished
from edge.recording.writer import RecordingWriter

WRITE_EVERY_S = 0.05
SYNC_EVERY_S = 0.3
MAX_DELAY_S = 5.0  # above the pauses that sound SD cards make
MAX_BACKLOG_BYTES = 256 * 2**20
_LONGEST_TICK_S = 0.2

Job = Callable[[RecordingWriter], None]
log = logging.getLogger(__name__)


class Spool:
    """One thread writes and another syncs: a slow sync must not keep data in this process.

    `on_end` is called once: when all is on the disk, or as soon as there is an error.
    """

    def __init__(
        self,
        open_writer: Callable[[], RecordingWriter],
        unfinished: Unfinished,
        on_end: Callable[[str | None], None],
    ) -> None:
        self.error: str | None = None
        self.saving = True  # until `error` is the last word
        self._unfinished, self._on_end = unfinished, on_end
        self._untold, self._putting = threading.Lock(), threading.Lock()
        self._ending = threading.Event()
        self._jobs: deque[tuple[Job, int]] = deque()
        self._bytes_put = self._bytes_written = 0
        # Seconds of data. They stand still while this process does, which is not the disk's fault.
        self._put_s = self._flushed_s = self._synced_s = 0.0
        self._last_put = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=[open_writer], daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def accepting(self) -> bool:
        return not self._ending.is_set()

    @property
    def writing(self) -> bool:
        return self._thread.is_alive()

    def put(self, job: Job, size: int = 0) -> None:
        with self._putting:
            if not self.accepting:
                return
            self._jobs.append((job, size))
            self._bytes_put += size
            before, self._last_put = self._last_put, time.monotonic()
            self._put_s += min(self._last_put - before, _LONGEST_TICK_S)
        backlog_bytes = self._bytes_put - self._bytes_written
        if backlog_bytes > MAX_BACKLOG_BYTES or self._put_s - self._synced_s > MAX_DELAY_S:
            self._finish("the disk or processor is too slow; use a faster disk or smaller frames")

    def end(self) -> None:
        """What was accepted is still written."""
        self._ending.set()

    def wait(self) -> None:
        self._thread.join(MAX_DELAY_S)
        self._finish("the disk is too slow to take the end; use a faster disk")

    def _finish(self, error: str | None) -> None:
        if self._untold.acquire(blocking=False):
            self.error = error
            self._ending.set()
            self.saving = False
            self._on_end(error)

    def _run(self, open_writer: Callable[[], RecordingWriter]) -> None:
        with self._ending_on_error(), closing(open_writer()) as writer:
            syncer = threading.Thread(target=self._keep_syncing, args=[writer], daemon=True)
            syncer.start()
            with self._ending_on_error():
                while not self._ending.wait(WRITE_EVERY_S):
                    self._write_backlog(writer)
                self._write_backlog(writer)
            syncer.join()
            writer.sync()
        self._jobs.clear()
        self._unfinished.close(self.error)
        self._finish(None)

    def _write_backlog(self, writer: RecordingWriter) -> None:
        put_s = self._put_s
        for _ in range(len(self._jobs)):
            job, size = self._jobs.popleft()
            job(writer)
            self._bytes_written += size
        writer.flush()
        self._flushed_s = put_s

    def _keep_syncing(self, writer: RecordingWriter) -> None:
        due = time.monotonic()
        with self._ending_on_error():
            self._unfinished.sync()
            while not self._ending.wait(due - time.monotonic()):
                due, flushed_s = time.monotonic() + SYNC_EVERY_S, self._flushed_s
                writer.sync()
                self._synced_s = flushed_s

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._finish(f"{error.strerror or error}; free some space or use another disk")
        except Exception as error:  # a recording must never seem to go on when it does not
            log.exception("the recorder failed")
            self._finish(f"{error!r}; start another recording")
