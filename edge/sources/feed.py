"""One camera on its own thread, so that it can hold up no other, reopened whenever it fails."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing

from edge.cameras.frame import Camera, CorruptFrame, JpegFrame, Start
from edge.cameras.settings import CameraSettings
from edge.core.errors import describe, without_password
from edge.core.frame import LOST_AFTER_NS, Frame, patience_ns
from edge.core.status import CameraStatus
from edge.sources.cameras import open_camera
from firmware_bridge.sample import CameraName

log = logging.getLogger(__name__)

NEVER_NS = 2**63 - 1
REOPEN_AFTER_NS = 1_000_000_000
FIRST_FRAME_NS = 5_000_000_000  # Argus takes seconds to start
STALE_NS = 250_000_000
LULL_WAIT_NS = 6_000_000
READ_TIMEOUT_S = 0.1
RETRY_S = (0.1, 0.2, 0.5, 1.0)
RATE_FRAMES = 64
# A file's frames come in a burst after any hiccup of the machine, and are worth catching up with.
FILE_FRAMES = 20
# So are a fast camera's, for as long as a frame of one at 200 Hz may wait: 2 more at 500 Hz.
LIVE_FRAMES, LIVE_BEHIND_NS = 4, 4_500_000


class Feed:
    """Keeps the newest frames, and calls `wake` from its thread whenever there is news."""

    def __init__(
        self,
        name: CameraName,
        settings: CameraSettings,
        wake: Callable[["Feed"], None],
        start: Start | None = None,
        colour: bool = False,
        depth: int | None = None,
    ) -> None:
        self.name, self.settings = name, settings
        self.newest: Frame | None = None
        self.period_ns = round(1e9 / (settings.fps or 30))
        self.due_ns = time.monotonic_ns() + FIRST_FRAME_NS  # lost, if no frame has come by then
        self.opened = 0
        self.error: str | None = None
        self.ended = False
        self.failure: Exception | None = None  # what no reopening can mend
        self.frames = self.dropped = self.corrupt = 0
        self._open = lambda: open_camera(settings, colour, name, start)
        self._start = start
        self._wake = wake
        self._file = settings.is_file
        self._live = settings.is_live
        self._keeps_up = not (depth or self._file)
        self._waiting: deque[Frame] = deque(
            maxlen=depth or (FILE_FRAMES if self._file else LIVE_FRAMES)
        )
        self._times_ns: deque[int] = deque(maxlen=RATE_FRAMES)
        self._retries = self._expected_ns = 0
        self.lull = threading.Event()  # to be set when a sample has just been sent
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"{name} camera", daemon=True)
        self.thread.start()

    def take(self) -> Frame | None:
        """The oldest waiting frame that is still fresh."""
        while self._waiting:
            frame = self._waiting.popleft()
            overtaken = self._keeps_up and len(self._waiting) * self.period_ns > LIVE_BEHIND_NS
            if not overtaken and time.monotonic_ns() - frame.arrival_ns < STALE_NS:
                return frame
            self.dropped += 1
        return None

    @property
    def has_frame(self) -> bool:
        return bool(self._waiting)

    @property
    def next_ns(self) -> int:
        """The capture time of the frame that `take` gives next, or is expected to."""
        expected_ns = NEVER_NS if self.ended else self._expected_ns  # first, as a frame may come
        if self._waiting:
            return self._waiting[0].capture_ns
        return expected_ns or (self._start() if self._start else 0)

    @property
    def size(self) -> tuple[int, int] | None:
        return self.newest.size if self.newest else None

    @property
    def finished(self) -> bool:
        return self.ended and not self._waiting

    @property
    def lost(self) -> bool:
        return time.monotonic_ns() > self.due_ns

    def status(self) -> CameraStatus:
        lost = self.lost
        return {
            "source": without_password(self.settings.source),
            "size": self.size,
            "rate_hz": 0.0 if lost or not self.frames else round(1e9 / self.period_ns, 1),
            "frames": self.frames,
            "dropped": self.dropped,
            "corrupt": self.corrupt,
            "reopened": max(self.opened - 1, 0),
            "lost": lost,
            "error": self.error,
        }

    def _run(self) -> None:
        while not self.stopping.is_set():
            try:
                with closing(self._open()) as camera:
                    self.opened += 1
                    self._wake(self)
                    self._read_until_stopped(camera)
            except Exception as error:
                if not self._can_retry(error):
                    self._end(error)
                    return
                self._report_and_pause(error)

    def _can_retry(self, error: Exception) -> bool:
        """Settings that a camera has never met are the user's mistake, and end the run."""
        return self._live and (self.frames > 0 or isinstance(error, OSError | EOFError))

    def _read_until_stopped(self, camera: Camera) -> None:
        self._times_ns.clear()
        give_up_ns = time.monotonic_ns() + FIRST_FRAME_NS
        trouble = "sends no frames"
        while not self.stopping.is_set():
            try:
                frame = camera.read(READ_TIMEOUT_S)
                if isinstance(frame, JpegFrame):
                    self._check_in_a_lull(frame)
            except CorruptFrame:
                frame, trouble = None, "sends corrupt frames"
                self.corrupt += 1
            except OSError:
                self.due_ns = 0  # now, because closing a broken device can take long
                raise
            if frame and self._repeats(frame):
                frame, trouble = None, "repeats one frame"
            if frame:
                self._check_crop_holds(frame)
                self._accept(frame)
                give_up_ns = frame.arrival_ns + max(REOPEN_AFTER_NS, 5 * self.period_ns)
                trouble = "sends no frames"
            elif trouble != "sends no frames":
                give_up_ns = min(give_up_ns, time.monotonic_ns() + REOPEN_AFTER_NS)
            if self._live and not frame and time.monotonic_ns() > give_up_ns:
                raise OSError(f"{self.settings.source} {trouble}; check its cable and power")

    def _check_in_a_lull(self, frame: JpegFrame) -> None:
        """On two cores, this would otherwise keep an eye waiting for one."""
        self.lull.clear()
        self.lull.wait(min(self.period_ns // 4, LULL_WAIT_NS) / 1e9)
        frame.check()

    def _check_crop_holds(self, frame: Frame) -> None:
        """In another mode, the same pixels show another part of the world."""
        if self._live and self.settings.crop and self.size and frame.size != self.size:
            now, then = ("{}×{}".format(*size) for size in (frame.size, self.size))
            raise OSError(f"{self.settings.source} came back at {now}, but its crop is for {then}")

    def _repeats(self, frame: Frame) -> bool:
        """Noise makes every real exposure differ, so an exact copy is a frozen camera."""
        return self._live and self.newest is not None and frame.repeats(self.newest)

    def _accept(self, frame: Frame) -> None:
        times_ns = self._times_ns
        if times_ns and self.newest:
            self.dropped += max(frame.sequence - self.newest.sequence - 1, 0)
            self.period_ns = max((frame.capture_ns - times_ns[0]) // len(times_ns), 1)
        times_ns.append(frame.capture_ns)
        self.newest = frame
        self.frames += 1
        self.due_ns = NEVER_NS if self._file else frame.arrival_ns + patience_ns(self.period_ns)
        if len(self._waiting) == self._waiting.maxlen:
            self.dropped += 1
        self._waiting.append(frame)
        # After one frame the period is only a guess, and too long a one lets a partner run ahead.
        self._expected_ns = frame.capture_ns + (self.period_ns if len(times_ns) > 1 else 0)
        self._wake(self)
        if self.error:
            log.info("The %s camera is back.", self.name)
            self.error, self._retries = None, 0

    def _report_and_pause(self, error: Exception) -> None:
        known, self.due_ns = self.error, 0
        self.error = without_password(describe(error)) or "its stream ended"
        self._wake(self)
        stopped = self.stopping.wait(RETRY_S[min(self._retries, len(RETRY_S) - 1)])
        self._retries += 1
        if self.error != known and not stopped:  # a run that this ends prints it as its error
            log.warning("The %s camera is lost: %s", self.name, self.error)

    def _end(self, error: Exception) -> None:
        if isinstance(error, EOFError):
            self.due_ns = time.monotonic_ns() + LOST_AFTER_NS
            self.ended = True
        else:
            self.failure = error
        self._wake(self)


def close_feeds(feeds: list[Feed]) -> None:
    """A driver that hangs is left to the end of the process."""
    for feed in feeds:
        feed.stopping.set()
    deadline_s = time.monotonic() + 2 * READ_TIMEOUT_S
    for feed in feeds:
        feed.thread.join(max(deadline_s - time.monotonic(), 0))
