"""The service that records frames, samples and notices."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from calibration.model import Calibration
from calibration.surface import Surface, Tags
from edge import __version__
from edge.core.errors import describe
from edge.core.frame import Frame
from edge.core.notices import (
    Annotation,
    EventFound,
    FixationOnSurface,
    Notice,
    RecordingStarted,
    RecordingStopped,
)
from edge.core.services import Service
from edge.core.status import RecordingStatus
from edge.recording import layout
from edge.recording.ending import CUT, Unfinished, newly_cut
from edge.recording.shelf import Shelf, recording_name
from edge.recording.spool import Job, Spool
from edge.recording.writer import RecordingWriter
from firmware_bridge.sample import CameraName, GazeSample

MAX_SAVING = 32  # each has two threads, and frames in memory
CLOCK_STEP_NS = 100_000_000
# Events are found again from the samples, and annotations come by `store`.
_NOT_STORED = Annotation | EventFound | FixationOnSurface | RecordingStarted | RecordingStopped

log = logging.getLogger(__name__)


class _Turns:
    """A recording may start while the last is still being written. Listeners hear them in turn."""

    def __init__(self, announce: Callable[[Notice], None]) -> None:
        self._announce = announce
        self._lock = threading.Lock()
        self._untold: dict[Path, list[Notice]] = {}

    def tell(self, recording: Path, notice: Notice) -> None:
        with self._lock:
            self._untold.setdefault(recording, []).append(notice)
            for path, notices in list(self._untold.items()):
                self._untold[path] = []
                for each in notices:
                    self._announce(each)
                if not (notices and isinstance(notices[-1], RecordingStopped)):
                    break
                del self._untold[path]


class Recorder(Service):
    def __init__(
        self,
        folder: Path,
        announce: Callable[[Notice], None],
        calibration: Callable[[], Calibration | None],
        about: dict[str, Any],
        wearer: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`about` is stored with every recording: the settings and the model's identity."""
        self.shelf = Shelf(folder)
        self._turns = _Turns(announce)
        self._calibration, self._wearer = calibration, wearer
        self.about = {"gazed_version": __version__, **about}
        self._lock = threading.Lock()
        self._spools: list[Spool] = []  # the last is the current one; others may still be writing
        self.name: str | None = None  # as it was asked for
        self.failure: str | None = None  # why the last one did not start, or an earlier process's
        self._path: Path | None = None
        self._cut: Path | None = None
        self._stored_wearer: str | None = None
        self._start_ns = self._unix_offset_ns = 0
        self._stored_calibration: Calibration | None = None
        self._stored_surfaces: Sequence[Surface] = ()

    @property
    def active(self) -> bool:
        return any(spool.accepting for spool in self._spools)

    @property
    def error(self) -> str | None:
        return self.failure or (self._spools[-1].error if self._spools else None)

    def start(self, name: str | None = None) -> Path:
        with self._lock:
            if self.active:
                raise ValueError(f"already recording to {self._path}; stop that first")
            if sum(spool.writing for spool in self._spools) >= MAX_SAVING:
                raise ValueError(f"{MAX_SAVING} recordings are still being saved; wait for them")
            name = recording_name(name or "") or None
            try:
                path = self.shelf.new(name or time.strftime("%Y-%m-%d_%H-%M-%S"))
                unfinished = Unfinished(path)
            except OSError as error:
                self._path, self.failure = None, f"could not be started: {describe(error)}"
                raise
            self._path, self.name, self.failure, self._cut = path, name, None, None
            self._start_ns, self._unix_offset_ns = time.monotonic_ns(), _unix_offset_ns()
            self._stored_calibration, self._stored_surfaces = None, ()
            start_unix_ns = self._start_ns + self._unix_offset_ns
            self._stored_wearer = self._wearer()
            about = self.about | {"wearer": self._stored_wearer}
            open_writer = partial(RecordingWriter, path, self._start_ns, start_unix_ns, about)
            spool = Spool(open_writer, unfinished, partial(self._ended, path))
            self._spools = [*(earlier for earlier in self._spools if earlier.writing), spool]
            self._turns.tell(path, RecordingStarted(self._start_ns, str(path), path.name))
            spool.start()  # only now, so that a failure is announced after the start
        log.info("recording to %s", path)
        return path

    def report_cut(self) -> None:
        """Tells of a recording that an earlier process left, once this one has begun its own."""
        if cut := newly_cut(self.shelf.folder):
            self._cut = cut
            log.warning("The recording %s was cut short: %s.", cut, CUT)
            if not self._spools and not self.failure:
                self._path, self.failure = cut, CUT

    def stop(self) -> None:
        if not self.active:
            raise ValueError("nothing is being recorded; start a recording first")
        self._spools[-1].end()

    def status(self) -> RecordingStatus:
        active = self.active  # first, so that an error is never missed between the readings
        return {
            "active": active,
            "saving": not active and any(spool.saving for spool in self._spools),
            "path": str(self._path) if self._path else None,
            "seconds": (time.monotonic_ns() - self._start_ns) / 1e9 if active else 0.0,
            "error": self.error,
            "cut": str(self._cut) if self._cut else None,
        }

    def wants_frames(self, camera: CameraName) -> bool:
        return self.active

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        # The job must not keep the decoded pixels of a JPEG alive.
        image = frame.pixels if frame.jpeg is None else frame.jpeg
        size = frame.pixels.nbytes if frame.jpeg is None else len(frame.jpeg)
        times = frame.capture_ns, frame.sequence
        self._put(lambda writer: writer.add_frame(camera, image, *times), size)

    def on_sample(self, sample: GazeSample) -> None:
        if not self.active:
            return
        if (calibration := self._calibration()) is not self._stored_calibration:
            self._stored_calibration = calibration
            self._put(lambda writer: writer.add_calibration(calibration, sample.capture_ns))
        if (wearer := self._wearer()) != self._stored_wearer:
            self._stored_wearer, details = wearer, {"wearer": wearer}
            self.store(layout.StoredNotice(layout.WEARER_CHANGED, sample.capture_ns, details))
        self._note_clock_step(sample.capture_ns)
        self._put(lambda writer: writer.add_sample(sample))

    def on_notice(self, notice: Notice) -> None:
        if not isinstance(notice, _NOT_STORED):
            self.store(notice)

    def store(self, notice: Notice | layout.StoredNotice) -> None:
        """From any thread. Annotations come this way, without waiting for the side loop."""
        self._put(lambda writer: writer.add_notice(notice), len(repr(notice)))

    def store_tags(self, surfaces: Sequence[Surface], frame: Frame, tags: Tags) -> None:
        """Positions are worked out again from these, when the next frame is known too."""
        if not self.active:
            return
        lines: dict[str, dict[str, Any]] = {}
        if surfaces is not self._stored_surfaces:
            self._stored_surfaces = surfaces
            lines[layout.SURFACES_CHANGED] = {"surfaces": [it.model_dump() for it in surfaces]}
        corners = {id_: it.astype(float).round(2).tolist() for id_, it in tags.items()}
        lines[layout.TAGS_FOUND] = {"size": frame.size, "tags": corners}
        for subject, details in lines.items():
            notice = layout.StoredNotice(subject, frame.capture_ns, details)
            self._put(partial(RecordingWriter.add_tags, notice=notice))

    def close(self) -> None:
        with self._lock:
            for spool in self._spools:
                spool.end()
                spool.wait()

    def _put(self, job: Job, size: int = 0) -> None:
        if self._spools:
            self._spools[-1].put(job, size)

    def _note_clock_step(self, time_ns: int) -> None:
        """A headset with no clock battery learns the date only once it reaches a network."""
        offset_ns = _unix_offset_ns()
        if abs(offset_ns - self._unix_offset_ns) > CLOCK_STEP_NS:
            self._unix_offset_ns = offset_ns
            self.store(
                layout.StoredNotice(layout.CLOCK_SET, time_ns, {"unix_ns": time_ns + offset_ns})
            )

    def _ended(self, path: Path, error: str | None) -> None:
        if error:
            log.error("recording to %s stopped: %s", path, error)
        self._turns.tell(path, RecordingStopped(time.monotonic_ns(), str(path), error))


def _unix_offset_ns() -> int:
    """A pause between the two readings only ever lowers the result, so the higher one is better."""
    return max(time.time_ns() - time.monotonic_ns() for _ in range(2))
