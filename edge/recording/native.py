"""Reads gazed's own recordings, whether or not they were closed."""

import json
import logging
import os
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from calibration.lens import Lens
from calibration.model import Calibration
from edge.cameras.settings import NO_VIEW, CameraSettings
from edge.files.shots import Shot
from edge.recording import layout
from edge.recording.contents import Recording
from edge.recording.layout import StoredNotice
from firmware_bridge.sample import CameraName, GazeSample

MAX_LINE_BYTES = 2**22
MAX_JPEG_BYTES = 2**26

Record = TypeVar("Record")
log = logging.getLogger(__name__)


class NativeRecording(Recording):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._damaged: set[str] = set()
        path = folder / layout.INFO
        try:
            with path.open("rb") as file:
                self.info = json.loads(file.read(MAX_LINE_BYTES))
            version = self.info["format_version"]
            if version in layout.READABLE_VERSIONS:
                asked_ns = layout.checked_ns(self.info["start_ns"])
                self._unix_offset_ns = layout.checked_ns(self.info["start_unix_ns"]) - asked_ns
        except layout.MALFORMED as error:
            raise ValueError(f"{path} is damaged ({error}); copy the recording again") from error
        if version not in layout.READABLE_VERSIONS:
            raise ValueError(f"{path} has format version {version}; upgrade gazed to read it")
        frames = {name: next(self._entries(name), None) for name in layout.CAMERAS}
        self.cameras = tuple(name for name in frames if frames[name])
        firsts = (*frames.values(), next(self.samples(), None))
        self.start_ns = min((first.capture_ns for first in firsts if first), default=asked_ns)
        if "processed" in self.info:  # its times count from where the original's did
            self.start_ns = asked_ns

    @cached_property
    def start_unix_ns(self) -> int:
        """By the system clock as it was last set, which is the likeliest to be right."""
        offset_ns = self._unix_offset_ns
        for notice in self.notices():
            if notice.subject == layout.CLOCK_SET:
                with suppress(*layout.MALFORMED):
                    offset_ns = layout.checked_ns(notice.details["unix_ns"]) - notice.time_ns
        return self.start_ns + offset_ns

    def samples(self) -> Iterator[GazeSample]:
        return self._records(layout.SAMPLES, layout.sample_parser, layout.SAMPLE_COLUMNS)

    def notices(self) -> Iterator[StoredNotice]:
        return self._records(layout.NOTICES, lambda _: layout.notice_from_line)

    def tag_notices(self) -> Iterator[StoredNotice]:
        return self._records(layout.TAGS, lambda _: layout.notice_from_line)

    def frame_times(self, camera: CameraName) -> np.ndarray:
        return np.fromiter((entry.capture_ns for entry in self._entries(camera)), np.int64)

    def frame_count(self, camera: CameraName) -> int:
        with (self.folder / layout.index_name(camera)).open("rb") as file:
            return sum(it.count(b"\n") for it in iter(partial(file.read, 2**16), b"")) - 1

    def numbered_frames(self, camera: CameraName) -> Iterator[tuple[int, int]]:
        return ((entry.capture_ns, entry.sequence) for entry in self._entries(camera))

    def calibration_at(self, time_s: float) -> Calibration | None:
        later = bisect_right(self._calibrations, time_s, key=lambda change: self.seconds(change[0]))
        return self._calibrations[max(later - 1, 0)][1] if self._calibrations else None

    def calibration_changes(self) -> list[tuple[int, Calibration | None]]:
        return self._calibrations

    def view_of(self, camera: CameraName) -> dict[str, Any]:
        try:
            then = self.info.get("settings", {}).get("cameras", {}).get(camera, {})
            view = {key: then[key] for key in NO_VIEW if key in then}
            return CameraSettings(source=camera, **view).model_dump(include=set(NO_VIEW))
        except layout.MALFORMED as error:
            raise ValueError(
                f"{self.folder / layout.INFO} has damaged settings for the {camera} camera; "
                "copy the recording again"
            ) from error

    @cached_property
    def lens(self) -> Lens | None:  # type: ignore[override]
        if (calibration := self.calibration_at(0)) is None:
            return None
        # One that was stored before the scene's first frame had not been rescaled to it yet.
        if (picture := self.first_picture("scene")) is not None:
            with suppress(ValueError):
                return calibration.lens.rescaled((picture.shape[1], picture.shape[0]))
        return calibration.lens

    @property
    def lens_known(self) -> bool:
        calibration = self.calibration_at(0)
        return calibration is not None and calibration.lens_known

    @cached_property
    def _calibrations(self) -> list[tuple[int, Calibration | None]]:
        changes = []
        for notice in self.notices():
            if notice.subject == layout.CALIBRATION_CHANGED:
                stored = notice.details.get("calibration")
                try:
                    calibration = Calibration.model_validate(stored) if stored else None
                except ValueError as error:
                    raise ValueError(
                        f"{self.folder} holds a calibration that is damaged or too new; "
                        "upgrade gazed, or copy the recording again"
                    ) from error
                changes.append((notice.time_ns, calibration and calibration.for_its_recording()))
        return changes

    def _shots(self, camera: CameraName, colour: bool) -> Generator[Shot, None, None]:
        with (self.folder / layout.video_name(camera)).open("rb") as video:
            for index, entry in enumerate(self._entries(camera)):
                jpeg = os.pread(video.fileno(), entry.size, entry.offset)
                yield Shot(index, None, "", self.seconds(entry.capture_ns), jpeg)

    def _entries(self, camera: CameraName) -> Iterator[layout.IndexEntry]:
        """After a crash the index may be ahead of the video."""
        video = self.folder / layout.video_name(camera)
        stored = video.stat().st_size if video.is_file() else 0
        columns = layout.IndexEntry._fields
        for entry in self._records(layout.index_name(camera), layout.entry_parser, columns):
            if 0 < entry.size <= MAX_JPEG_BYTES and 0 <= entry.offset <= stored - entry.size:
                yield entry

    def _records(
        self,
        name: str,
        parser: Callable[[Sequence[str]], Callable[[str], Record]],
        columns: Sequence[str] = (),
    ) -> Iterator[Record]:
        """A table is read by its own header, or by `columns` if a crash has torn that."""
        path = self.folder / name
        if not path.is_file():
            return
        with path.open("rb") as file:
            lines = iter(partial(file.readline, MAX_LINE_BYTES), b"")
            changed = ValueError(
                f"{path} has been changed by another program; restore the original"
            )
            header = next(lines, b"") if columns else b""
            if header.endswith(b"\n") and b"\0" not in header:
                columns = header.decode("utf-8-sig", "replace").strip().split(",")
            try:
                parse = parser(columns)
            except ValueError as error:
                raise changed from error
            first = list(islice(lines, 3))
            widths = {line.count(b",") + 1 for line in first if line.endswith(b"\n")}
            if columns and len(first) == 3 and len(widths) == 1 and widths != {len(columns)}:
                raise changed  # the rows agree with each other, so the header is at fault
            for number, line in enumerate(chain(first, lines), start=2 if columns else 1):
                if not line.endswith(b"\n") or line.isspace():
                    continue
                try:
                    yield parse(line.decode("utf-8-sig"))
                except layout.MALFORMED:
                    if name not in self._damaged:
                        log.warning("%s is damaged at line %d; skipping bad lines", path, number)
                    self._damaged.add(name)
