"""Puts one recording on the disk. Every call here may block."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import simplejpeg

from calibration.model import Calibration
from edge.calibrating.files import save_calibration
from edge.core.notices import Notice
from edge.files.atomic import sync, write_atomically
from edge.files.images import encode_jpeg
from edge.recording import layout
from edge.recording.matroska import MatroskaWriter
from firmware_bridge.channels import values_of
from firmware_bridge.sample import CameraName, GazeSample

EYE_QUALITY = 95  # the tracker may be run on these again
SCENE_QUALITY = 80


class RecordingWriter:
    """`sync` may be called from a second thread; the rest belongs to one."""

    def __init__(self, folder: Path, start_ns: int, start_unix_ns: int, about: dict[str, Any]):
        self._folder = folder
        self._files: list[BinaryIO] = []
        self._files_in_synced_folder = 0
        self._tags: BinaryIO | None = None
        self._videos: dict[CameraName, tuple[MatroskaWriter, BinaryIO]] = {}
        info = {
            "format_version": layout.FORMAT_VERSION,
            "start_ns": start_ns,
            "start_unix_ns": start_unix_ns,
            **about,
        }
        write_atomically(folder / layout.INFO, json.dumps(info, indent=2, default=str) + "\n")
        sync(folder.parent)
        self._samples = self._create(layout.SAMPLES, layout.SAMPLE_COLUMNS)
        self._notices = self._create(layout.NOTICES)

    def add_sample(self, sample: GazeSample) -> None:
        self.add_values(values_of(sample))

    def add_values(self, values: list[Any]) -> None:
        """A sample, as the values of its channels."""
        self._samples.write(layout.line_from_values(values))

    def add_notice(self, notice: Notice | layout.StoredNotice) -> None:
        self._notices.write(layout.line_from_notice(notice).encode())

    def add_tags(self, notice: layout.StoredNotice) -> None:
        self._tags = self._tags or self._create(layout.TAGS)
        self._tags.write(layout.line_from_notice(notice).encode())

    def add_calibration(self, calibration: Calibration | None, time_ns: int) -> None:
        self.add_notice(layout.notice_of_calibration(calibration, time_ns))
        if calibration:
            self.keep_first(calibration)

    def keep_first(self, calibration: Calibration) -> None:
        """Every change is a notice. The first is also a file, ready for `--calibration`."""
        if not (path := self._folder / layout.CALIBRATION).exists():
            self.flush()  # saving waits for the disk
            save_calibration(path, calibration)

    def add_frame(
        self, camera: CameraName, image: bytes | np.ndarray, capture_ns: int, sequence: int
    ) -> None:
        quality = SCENE_QUALITY if camera == "scene" else EYE_QUALITY
        jpeg = encode_jpeg(image, quality) if isinstance(image, np.ndarray) else image
        if camera not in self._videos:
            height, width, *_ = simplejpeg.decode_jpeg_header(jpeg, strict=False)
            self._videos[camera] = (
                MatroskaWriter(self._create(layout.video_name(camera)), width, height),
                self._create(layout.index_name(camera), layout.IndexEntry._fields),
            )
        video, index = self._videos[camera]
        offset = video.add(jpeg, capture_ns)
        index.write(layout.line_from_cells((capture_ns, sequence, offset, len(jpeg))).encode())

    def flush(self) -> None:
        """What was added now survives the end of this process."""
        for video, _ in self._videos.values():
            video.flush()
        for file in self._files:
            file.flush()

    def sync(self) -> None:
        """What was flushed now survives a power cut."""
        files = list(self._files)
        for file in files:
            os.fsync(file.fileno())
        if len(files) > self._files_in_synced_folder:
            sync(self._folder)
            self._files_in_synced_folder = len(files)

    def close(self) -> None:
        for file in self._files:
            with suppress(OSError):  # the flush before it has told of a full disk
                file.close()

    def _create(self, name: str, columns: tuple[str, ...] = ()) -> BinaryIO:
        file = (self._folder / name).open("xb")
        self._files.append(file)
        if columns:
            file.write(layout.line_from_cells(columns).encode())
        return file
