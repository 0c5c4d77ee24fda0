"""A recording as tables and as a video with the gaze drawn in."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from edge.files.atomic import replacing
from edge.files.tables import as_text
from edge.recording import layout
from edge.recording.contents import Recording
from edge.recording.eye_traces import EyeTraces, write_eye_table
from edge.recording.overlay import write_gaze_video
from edge.recording.pupil_terms import gaze_eye_ids, norm_from_px
from edge.recording.study import Study
from edge.tracking.events import Event
from firmware_bridge.sample import GazeSample

GAZE, EYES, PUPIL_GAZE = "gaze.csv", "eyes.csv", "gaze_positions.csv"
EVENTS, ANNOTATIONS, VIDEO = "events.csv", "annotations.csv", "scene_gaze.mp4"
_EVENT_FIELDS = ("x", "y", "dispersion_deg", "amplitude_deg", "peak_deg_s", "confidence", "depth")
_PUPIL_2D = ("gaze_timestamp", "world_index", "confidence", "norm_pos_x", "norm_pos_y", "base_data")
_PUPIL_VECTORS = "gaze_point_3d", "eye_center0_3d", "gaze_normal0", "eye_center1_3d", "gaze_normal1"
_PUPIL_3D = tuple(f"{vector}_{axis}" for vector in _PUPIL_VECTORS for axis in "xyz")
_EYE_3D = "origin_x_mm", "origin_y_mm", "origin_z_mm", "ray_x", "ray_y", "ray_z"


def write_tables(
    recording: Recording, out: Path, with_video: bool, study: Study | None = None
) -> list[str]:
    """Returns the names of the files. None is overwritten."""
    names = [GAZE, EYES, PUPIL_GAZE, EVENTS, ANNOTATIONS, *([VIDEO] if with_video else [])]
    of_surfaces = (study or Study(recording)).tables()
    names += of_surfaces
    if taken := [name for name in names if (out / name).exists()]:
        raise FileExistsError(f"{out} already has {taken[0]}; name another folder, or remove it")
    with ExitStack() as stack:  # all appear or none does, so a failed run can simply be repeated
        scratch = {name: stack.enter_context(replacing(out / name)) for name in names}
        with _new_table(scratch[GAZE]) as ours, _new_table(scratch[PUPIL_GAZE]) as pupils:
            traces = EyeTraces(recording)
            samples = traces.gathering(recording.samples_with_progress())
            samples = _writing_pupil_rows(
                _writing_rows(samples, recording, ours), recording, pupils
            )
            events = recording.find_events(samples)
        with _new_table(scratch[EYES]) as file:
            write_eye_table(traces.result(), file)
        _write_table(scratch[EVENTS], _event_rows(events, recording))
        _write_table(scratch[ANNOTATIONS], _annotation_rows(recording))
        for name, rows in of_surfaces.items():
            _write_table(scratch[name], rows)
        if with_video:
            write_gaze_video(recording, scratch[VIDEO])
    return names


def _writing_rows(
    samples: Iterable[GazeSample], recording: Recording, file: TextIO
) -> Iterator[GazeSample]:
    file.write(layout.line_from_cells(("time_s", "unix_s", "valid", *layout.SAMPLE_COLUMNS)))
    start_unix_s = recording.start_unix_ns / 1e9
    for sample in samples:
        time_s = recording.seconds(sample.capture_ns)
        file.write(f"{time_s:.6f},{start_unix_s + time_s:.6f},{sample.valid:d},")
        file.write(layout.line_from_sample(sample))
        yield sample


def _writing_pupil_rows(
    samples: Iterable[GazeSample], recording: Recording, file: TextIO
) -> Iterator[GazeSample]:
    file.write(layout.line_from_cells(_PUPIL_2D + _PUPIL_3D))
    scene_ns, size = np.maximum.accumulate(recording.frame_times("scene")), recording.scene_size
    between_frames_ns = scene_ns[:-1] + np.diff(scene_ns) // 2
    for sample in samples:
        if size and sample.gaze_x is not None and sample.gaze_y is not None:
            timestamp = f"{sample.capture_ns / 1e9:.6f}"
            nearest = between_frames_ns.searchsorted(sample.capture_ns) if len(scene_ns) else ""
            x, y = norm_from_px(sample.gaze_x, sample.gaze_y, size)
            base_data = " ".join(f"{timestamp}-{id_}" for id_ in gaze_eye_ids(sample))
            file.write(f"{timestamp},{nearest},{sample.confidence:.4f},{x:.8f},{y:.8f},{base_data}")
            file.write("," + layout.line_from_cells(_cells_3d(sample)))
        yield sample


def _cells_3d(sample: GazeSample) -> list[float | None]:
    cells = [sample.point_x_mm, sample.point_y_mm, sample.point_z_mm]
    for eye in (sample.right, sample.left):
        cells += [getattr(eye, name, None) for name in _EYE_3D]
    return cells


def _event_rows(events: list[Event], recording: Recording) -> Iterator[Iterable[Any]]:
    yield "kind", "time_s", "duration_ms", *_EVENT_FIELDS
    for event in events:
        values = [event.duration_ns / 1e6, *(getattr(event, name) for name in _EVENT_FIELDS)]
        cells = ("" if value is None else f"{value:.3f}" for value in values)
        yield event.kind, f"{recording.seconds(event.onset_ns):.6f}", *cells


def _annotation_rows(recording: Recording) -> Iterator[Iterable[Any]]:
    yield "time_s", "duration_s", "label", "details"
    for notice in recording.annotations():
        details = dict(notice.details)
        label, duration_s = str(details.pop("label", "")), str(details.pop("duration_s", 0.0))
        rest = json.dumps(details, ensure_ascii=False) if details else ""
        yield f"{recording.seconds(notice.time_ns):.6f}", as_text(duration_s), as_text(label), rest


def _new_table(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="replace", newline="")


def _write_table(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with _new_table(path) as file:
        csv.writer(file).writerows(rows)
