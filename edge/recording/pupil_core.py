"""Reads a recording folder of Pupil Capture 1.16 or later."""

import heapq
import json
import logging
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgpack
import numpy as np

from calibration.lens import Lens
from edge.calibrating.files import load_lens
from edge.files.shots import Shot
from edge.files.video import read_video
from edge.recording.contents import Recording
from edge.recording.layout import CAMERAS, MALFORMED, StoredNotice, checked_ns, finite
from edge.recording.pupil_terms import EYE_OF_ID, annotation_details, eye_from_datum, px_from_norm
from firmware_bridge.sample import CameraName, Eye, EyeSample, EyeState, GazeSample, NoGaze

INFO = "info.player.json"
MAX_DATUM_BYTES = 2**26
_STEM: dict[CameraName, str] = {"right": "eye0", "left": "eye1", "scene": "world"}
_DEFAULT_SCENE_SIZE = (1280, 720)  # Capture's, for a folder with neither scene video nor lens
_BARE_VIDEO = "name the video file itself to use its own, rougher times"
_REORDER_SAMPLES = 256  # Capture stores the two eyes' data slightly out of order

Record = TypeVar("Record")
log = logging.getLogger(__name__)


class PupilCoreRecording(Recording):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.info = json.loads((folder / INFO).read_bytes())
            self.start_ns = _ns(self.info["start_time_synced_s"])
            self._start_unix_ns = _ns(self.info["start_time_system_s"])
        except MALFORMED as error:
            raise ValueError(
                f"{folder / INFO} is damaged ({error}); copy the recording again"
            ) from error
        self._videos = {camera: self._find_videos(camera) for camera in CAMERAS}
        self.cameras = tuple(camera for camera in CAMERAS if self._videos[camera])

    @property
    def start_unix_ns(self) -> int:
        return self._start_unix_ns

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
        stems = [video.stem for video in self._videos[camera]]
        if not stems and self._times_file(_STEM[camera]).is_file():
            stems = [_STEM[camera]]  # the video was left out, as people do when they share
        return np.concatenate([np.empty(0, np.int64), *map(self._timestamps, stems)])

    def samples(self) -> Iterator[GazeSample]:
        """Capture's own gaze or, if it was not calibrated, its pupils."""
        gaze = self.folder / "gaze.pldata"
        if gaze.is_file() and gaze.stat().st_size:
            stored = self._data("gaze", self._sample_from_gaze)
        else:
            stored = self._data("pupil", _sample_from_pupil)
        for sequence, sample in enumerate(_in_time_order(stored)):
            yield replace(sample, sequence=sequence)

    def notices(self) -> Iterator[StoredNotice]:
        return self._data(
            "annotation",
            lambda datum: StoredNotice(
                "annotation", _ns(datum["timestamp"]), annotation_details(datum)
            ),
        )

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
        index = 0
        for video in self._videos[camera]:
            times_ns = self._timestamps(video.stem)
            if not len(times_ns):
                continue
            with read_video(video, colour) as footage:
                shots = iter(footage)
                for time_ns in times_ns:
                    shot = next(shots, Shot(index, None))
                    yield replace(shot, index=index, time_s=self.seconds(int(time_ns)))
                    index += 1
                if left_out := sum(1 for _ in shots):
                    log.warning("%s has no timestamps for its last %d frames", video, left_out)

    def _data(self, name: str, parse: Callable[[Any], Record | None]) -> Iterator[Record]:
        path = self.folder / f"{name}.pldata"
        if not path.is_file():
            return
        with path.open("rb") as file:
            pairs = msgpack.Unpacker(file, max_buffer_size=MAX_DATUM_BYTES, max_array_len=2)
            whole_bytes = 0
            with suppress(*MALFORMED, msgpack.UnpackException):
                for _topic, packed in pairs:
                    if (record := parse(msgpack.unpackb(packed, strict_map_key=False))) is not None:
                        yield record
                    whole_bytes = pairs.tell()
        if whole_bytes < path.stat().st_size:
            log.warning("%s is damaged or cut at byte %d; the rest is left out", path, whole_bytes)

    def _sample_from_gaze(self, datum: dict[str, Any]) -> GazeSample:
        eyes = {EYE_OF_ID[pupil["id"]]: eye_from_datum(pupil) for pupil in datum["base_data"]}
        sample = _sample_without_gaze(datum, eyes)
        x, y = px_from_norm(datum["norm_pos"], self.scene_size)
        if sample.reason is not NoGaze.UNCALIBRATED:
            return sample
        if not abs(x) + abs(y) < 1e6:  # Capture's 3D model can diverge
            return replace(sample, reason=NoGaze.NO_PUPIL)
        confidence = finite(datum["confidence"])
        return replace(sample, gaze_x=x, gaze_y=y, confidence=confidence, reason=None)


def _sample_from_pupil(datum: dict[str, Any]) -> GazeSample | None:
    if datum["topic"].endswith(".3d"):  # repeats the 2D datum of the same frame
        return None
    return _sample_without_gaze(datum, {EYE_OF_ID[datum["id"]]: eye_from_datum(datum)})


def _sample_without_gaze(datum: dict[str, Any], eyes: dict[Eye, EyeSample]) -> GazeSample:
    if any(eye.x is not None for eye in eyes.values()):
        reason = NoGaze.UNCALIBRATED
    elif eyes and all(eye.state is EyeState.CLOSED for eye in eyes.values()):
        reason = NoGaze.CLOSED
    else:
        reason = NoGaze.NO_PUPIL
    return GazeSample(
        0, _ns(datum["timestamp"]), reason=reason, left=eyes.get("left"), right=eyes.get("right")
    )


def _in_time_order(samples: Iterator[GazeSample]) -> Iterator[GazeSample]:
    waiting: list[tuple[int, int, GazeSample]] = []
    for arrival, sample in enumerate(samples):
        heapq.heappush(waiting, (sample.capture_ns, arrival, sample))
        if len(waiting) > _REORDER_SAMPLES:
            yield heapq.heappop(waiting)[2]
    yield from (sample for _, _, sample in sorted(waiting))


def _ns(seconds: float) -> int:
    return checked_ns(round(float(seconds) * 1e9))
