"""All that the two processes say to each other."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from calibration.model import Calibration
from calibration.surface import Placement
from edge.calibrating.seat import Seat
from edge.core.status import CameraStatus
from edge.daemon.settings import Settings
from firmware_bridge.commands import Command, Reply
from firmware_bridge.sample import CameraName, Eye, GazeSample


@dataclass(frozen=True)
class FramePlaced:
    """Where a frame lies in shared memory."""

    camera: CameraName
    start: int
    shape: tuple[int, ...]
    jpeg_bytes: int
    capture_ns: int
    arrival_ns: int
    sequence: int


@dataclass(frozen=True)
class Report:
    """The fast process's figures, which come a few times a second."""

    backend: str = ""
    cameras: dict[CameraName, CameraStatus] = field(default_factory=dict)
    sizes: dict[CameraName, tuple[int, int]] = field(default_factory=dict)
    samples: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ready:
    """Every service has started."""


@dataclass(frozen=True)
class Failed:
    """The run must end with this error."""

    message: str
    missing_module: str | None = None


@dataclass(frozen=True)
class SceneTried:
    size: tuple[int, int] | None


@dataclass(frozen=True)
class Chosen:
    wearer: str
    calibration: Calibration | None


@dataclass(frozen=True)
class Seated:
    eye: Eye
    seat: Seat


@dataclass(frozen=True)
class Placed:
    placements: tuple[Placement, ...]


@dataclass(frozen=True)
class Recording:
    active: bool
    name: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class RecordingBroke:
    message: str


@dataclass(frozen=True)
class Remembered:
    output: str
    state: Any


ToSide = GazeSample | FramePlaced | Command | Report
ToFast = Ready | Failed | SceneTried | Chosen | Seated | Placed | Reply
ToRemember = Recording | RecordingBroke | Remembered  # the fast process outlives the side one
Message = ToSide | ToFast | ToRemember


class Briefing(BaseModel):
    """What a side process is told as it starts, so that a restarted one carries on."""

    settings: Settings
    pid: int
    started_ns: int
    models: dict[str, Any]
    recording: Recording
    chosen: Chosen = Chosen("", None)  # the keeper's, as each one starts
    seats: dict[Eye, Seat] = {}
    restarts: int = 0
    remembered: dict[str, Any] = {}
    report: Report = Report()
