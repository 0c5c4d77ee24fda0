"""Tracks stored frames as fast as they come, as the rows that `gazed track` writes."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from calibration import model
from calibration.mapper import GazeMapper
from edge.calibrating.files import load_calibration
from edge.cameras.footage import Shot, open_footage, read_ahead
from edge.cameras.settings import CameraSettings
from edge.cameras.view import View
from edge.files.tables import as_text
from edge.recording.reader import is_recording, open_recording
from edge.tracking.trackers import open_tracker
from firmware_bridge.sample import Eye, EyeSample

FRAME_COLUMNS = ("frame", "file", "time_s")
EYE_COLUMNS = ("state", "x", "y", "major", "minor", "angle_deg", "confidence")
GAZE_COLUMNS = ("gaze_x", "gaze_y")
Rows = Generator[Sequence[object], None, None]  # the header comes first


@dataclass(frozen=True)
class Job:
    source: Path
    models: Path | None = None
    stills: bool = False
    calibration: Path | None = None
    camera: Eye | None = None
    half: Literal["left", "right"] | None = None


class _Gaze:
    """Maps one camera's pupils, with the calibration rescaled to its frames."""

    def __init__(self, camera: Eye) -> None:
        self._camera = camera
        self._source: tuple[model.Calibration, tuple[int, ...]] | None = None

    def cells(
        self, calibration: model.Calibration | None, shot: Shot, eye: EyeSample | None
    ) -> Sequence[str]:
        if calibration is None or shot.pixels is None or self._camera not in calibration.eyes:
            return "", ""
        size = shot.pixels.shape[1], shot.pixels.shape[0]
        if not self._source or self._source[0] is not calibration or self._source[1] != size:
            self._source = calibration, size
            self._mapper = GazeMapper(calibration.adapted_to({self._camera: model.View(size=size)}))
        gaze = self._mapper.map(*((eye, None) if self._camera == "left" else (None, eye)))
        return _numbers(gaze[:2] if gaze else (None, None))


def eye_rows(job: Job) -> Rows:
    given = load_calibration(job.calibration) if job.calibration else None
    recording = open_recording(job.source) if is_recording(job.source) else None
    camera = job.camera or _only_or_right(recording.cameras if recording else given and given.eyes)
    if given and camera not in given.eyes:
        raise ValueError(f"{job.calibration} has no {camera} eye; calibrate it, or use --camera")
    settings = {"source": str(job.source), "half": job.half}
    if recording and not job.half:
        settings = recording.info.get("settings", {}).get("cameras", {}).get(camera) or settings
    view, gaze = View(CameraSettings.model_validate(settings)), _Gaze(camera)

    with closing(open_tracker(job.models, stills=job.stills)) as tracker:
        yield *FRAME_COLUMNS, *EYE_COLUMNS, *GAZE_COLUMNS
        for shot in _shots(job.source, camera):
            if shot.pixels is None:
                tracker.reset()
                yield *_frame_cells(shot), *[""] * len(EYE_COLUMNS + GAZE_COLUMNS)
                continue
            eye = view.restore(tracker.track(view.apply(shot.pixels)), shot.pixels.shape)
            calibration = given or (recording and recording.calibration_at(shot.time_s or 0))
            ellipse = _numbers((eye.x, eye.y, eye.major, eye.minor, eye.angle_deg, eye.confidence))
            yield *_frame_cells(shot), eye.state, *ellipse, *gaze.cells(calibration, shot, eye)


def _only_or_right(cameras: Any) -> Eye:
    return "left" if cameras and "left" in cameras and "right" not in cameras else "right"


def _shots(source: Path, camera: Eye) -> Iterator[Shot]:
    with open_footage(source, name=camera) as footage, closing(read_ahead(footage)) as shots:
        yield from tqdm(shots, "Tracking", footage.count, unit="frame", disable=None)


def _frame_cells(shot: Shot) -> Sequence[object]:
    return shot.index, as_text(shot.file), "" if shot.time_s is None else f"{shot.time_s:.6f}"


def _numbers(values: Sequence[float | None]) -> list[str]:
    return ["" if value is None else f"{value:.3f}" for value in values]
