"""What the tracker knows about one instant."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

Eye = Literal["left", "right"]
CameraName = Literal["left", "right", "scene"]
EYES: tuple[Eye, Eye] = ("right", "left")  # in the order of `--eye`, and Pupil's 0 and 1


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class EyeState(_Word):
    OPEN = "open"
    MEDIUM = "medium"  # a lid covers part of the pupil
    CLOSED = "closed"  # no pupil can be seen


class NoGaze(_Word):
    """Why a sample carries no gaze."""

    CLOSED = "closed"
    NO_PUPIL = "no_pupil"
    UNCALIBRATED = "uncalibrated"
    CAMERA_LOST = "camera_lost"


@dataclass(frozen=True, slots=True)
class EyeSample:
    """One eye in one frame. Without a pupil, x to angle are None; some models give only x and y.

    Pixels are those of the frame as the camera delivers it, with the origin at the centre of the
    top-left one. Axes are full lengths; `angle_deg` turns the major axis from +x towards +y.
    """

    state: EyeState
    x: float | None = None
    y: float | None = None
    major: float | None = None
    minor: float | None = None
    angle_deg: float | None = None
    confidence: float = 0.0

    def __iter__(self) -> Iterator[Any]:
        """Unpacks as `state, x, y, major, minor, confidence`."""
        return iter((self.state, self.x, self.y, self.major, self.minor, self.confidence))


@dataclass(frozen=True, slots=True)
class GazeSample:
    """Gaze in scene pixels, or the reason for its absence. An eye with no fresh frame is None."""

    sequence: int
    capture_ns: int
    latency_ns: int = 0
    scene_frame: int | None = None
    gaze_x: float | None = None
    gaze_y: float | None = None
    confidence: float = 0.0
    reason: NoGaze | None = None
    left: EyeSample | None = None
    right: EyeSample | None = None
    lost_cameras: tuple[CameraName, ...] = ()

    @property
    def valid(self) -> bool:
        return self.gaze_x is not None
