"""What the tracker knows about one instant. Its fields are the table of channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple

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
    UNCHECKED = "unchecked"  # how the headset sits is not known yet
    MISFIT = "misfit"  # the calibration does not fit the eye as it is seen


class About(NamedTuple):
    """Makes a field a channel, which files, streams and the manual then carry."""

    unit: str
    meaning: str
    code: int = 0  # in a channel packet; 0 for those that the frozen sample packet has


Number = float | None


@dataclass(frozen=True, slots=True)
class EyeSample:
    """One eye in one frame. Without a pupil, x to angle are None; some models give only x and y.

    Pixels are those of the frame as the camera delivers it, with the origin at the centre of the
    top-left one.
    """

    state: Annotated[EyeState, About("", "`open`, `medium` or `closed`.")]
    x: Annotated[Number, About("px", "The pupil's centre in the eye image, rightwards.")] = None
    y: Annotated[Number, About("px", "The same, downwards.")] = None
    major: Annotated[Number, About("px", "The full length of the pupil's longer axis.")] = None
    minor: Annotated[Number, About("px", "The full length of its shorter axis.")] = None
    angle_deg: Annotated[Number, About("°", "The longer axis's turn from +x towards +y.")] = None
    confidence: Annotated[float, About("0 to 1", "The chance that the centre is right.")] = 0.0
    aperture_px: Annotated[
        Number, About("px", "The largest circle between the lids, across.", 1)
    ] = None
    openness: Annotated[Number, About("0 to 1", "From shut to this wearer's usual gap.", 2)] = None
    iris_px: Annotated[Number, About("px", "The full width of the iris.", 3)] = None
    yaw_deg: Annotated[Number, About("°", "The optical axis's turn towards +x.", 8)] = None
    pitch_deg: Annotated[Number, About("°", "The same, towards +y.", 9)] = None
    pupil_mm: Annotated[Number, About("mm", "The pupil's true diameter.", 10)] = None
    ball_x: Annotated[Number, About("px", "The eyeball's centre, rightwards.", 11)] = None
    ball_y: Annotated[Number, About("px", "The same, downwards.", 12)] = None
    ball_px: Annotated[Number, About("px", "The radius at which the pupil turns.", 13)] = None
    origin_x_mm: Annotated[Number, About("mm", "The eye, right of the scene camera.", 14)] = None
    origin_y_mm: Annotated[Number, About("mm", "The same, below it.", 15)] = None
    origin_z_mm: Annotated[Number, About("mm", "The same, ahead of it.", 16)] = None
    ray_x: Annotated[Number, About("", "The unit line of sight from there, rightwards.", 17)] = None
    ray_y: Annotated[Number, About("", "The same, downwards.", 18)] = None
    ray_z: Annotated[Number, About("", "The same, forwards.", 19)] = None

    def __iter__(self) -> Iterator[Any]:
        """Unpacks as `state, x, y, major, minor, confidence`."""
        return iter((self.state, self.x, self.y, self.major, self.minor, self.confidence))


@dataclass(frozen=True, slots=True)
class OnSurface:
    """Gaze on a surface's plane, in its own units: rightwards and downwards from its top left."""

    name: str
    x: float
    y: float
    inside: bool  # of the surface's edges
    fixation_ms: int = 0  # for how long gaze has rested here


@dataclass(frozen=True, slots=True)
class GazeSample:
    """Gaze in scene pixels, or the reason for its absence. An eye with no fresh frame is None."""

    sequence: Annotated[int, About("", "The sample's number. A gap means lost samples.")]
    capture_ns: Annotated[int, About("ns", "The exposure, on the headset's monotonic clock.")]
    latency_ns: Annotated[int, About("ns", "The time from the exposure to sending.")] = 0
    scene_frame: Annotated[int | None, About("", "The newest scene frame's number.")] = None
    gaze_x: Annotated[Number, About("px", "Gaze in the scene image, rightwards.")] = None
    gaze_y: Annotated[Number, About("px", "The same, downwards.")] = None
    confidence: Annotated[float, About("0 to 1", "That of the pupils which gaze rests on.")] = 0.0
    reason: Annotated[NoGaze | None, About("", "Why there is no gaze.")] = None
    left: EyeSample | None = None
    right: EyeSample | None = None
    lost_cameras: Annotated[tuple[CameraName, ...], About("", "Those that send no frames.")] = ()
    vergence_deg: Annotated[Number, About("°", "How far the lines of sight converge.", 20)] = None
    point_x_mm: Annotated[Number, About("mm", "Where they meet, right of the camera.", 21)] = None
    point_y_mm: Annotated[Number, About("mm", "The same, below it.", 22)] = None
    point_z_mm: Annotated[Number, About("mm", "The same, ahead of it.", 23)] = None
    point_error_mm: Annotated[Number, About("mm", "The likely error of its distance.", 24)] = None
    error_deg: Annotated[Number, About("°", "An estimate of how far gaze is off.", 4)] = None
    surfaces: tuple[OnSurface, ...] = ()  # those that the scene camera sees, while gaze is valid

    @property
    def valid(self) -> bool:
        return self.gaze_x is not None

    def on(self, surface: str) -> OnSurface | None:
        return next((spot for spot in self.surfaces if spot.name == surface), None)
