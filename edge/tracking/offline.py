"""Tracks stored frames as fast as they come, as the rows that `gazed track` writes."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from calibration import model
from calibration.mapper import GazeMapper
from edge.calibrating.files import load_calibration
from edge.cameras.footage import Shot, open_footage, read_ahead
from edge.cameras.settings import CameraSettings
from edge.cameras.view import View
from edge.files.tables import as_text
from edge.recording.contents import Recording
from edge.recording.reader import is_recording, open_recording
from edge.tracking import face
from edge.tracking.trackers import open_face_tracker, open_tracker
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
    """Maps pupils, with the calibration rescaled to the frames that they were found in."""

    def __init__(self) -> None:
        self._made_for: tuple[model.Calibration, tuple[int, ...]] | None = None

    def cells(
        self,
        calibration: model.Calibration | None,
        shape: tuple[int, ...],
        eyes: dict[Eye, EyeSample],
    ) -> Sequence[str]:
        if calibration is None:
            return "", ""
        if not self._made_for or self._made_for[0] is not calibration or self._made_for[1] != shape:
            self._made_for = calibration, shape
            views = dict.fromkeys(eyes, model.View(size=(shape[1], shape[0])))
            self._mapper = GazeMapper(calibration.adapted_to(views))
        gaze = self._mapper.map(eyes.get("left"), eyes.get("right"))
        return _numbers(gaze[:2] if gaze else (None, None))


def eye_rows(job: Job) -> Rows:
    given = load_calibration(job.calibration) if job.calibration else None
    recording = open_recording(job.source) if is_recording(job.source) else None
    camera = job.camera or _only_or_right(recording.cameras if recording else given and given.eyes)
    if given and camera not in given.eyes:
        raise ValueError(f"{job.calibration} has no {camera} eye; calibrate it, or use --camera")
    view, gaze = _view(job, recording, camera), _Gaze()
    if recording:
        recording.check_not_a_webcam()

    with closing(open_tracker(job.models, stills=job.stills)) as tracker:
        yield *FRAME_COLUMNS, *EYE_COLUMNS, *GAZE_COLUMNS
        for shot in _shots(job.source, camera):
            if shot.pixels is None:
                tracker.reset()
                yield *_frame_cells(shot), *[""] * len(EYE_COLUMNS + GAZE_COLUMNS)
                continue
            eye = view.restore(tracker.track(view.apply(shot.pixels)), shot.pixels.shape)
            calibration = given or _calibration_then(recording, shot)
            ellipse = _numbers((eye.x, eye.y, eye.major, eye.minor, eye.angle_deg, eye.confidence))
            yield (
                *_frame_cells(shot),
                eye.state,
                *ellipse,
                *gaze.cells(calibration, shot.pixels.shape, {camera: eye}),
            )


def face_rows(job: Job, detector: Path | None) -> Rows:
    """The gaze columns are there only with a calibration."""
    given = load_calibration(job.calibration) if job.calibration else None
    recording = open_recording(job.source) if is_recording(job.source) else None
    camera = job.camera or _only_or_right(recording and recording.cameras)
    with_gaze = given or (recording and recording.calibration_at(inf))
    header = (*face.COLUMNS, *(GAZE_COLUMNS if with_gaze else ()))
    view, gaze = _view(job, recording, camera), _Gaze()
    with closing(open_face_tracker(job.models, None, detector, stills=job.stills)) as tracker:
        yield *FRAME_COLUMNS, *header
        for shot in _shots(job.source, camera):
            cells = [""] * len(header)
            if shot.pixels is not None:
                found = tracker.track(view.apply(shot.pixels))
                eyes: dict[Eye, EyeSample] = {"left": found.left, "right": found.right}
                if found.points_px is not None:
                    shape = shot.pixels.shape
                    points_px = [view.restore_px(x, y, shape) for x, y in found.points_px.tolist()]
                    found = replace(found, points_px=np.array(points_px))
                cells = _numbers(found.cells())
                if with_gaze:
                    calibration = given or _calibration_then(recording, shot)
                    cells += gaze.cells(calibration, face.EYE_SIZE[::-1], eyes)
            yield *_frame_cells(shot), *cells


def _view(job: Job, recording: Recording | None, camera: Eye) -> View:
    keys: dict[str, Any] = recording.view_of(camera) if recording else {}
    keys |= {"half": job.half, "crop": None} if job.half else {}
    return View(CameraSettings(source=str(job.source), **keys))


def _calibration_then(recording: Recording | None, shot: Shot) -> model.Calibration | None:
    return recording.calibration_at(shot.time_s or 0) if recording else None


def _only_or_right(cameras: Any) -> Eye:
    return "left" if cameras and "left" in cameras and "right" not in cameras else "right"


def _shots(source: Path, camera: Eye) -> Iterator[Shot]:
    with open_footage(source, name=camera) as footage, closing(read_ahead(footage)) as shots:
        yield from tqdm(shots, "Tracking", footage.count, unit="frame", disable=None)


def _frame_cells(shot: Shot) -> Sequence[object]:
    return shot.index, as_text(shot.file), "" if shot.time_s is None else f"{shot.time_s:.6f}"


def _numbers(values: Sequence[float | None]) -> list[str]:
    return ["" if value is None else f"{value:.3f}" for value in values]
