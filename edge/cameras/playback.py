"""Plays stored frames at their own pace, as if they came from a camera."""

import time

from edge.cameras.frame import CorruptFrame, Frame
from edge.cameras.shots import Footage, Shot

STILLS_FPS = 30.0


class Playback:
    """Never skips: a late reader gets frames at once, with their true times, until it catches up.

    `fps` replaces the file's own times. `start_ns` is when time 0 plays, by default the first read.
    """

    def __init__(self, footage: Footage, fps: float | None, start_ns: int | None) -> None:
        self._footage = footage
        self._fps = fps or (STILLS_FPS if footage.stills else None)
        self._start_ns = start_ns
        self._next: Shot | None = None

    def read(self, timeout_s: float) -> Frame | None:
        shot = self._next or next(self._footage.shots, None)
        if shot is None:
            raise EOFError
        offset_ns = round(1e9 * (shot.index / self._fps if self._fps else shot.time_s or 0))
        now_ns = time.monotonic_ns()
        if self._start_ns is None:
            self._start_ns = now_ns - offset_ns
        due_ns = self._start_ns + offset_ns
        wait_s = (due_ns - now_ns) / 1e9
        if wait_s > 0:
            time.sleep(min(wait_s, timeout_s))
        if wait_s > timeout_s:
            self._next = shot
            return None
        self._next = None
        if shot.pixels is None:
            raise CorruptFrame(f"frame {shot.index} is corrupt")
        return Frame(shot.pixels, due_ns, time.monotonic_ns(), shot.index, shot.jpeg)

    def close(self) -> None:
        self._footage.shots.close()
