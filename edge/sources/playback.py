"""Plays stored frames at their own pace, as if they came from a camera."""

import time

from edge.cameras.frame import CorruptFrame, Start
from edge.core.frame import Frame
from edge.files.shots import Footage, Shot
from edge.sources.stored import STILLS_FPS

MAX_LAG_NS = 100_000_000
START_POLL_S = 0.002
MOST_REST_NS = 2_000_000


class Playback:
    """A reader that falls behind loses frames, as it would with a camera.

    `fps` replaces the file's own times. Without a `start`, it begins at the first read.
    """

    def __init__(self, footage: Footage, fps: float | None, start: Start | None) -> None:
        self._footage = footage
        self._fps = fps or (STILLS_FPS if footage.stills else None)
        self._start = start
        self._start_ns: int | None = None
        self._next: Shot | None = None
        self._rest_until_ns = 0

    def read(self, timeout_s: float) -> Frame | None:
        if self._start and self._start_ns is None:
            if not self._start():
                time.sleep(min(timeout_s, START_POLL_S))
                return None
            self._start_ns = self._start()
        deadline_ns = time.monotonic_ns() + timeout_s * 1e9
        if (rest_ns := min(self._rest_until_ns, deadline_ns) - time.monotonic_ns()) > 0:
            time.sleep(rest_ns / 1e9)
        while True:
            shot = self._next or next(self._footage.shots, None)
            if shot is None:
                raise EOFError
            self._next, due_ns, now_ns = None, self._due_ns(shot), time.monotonic_ns()
            if now_ns - due_ns < MAX_LAG_NS or now_ns >= deadline_ns:
                break
        if due_ns > now_ns:
            time.sleep(max(min(due_ns, deadline_ns) - now_ns, 0) / 1e9)
            if due_ns > deadline_ns:
                self._next = shot
                return None
        # Decoding the next frame at once would compete with the tracking of this one.
        if now_ns < due_ns:
            self._rest_until_ns = due_ns + min((due_ns - now_ns) // 2, MOST_REST_NS)
        if shot.pixels is None:
            raise CorruptFrame(f"frame {shot.index} is corrupt")
        return Frame(shot.pixels, due_ns, max(time.monotonic_ns(), due_ns), shot.index, shot.jpeg)

    def close(self) -> None:
        self._footage.shots.close()

    def _due_ns(self, shot: Shot) -> int:
        offset_ns = round(1e9 * (shot.index / self._fps if self._fps else shot.time_s or 0))
        if self._start_ns is None:
            self._start_ns = time.monotonic_ns() - offset_ns
        return self._start_ns + offset_ns
