"""Reads a recording folder of Pupil Capture 1.16 or later."""

import heapq
import json
import logging
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from calibration.lens import Lens
from edge.calibrating.files import load_lens
from edge.files.shots import Footage, Shot
from edge.files.video import read_video
from edge.recording.contents import Recording
from edge.recording.layout import CAMERAS, MALFORMED, StoredNotice
from edge.recording.pupil_clock import PupilClock
from edge.recording.pupil_files import (
    DataFile,
    Datum,
    annotation_files,
    gaze_files,
    ns_from_seconds,
    pupil_files,
    with_data,
)
from edge.recording.pupil_references import NOTIFICATIONS, PLAYERS_POINTS, PUPILS
from edge.recording.pupil_samples import gaze_reading, pupil_reading, samples_from, with_3d
from edge.recording.pupil_terms import annotation_details
from firmware_bridge.sample import CameraName, GazeSample

INFO = "info.player.json"
_STEM: dict[CameraName, str] = {"right": "eye0", "left": "eye1", "scene": "world"}
_DEFAULT_SCENE_SIZE = (1280, 720)  # Capture's, for a folder with neither scene video nor lens
_BARE_VIDEO = "name the video file itself to use its own, rougher times"

Record = TypeVar("Record")
log = logging.getLogger(__name__)


class PupilCoreRecording(Recording):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.info = json.loads((folder / INFO).read_bytes())
            self.start_ns = ns_from_seconds(self.info["start_time_synced_s"])
            self._start_unix_ns = ns_from_seconds(self.info["start_time_system_s"])
            self._duration_ns = ns_from_seconds(self.info.get("duration_s") or 0)
        except MALFORMED as error:
            raise ValueError(
                f"{folder / INFO} is damaged ({error}); copy the recording again"
            ) from error
        self._files: dict[Path, DataFile] = {}
        self._videos = {camera: self._find_videos(camera) for camera in CAMERAS}
        self.cameras = tuple(camera for camera in CAMERAS if self._videos[camera])

    @property
    def start_unix_ns(self) -> int:
        return self._start_unix_ns

    @property
    def stated_s(self) -> float:
        """Capture reads the length off its clock, so a jump spoils it."""
        return 0.0 if self._clock.jumped else self._duration_ns / 1e9

    @cached_property
    def lens(self) -> Lens | None:
        path = self.folder / "world.intrinsics"
        picture = self.first_picture("scene")
        try:
            return load_lens(path, None if picture is None else picture.shape[1::-1])
        except FileNotFoundError:
            return None
        except ValueError as error:
            log.warning("%s; angles are left out", error)
            return None

    @property
    def lens_known(self) -> bool:
        return self.lens is not None

    @cached_property
    def scene_size(self) -> tuple[int, int]:
        return super().scene_size or _DEFAULT_SCENE_SIZE

    def view_of(self, camera: CameraName) -> dict[str, Any]:
        view = super().view_of(camera)
        if camera != "scene" and (picture := self.first_picture(camera)) is not None:
            with suppress(OSError, ValueError):  # the eye model does without
                lens = load_lens(self.folder / f"{_STEM[camera]}.intrinsics", picture.shape[1::-1])
                view["focal_px"] = lens.camera_matrix[0][0]
        return view

    def frame_times(self, camera: CameraName) -> np.ndarray:
        return self._clock.mended(self._stored_times(camera))

    def samples(self) -> Iterator[GazeSample]:
        """The stored gaze or, if there is none, the pupils."""
        if self._gaze_files:
            parse = partial(gaze_reading, size=self.scene_size)
            return samples_from(self._data(self._gaze_files, parse))
        return samples_from(with_3d(self._data(self._pupil_files, pupil_reading)))

    def notices(self) -> Iterator[StoredNotice]:
        return self._data(annotation_files(self.folder), _annotation, sparse=True)

    def seconds_of_stored(self, stored_s: np.ndarray) -> np.ndarray:
        """Times on Pupil's clock, as seconds in the recording."""
        times_ns = self._clock.mended(np.rint(stored_s * 1e9).astype(np.int64), sparse=True)
        return (times_ns - self.start_ns) / 1e9

    def raw_files(self) -> list[Path]:
        """All that tracking and calibrating it again can use."""
        videos = [video for each in self._videos.values() for video in each]
        stems = {*_STEM.values(), *(video.stem for video in videos)}
        names = [
            INFO,
            NOTIFICATIONS,
            PLAYERS_POINTS,
            PUPILS,
            *(f"{it}.intrinsics" for it in _STEM.values()),
        ]
        paths = [*videos, *map(self._times_file, stems), *(self.folder / name for name in names)]
        return sorted(path for path in paths if path.is_file())

    @cached_property
    def _gaze_files(self) -> list[Path]:
        return gaze_files(self.folder)

    @cached_property
    def _pupil_files(self) -> list[Path]:
        return pupil_files(self.folder)

    @cached_property
    def _clock(self) -> PupilClock:
        streams = []
        for camera in CAMERAS:
            with suppress(ValueError):  # reported when that camera is asked for
                streams.append(self._stored_times(camera))
        if not any(map(len, streams)):
            live = with_data(self.folder / "gaze.pldata", self.folder / "pupil.pldata")
            streams = [self._file(path).times_ns for path in live[:1]]
        clock = PupilClock(streams, self.start_ns, self._duration_ns)
        if clock.jumped:
            before, after = clock.stretches[:2]
            log.warning(
                "the clock of %s jumps by %+.1f s after %.1f s (jumps in all: %d); "
                "later times are moved so that they follow on",
                self.folder,
                -after.offset_ns / 1e9,
                self.seconds(before.last_ns),
                len(clock.stretches) - 1,
            )
        return clock

    def _stored_times(self, camera: CameraName) -> np.ndarray:
        stems = [video.stem for video in self._videos[camera]]
        if not stems and self._times_file(_STEM[camera]).is_file():
            stems = [_STEM[camera]]  # the video was left out, as people do when they share
        return np.concatenate([np.empty(0, np.int64), *map(self._timestamps, stems)])

    def _find_videos(self, camera: CameraName) -> list[Path]:
        """A camera that reconnects starts another part, such as world_001.mp4."""
        part = re.compile(rf"{_STEM[camera]}(_\d{{3}})?\.(mp4|mkv|avi|mjpeg|h264)", re.IGNORECASE)
        by_stem = {p.stem: p for p in sorted(self.folder.iterdir()) if part.fullmatch(p.name)}
        for stem, video in list(by_stem.items()):
            if not self._times_file(stem).is_file():
                log.warning("%s has no timestamps, as after a crash; %s", video, _BARE_VIDEO)
                del by_stem[stem]
        return list(by_stem.values())

    def _times_file(self, stem: str) -> Path:
        return self.folder / f"{stem}_timestamps.npy"

    def _timestamps(self, stem: str) -> np.ndarray:
        path = self._times_file(stem)
        try:  # mapping it means that a false length cannot claim memory
            seconds = np.array(np.lib.format.open_memmap(path, mode="r"), float)
            if seconds.ndim != 1 or not (np.abs(seconds) < 4e9).all():
                raise ValueError("it is not a list of times")
        except Exception as error:  # NumPy's header parser raises many kinds
            raise ValueError(f"{path} is damaged ({error}); {_BARE_VIDEO}") from error
        return np.rint(seconds * 1e9).astype(np.int64)

    def _shots(self, camera: CameraName, colour: bool) -> Generator[Shot, None, None]:
        videos, times_ns, first = self._videos[camera], self.frame_times(camera), 0
        for video in videos:
            if not (count := len(self._timestamps(video.stem))):
                continue
            with _read_part(video, colour, alone=len(videos) == 1) as footage:
                shots = iter(footage)
                for index in range(first, first + count):
                    shot = next(shots, Shot(index, None))
                    time_s = self.seconds(int(times_ns[index]))
                    yield Shot(index, shot.pixels, "", time_s, shot.jpeg)
                if left_out := sum(1 for _ in shots):
                    log.warning("%s has no timestamps for its last %d frames", video, left_out)
            first += count

    def _file(self, path: Path) -> DataFile:
        if path not in self._files:
            self._files[path] = DataFile(path)
        return self._files[path]

    def _data(
        self, paths: list[Path], parse: Callable[[int, Datum], Record], sparse: bool = False
    ) -> Iterator[Record]:
        """In order of time."""

        def records(file: DataFile) -> Iterator[tuple[int, Record]]:
            for time_ns, datum in file.in_order(self._clock.mended(file.times_ns, sparse)):
                try:
                    yield time_ns, parse(time_ns, datum)
                except MALFORMED as error:
                    file.complain(error)

        merged = heapq.merge(*(records(self._file(path)) for path in paths), key=itemgetter(0))
        return (record for _, record in merged)


def _annotation(time_ns: int, datum: Datum) -> StoredNotice:
    return StoredNotice("annotation", time_ns, annotation_details(datum))


def _read_part(video: Path, colour: bool, alone: bool) -> Footage:
    """A camera that reconnects only briefly leaves an empty part between sound ones."""
    try:
        return read_video(video, colour, packed=True)
    except ValueError as error:
        if alone:
            raise
        log.warning("%s. Its frames count as corrupt, and the other parts are read", error)
        nothing: tuple[Shot, ...] = ()
        return Footage((shot for shot in nothing), 0)
