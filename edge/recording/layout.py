"""The files of a recording folder. Each only ever grows, so any prefix of it can be read.

Tables have one line a record, and a line counts once its newline is there.
"""

import json
import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic_core import to_json

from calibration.model import Calibration
from edge.core.notices import Notice
from firmware_bridge.channels import CHANNELS, values_of
from firmware_bridge.sample import CameraName, EyeSample, GazeSample

FORMAT_VERSION = 2  # has more columns than version 1, which 0.3.0 would call damage
READABLE_VERSIONS = 1, 2
INFO = "recording.json"
SAMPLES = "samples.csv"
NOTICES = "notices.jsonl"
TAGS = "tags.jsonl"  # laid out as the notices are, and there only if there were surfaces
CALIBRATION = "calibration.json"
PUPIL_CORE = "pupil-core"  # holds the videos of a recording that was processed from Pupil's
UNFINISHED = ".unfinished"  # holds the work of `gazed process`, until that is done
CAMERAS: tuple[CameraName, ...] = ("right", "left", "scene")
CALIBRATION_CHANGED = "calibration.changed"  # this notice holds the whole calibration
WEARER_CHANGED = "wearer.changed"  # this one a later `wearer` than that in INFO
CLOCK_SET = "clock.set"  # this one the Unix time, after the system clock has stepped
SURFACES_CHANGED, TAGS_FOUND = "surfaces.changed", "tags.found"
# What picking values out of damaged JSON, msgpack or CSV can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

SAMPLE_COLUMNS = tuple(channel.name for channel in CHANNELS)
_LISTS = [place for place, channel in enumerate(CHANNELS) if channel.kind is tuple]
_POINTS = [(f"{name}_x", f"{name}_y") for name in ("gaze", "left", "right")]


class StoredNotice(NamedTuple):
    """A notice as a recording holds it, whichever program or version wrote it."""

    subject: str
    time_ns: int
    details: dict[str, Any]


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


def line_from_cells(cells: Sequence[Any]) -> str:
    return ",".join(["" if cell is None else str(cell) for cell in cells]) + "\n"


def line_from_sample(sample: GazeSample) -> str:
    return line_from_values(values_of(sample)).decode()


def line_from_values(values: list[Any]) -> bytes:
    """Of a sample's channels. JSON has the same exact digits, and is written ten times as fast."""
    for place in _LISTS:
        values[place] = " ".join(values[place] or ())
    cells = to_json(values, serialize_unknown=True)[1:-1]
    return cells.replace(b"null", b"").replace(b'"', b"") + b"\n"


def sample_parser(columns: Sequence[str]) -> Callable[[str], GazeSample]:
    """Reads by name. A channel without a column is unknown, and a foreign column is passed over."""
    readers = [
        (columns.index(it.name), it.eye, it.field, _PARSERS.get(it.kind, it.kind))
        for it in CHANNELS
        if it.name in columns
    ]
    lone = any((x in columns) != (y in columns) for x, y in _POINTS)
    if lone or not {"sequence", "capture_ns"} <= set(columns):
        raise ValueError("a sample's number, its time or half of a point has no column")

    def parse(line: str) -> GazeSample:
        cells = line.rstrip("\r\n").split(",")
        if len(cells) != len(columns):
            raise ValueError(f"{len(cells)} cells under {len(columns)} columns")
        found: dict[str | None, dict[str, Any]] = {None: {}, "left": {}, "right": {}}
        for index, eye, name, read in readers:
            if cell := cells[index]:
                found[eye][name] = read(cell)
        gaze, *eyes = found.values()
        if ("gaze_x" in gaze) != ("gaze_y" in gaze) or any(("x" in e) != ("y" in e) for e in eyes):
            raise ValueError("a point has only one coordinate")
        checked_ns(gaze["capture_ns"])
        left, right = (EyeSample(**eye) if "state" in eye else None for eye in eyes)
        return GazeSample(**gaze, left=left, right=right)

    return parse


def entry_parser(columns: Sequence[str]) -> Callable[[str], IndexEntry]:
    pick = itemgetter(*map(columns.index, IndexEntry._fields))

    def parse(line: str) -> IndexEntry:
        capture_ns, sequence, offset, size = pick(line.split(","))
        return IndexEntry(checked_ns(capture_ns), int(sequence), int(offset), int(size))

    return parse


def line_from_notice(notice: Notice | StoredNotice) -> str:
    stored = StoredNotice(notice.subject, notice.time_ns, notice.details)
    return json.dumps(stored._asdict(), default=str) + "\n"


def notice_of_calibration(calibration: Calibration | None, time_ns: int) -> StoredNotice:
    stored = calibration.model_dump(mode="json") if calibration else None
    return StoredNotice(CALIBRATION_CHANGED, time_ns, {"calibration": stored})


def notice_from_line(line: str) -> StoredNotice:
    notice = json.loads(line)
    time_ns = checked_ns(notice["time_ns"])
    return StoredNotice(str(notice["subject"]), time_ns, dict(notice["details"]))


def checked_ns(value: str | float) -> int:
    """Times must leave room for their differences in 64 bits."""
    time_ns = int(value)
    if abs(time_ns) >= 2**62:
        raise ValueError(f"{time_ns} ns is not a possible time")
    return time_ns


def finite(value: str | float) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f"expected a finite number, got {number}")
    return number


_PARSERS: dict[type, Callable[[str], Any]] = {float: finite, tuple: lambda it: tuple(it.split())}
