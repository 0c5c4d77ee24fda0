"""A recording as the eye-tracking files of a BIDS data set (version 1.11)."""

import gzip
import json
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from math import isnan, nan
from pathlib import Path
from typing import Any

import numpy as np

from edge import __version__
from edge.files.atomic import replacing, write_atomically
from edge.recording.contents import Recording
from edge.recording.summary import rate_and_missing
from edge.tracking.events import Event
from firmware_bridge.sample import EYES, Eye, GazeSample

MAX_ROWS = 50_000_000
_GAZE_COLUMNS = {
    "timestamp": {"Description": "Exposure, from the start of the recording", "Units": "s"},
    "x_coordinate": {"Description": "Gaze in the scene image, from the left", "Units": "pixel"},
    "y_coordinate": {"Description": "Gaze in the scene image, from the top", "Units": "pixel"},
    "pupil_size": {"Description": "Pupil diameter, the mean of the eyes that have one"},
    "confidence": {"Description": "That of the pupils which gaze rests on, from 0 to 1"},
}
_EVENT_COLUMNS = {
    "onset": {"Description": "On the clock of the timestamp column", "Units": "s"},
    "duration": {"Description": "Length of the event", "Units": "s"},
    "trial_type": {"Description": "blink, closure, fixation, saccade or annotation"},
    "message": {"Description": "The label of an annotation"},
}


def write_bids(recording: Recording, root: Path, subject: str, task: str, run: int | None) -> Path:
    """Adds to the data set at `root`, and returns the table of samples. Nothing is overwritten."""
    for option, label in (("--subject", subject), ("--task", task)):
        if not re.fullmatch("[A-Za-z0-9]+", label):
            raise ValueError(f"BIDS allows only A to Z and digits in {option}, not {label!r}")
    stem = f"sub-{subject}_task-{task}{f'_run-{run}' if run else ''}_recording-eye1"
    table, sidecar, events_table, events_sidecar = paths = [
        root / f"sub-{subject}" / "beh" / f"{stem}_{kind}.{suffix}"
        for kind in ("physio", "physioevents")
        for suffix in ("tsv.gz", "json")
    ]
    if taken := [path for path in paths if path.exists()]:
        raise FileExistsError(f"{taken[0]} exists; give another --subject, --task or --run")
    signal = _Signal(recording)
    events = recording.find_events(signal.gathering())
    rate_hz, rows, unit = signal.regular()
    about = _about(recording, signal.eyes, unit) | {
        "TaskName": task,
        "SamplingFrequency": rate_hz,
        "StartTime": rows[0, 0],
    }
    about_events = {"Columns": [*_EVENT_COLUMNS], "OnsetSource": "timestamp", **_EVENT_COLUMNS}
    with ExitStack() as stack:
        scratch = {path: stack.enter_context(replacing(path)) for path in paths}
        _write_table(scratch[table], (row.tolist() for row in rows))
        scratch[sidecar].write_text(_json(about))
        _write_table(scratch[events_table], _event_rows(recording, events))
        scratch[events_sidecar].write_text(_json(about_events | {"TaskName": task}))
    if not (description := root / "dataset_description.json").exists():
        fields = {"Name": root.resolve().name, "BIDSVersion": "1.11.0", "DatasetType": "raw"}
        write_atomically(description, _json(fields))
    return table


class _Signal:
    def __init__(self, recording: Recording) -> None:
        self.eyes: set[Eye] = set()
        self._recording, self._values = recording, array("d")

    def gathering(self) -> Iterator[GazeSample]:
        for sample in self._recording.samples_with_progress():
            eyes = {name: eye for name in EYES if (eye := getattr(sample, name))}
            self.eyes.update(eyes)
            sizes = [_mean(eye.pupil_mm for eye in eyes.values())]
            sizes.append(_mean(eye.major for eye in eyes.values()))
            gaze = sample.gaze_x, sample.gaze_y, sample.confidence if sample.valid else None
            self._values.append(self._recording.seconds(sample.capture_ns))
            self._values.extend([nan if value is None else value for value in (*gaze, *sizes)])
            yield sample

    def regular(self) -> tuple[float, np.ndarray, str]:
        """The rate, the rows and the pupil's unit.

        BIDS takes rows to be evenly spaced, so gaps get empty ones. Samples keep their own times.
        """
        values = np.frombuffer(self._values).reshape(-1, 6)
        times_s = np.maximum.accumulate(values[:, 0])
        if not (rate_hz := rate_and_missing(times_s)[0]):
            raise ValueError(f"{self._recording.folder} has too few samples for BIDS")
        periods = np.diff(times_s) * rate_hz
        places = np.r_[0, np.where(periods > 1.75, np.rint(periods), 1).cumsum()]
        if places[-1] > MAX_ROWS:
            raise ValueError(
                f"{self._recording.folder} has gaps too long to fill; leave out --bids"
            )
        in_mm = np.isfinite(values[:, 4]).any()
        rows = np.full((int(places[-1]) + 1, 5), nan)
        rows[places.astype(int)] = values[:, [0, 1, 2, 4 if in_mm else 5, 3]]
        rows[:, 0] = np.interp(np.arange(len(rows)), places, times_s)
        return round(places[-1] / np.ptp(times_s), 4), rows, "mm" if in_mm else "pixel"


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _about(recording: Recording, eyes: set[Eye], unit: str) -> dict[str, Any]:
    size = "{}×{} ".format(*recording.scene_size) if recording.scene_size else ""
    about: dict[str, Any] = {
        "PhysioType": "eyetrack",
        "RecordedEye": next(iter(eyes)) if len(eyes) == 1 else "cyclopean",
        "SampleCoordinateSystem": "custom",
        "EnvironmentCoordinates": "top-left",
        "Description": f"Gaze in the {size}scene image, converted by gazed {__version__}.",
        "Columns": [*_GAZE_COLUMNS],
        **_GAZE_COLUMNS,
        "pupil_size": _GAZE_COLUMNS["pupil_size"] | {"Units": unit},
    }
    calibration = recording.calibration_at(0)
    if calibration and calibration.quality and calibration.quality.accuracy_deg is not None:
        about["AverageCalibrationError"] = calibration.quality.accuracy_deg
        about["Description"] = " ".join([about["Description"], *calibration.quality.notes])
    return about


def _event_rows(recording: Recording, events: list[Event]) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = [
        (recording.seconds(event.onset_ns), event.duration_ns / 1e9, event.kind, nan)
        for event in events
    ]
    for note in recording.annotations():
        # A tab or a newline would break the table, and a quote opens a cell for many readers.
        label = " ".join(str(note.details.get("label", "")).split()).replace('"', "'")
        duration_s = note.details.get("duration_s")
        duration_s = duration_s if isinstance(duration_s, int | float) else 0.0
        rows.append((recording.seconds(note.time_ns), duration_s, "annotation", label or nan))
    return sorted(rows, key=lambda row: row[0])


def _write_table(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    def cell(value: Any) -> str:
        return value if isinstance(value, str) else "n/a" if isnan(value) else f"{value:.6f}"

    # The header holds no name or time, which the validator would call private.
    with path.open("wb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
        for row in rows:
            packed.write(("\t".join(map(cell, row)) + "\n").encode(errors="replace"))


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, indent=2) + "\n"
