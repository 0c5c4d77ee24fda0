"""Tracks stored frames as fast as they come, as the rows that `gazed track` writes."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from tqdm import tqdm

from edge.files.shots import batches
from edge.files.tables import as_text
from edge.sources.footage import Shot, open_footage, read_ahead, recorded_view, recording_at
from edge.tracking.face import sample as face
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import open_face_tracker, open_tracker
from firmware_bridge.sample import Eye, EyeSample

if TYPE_CHECKING:  # calibrations load only when there is one: they are a third of the start-up
    from calibration.mapper import GazeMapper
    from calibration.model import Calibration

FRAME_COLUMNS = ("frame", "file", "time_s")
EYE_COLUMNS = ("state", "x", "y", "major", "minor", "angle_deg", "confidence")
GAZE_COLUMNS = ("gaze_x", "gaze_y")
Rows = Generator[Sequence[object], None, None]  # the header comes first
Found = TypeVar("Found")


@dataclass(frozen=True)
class Job:
    source: Path
    models: Path | None = None
    stills: bool = False
    calibration: Path | None = None
    camera: Eye | None = None
    half: Literal["left", "right"] | None = None


class _Source:
    """A job's frames, with the view and the calibration that belong to them."""

    def __init__(self, job: Job) -> None:
        self._path, self.given = job.source, None
        if job.calibration:
            from edge.calibrating.files import load_calibration

            self.given = load_calibration(job.calibration)
        self.recording = recording = recording_at(job.source)
        known = recording.cameras if recording else self.given.eyes if self.given else ()
        only_left = "left" in known and "right" not in known
        self.camera: Eye = job.camera or ("left" if only_left else "right")
        self.view = recorded_view(recording, self.camera, job.half)
        self._mapping: tuple[Calibration, tuple[int, int], GazeMapper] | None = None

    def calibration_at(self, time_s: float) -> "Calibration | None":
        if self.given or not (self.recording and self.recording.was_calibrated_at(time_s)):
            return self.given
        return self.recording.calibration_at(time_s)

    def rows(
        self,
        tracker: Tracker[Found],
        columns: Sequence[str],
        cells: Callable[[Found, tuple[int, ...], Shot], list[str]],
    ) -> Rows:
        def track(shot: Shot) -> tuple[Shot, Found | None]:
            if shot.pixels is None:
                tracker.reset()
                return shot, None
            return shot, tracker.track(self.view.apply(shot.pixels))

        yield *FRAME_COLUMNS, *columns
        with open_footage(self._path, name=self.camera) as footage:
            shots = tqdm(read_ahead(footage), "Tracking", footage.count, unit="frame", disable=None)
            # Tracking and writing take turns by the batch, so that each finds the cache warm.
            for batch in batches(map(track, shots), lambda tracked: tracked[0].size_bytes):
                for shot, found in batch:
                    row = [""] * len(columns)
                    if found is not None and shot.pixels is not None:
                        row = cells(found, shot.pixels.shape, shot)
                    time_s = "" if shot.time_s is None else f"{shot.time_s:.6f}"
                    yield shot.index, as_text(shot.file), time_s, *row

    def gaze(
        self, shot: Shot, size: tuple[int, int], eyes: dict[Eye, EyeSample]
    ) -> Sequence[float | None]:
        """With the calibration rescaled to the `size` of the images that the pupils are in."""
        if (calibration := self.calibration_at(shot.time_s or 0)) is None:
            return None, None
        if not self._mapping or self._mapping[0] is not calibration or self._mapping[1] != size:
            from calibration import mapper, model

            face.check_calibrated_with(calibration, webcam=size == face.EYE_SIZE)
            sizes: dict[str, tuple[int, int] | None] = dict.fromkeys(eyes, size)
            if self.given and self.recording and "scene" in self.recording.cameras:
                sizes["scene"] = self.recording.scene_size
            views = {name: model.MountedCamera(size=each) for name, each in sizes.items() if each}
            resized = calibration.adapted_to(views)
            self._mapping = calibration, size, mapper.GazeMapper(resized)
        gaze = self._mapping[2].map(eyes.get("left"), eyes.get("right"))
        return gaze[:2] if gaze else (None, None)


def eye_rows(job: Job) -> Rows:
    source = _Source(job)
    if source.given and source.camera not in source.given.eyes:
        raise ValueError(
            f"{job.calibration} has no {source.camera} eye; calibrate it, or use --camera"
        )
    if source.recording:
        source.recording.check_not_a_webcam()

    def cells(in_view: EyeSample, shape: tuple[int, ...], shot: Shot) -> list[str]:
        eye = source.view.restore(in_view, shape)
        gaze = source.gaze(shot, (shape[1], shape[0]), {source.camera: eye})
        ellipse = eye.x, eye.y, eye.major, eye.minor, eye.angle_deg, eye.confidence
        return [eye.state.value, *_numbers((*ellipse, *gaze))]

    with closing(open_tracker(job.models, stills=job.stills)) as tracker:
        yield from source.rows(tracker, EYE_COLUMNS + GAZE_COLUMNS, cells)


def face_rows(job: Job, detector: Path | None) -> Rows:
    """The gaze columns are there only with a calibration."""
    source = _Source(job)
    with_gaze = bool(source.given or (source.recording and source.recording.calibration_at(0)))

    def cells(found: face.FaceSample, shape: tuple[int, ...], shot: Shot) -> list[str]:
        found = face.as_delivered(found, source.view, shape)
        values = found.cells()
        if with_gaze:
            values += source.gaze(shot, face.EYE_SIZE, {"left": found.left, "right": found.right})
        return _numbers(values)

    with closing(open_face_tracker(job.models, None, detector, stills=job.stills)) as tracker:
        yield from source.rows(tracker, face.COLUMNS + GAZE_COLUMNS * with_gaze, cells)


def _numbers(values: Sequence[float | None]) -> list[str]:
    return ["" if value is None else f"{value:.3f}" for value in values]
