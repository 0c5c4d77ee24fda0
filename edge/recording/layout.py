"""The files of a recording folder. Each only ever grows, so any prefix of it can be read.

Tables have one line a record, and a line counts once its newline is there.
"""

import json
import math
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple, cast

from edge.core.services import Notice
from firmware_bridge.sample import CameraName, EyeSample, EyeState, GazeSample, NoGaze

FORMAT_VERSION = 1
INFO = "recording.json"
SAMPLES = "samples.csv"
NOTICES = "notices.jsonl"
CALIBRATION = "calibration.json"
CAMERAS: tuple[CameraName, ...] = ("right", "left", "scene")
CALIBRATION_CHANGED = "calibration.changed"  # this notice holds the whole calibration
CLOCK_SET = "clock.set"  # this one the Unix time, after the system clock has stepped
# What picking values out of damaged JSON, msgpack or CSV can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

_GAZE_FIELDS = (
    "sequence",
    "capture_ns",
    "latency_ns",
    "scene_frame",
    "gaze_x",
    "gaze_y",
    "confidence",
    "reason",
)
_EYE_FIELDS = tuple(field.name for field in fields(EyeSample))
SAMPLE_COLUMNS = (
    *_GAZE_FIELDS,
    "lost_cameras",
    *(f"{eye}_{name}" for eye in ("left", "right") for name in _EYE_FIELDS),
)
_gaze_cells = attrgetter(*_GAZE_FIELDS)
_eye_cells = attrgetter(*_EYE_FIELDS)
_NO_EYE = (None,) * len(_EYE_FIELDS)


class IndexEntry(NamedTuple):
    """When a frame was captured, and where its JPEG lies in the video file."""

    capture_ns: int
    sequence: int
    offset: int
    size: int


def video_name(camera: CameraName) -> str:
    return f"{camera}.mkv"


def index_name(camera: CameraName) -> str:
    return f"{camera}_frames.csv"


def line_from_cells(cells: tuple[Any, ...]) -> str:
    return ",".join(["" if cell is None else str(cell) for cell in cells]) + "\n"


def entry_from_line(line: str) -> IndexEntry:
    capture_ns, sequence, offset, size = line.split(",")
    return IndexEntry(checked_ns(capture_ns), int(sequence), int(offset), int(size))


def line_from_sample(sample: GazeSample) -> str:
    left, right = (_eye_cells(eye) if eye else _NO_EYE for eye in (sample.left, sample.right))
    return line_from_cells((*_gaze_cells(sample), " ".join(sample.lost_cameras), *left, *right))


def sample_from_line(line: str) -> GazeSample:
    sequence, capture_ns, latency_ns, scene_frame, x, y, confidence, reason, lost, *eyes = (
        line.split(",")
    )
    gaze_x, gaze_y = checked_floats(x, y) if x else (None, None)
    return GazeSample(
        int(sequence),
        checked_ns(capture_ns),
        int(latency_ns),
        int(scene_frame) if scene_frame else None,
        gaze_x,
        gaze_y,
        float(confidence),
        NoGaze(reason) if reason else None,
        _eye_from_cells(eyes[: len(_NO_EYE)]),
        _eye_from_cells(eyes[len(_NO_EYE) :]),
        cast(tuple[CameraName, ...], tuple(lost.split())),
    )


def _eye_from_cells(cells: list[str]) -> EyeSample | None:
    state, x, y, major, minor, angle_deg, confidence = cells
    if not state:
        return None
    if not x:
        return EyeSample(EyeState(state), confidence=float(confidence))
    if not major:  # a webcam and the Chinsatit models give a centre alone
        x_px, y_px, chance = checked_floats(x, y, confidence)
        return EyeSample(EyeState(state), x_px, y_px, confidence=chance)
    return EyeSample(EyeState(state), *checked_floats(x, y, major, minor, angle_deg, confidence))


def line_from_notice(notice: Notice) -> str:
    return json.dumps(vars(notice), default=str) + "\n"


def notice_from_line(line: str) -> Notice:
    notice = json.loads(line)
    return Notice(str(notice["subject"]), checked_ns(notice["time_ns"]), dict(notice["details"]))


def checked_ns(value: str | float) -> int:
    """Times must leave room for their differences in 64 bits."""
    time_ns = int(value)
    if abs(time_ns) >= 2**62:
        raise ValueError(f"{time_ns} ns is not a possible time")
    return time_ns


def checked_floats(*values: str | float) -> list[float]:
    numbers = list(map(float, values))
    if not math.isfinite(sum(numbers)):
        raise ValueError(f"expected finite numbers, got {numbers}")
    return numbers
