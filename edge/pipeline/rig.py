"""How the cameras face the eyes: a headset has one for each, and a webcam sees the whole face."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from edge.models.manifest import EYE_MODELS, FACE_MODELS
from edge.tracking.face.sample import COLUMNS, EYE_SIZE, FaceSample, as_delivered
from firmware_bridge.channels import EYE_CHANNELS
from firmware_bridge.sample import EYES, Eye, EyeSample

if TYPE_CHECKING:
    from calibration.model import RigName
    from edge.core.view import View
    from edge.tracking.tracker import Tracker

GAZE_COLUMNS = ("gaze_x", "gaze_y")
FIT_COLUMNS = ("reason", "error_deg")


class Rig(ABC):
    """Trackers are imported when they are opened, which the side process never does."""

    name: ClassVar["RigName"]
    worn: ClassVar[bool]  # its cameras sit close to the eyes, and can slip
    shipped_models: ClassVar[Path]

    @abstractmethod
    def open_tracker(self, models: Path | None, **options: Any) -> "Tracker": ...

    @abstractmethod
    def eyes_seen_by(self, camera: Eye) -> tuple[Eye, ...]: ...

    @abstractmethod
    def restore(self, found: Any, view: "View", shape: tuple[int, ...]) -> Any:
        """Moves what the tracker found in the view to the frame as it was delivered."""

    @abstractmethod
    def eye_in(self, found: Any, eye: Eye) -> EyeSample: ...

    @abstractmethod
    def eye_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        """Of the image that pupils are given in."""

    @abstractmethod
    def columns(self, with_gaze: bool) -> tuple[str, ...]:
        """Those that `gazed track` writes."""

    @abstractmethod
    def values(self, found: Any) -> dict[str, Any]:
        """What the tracker found, by column."""


class Headset(Rig):
    name, worn, shipped_models = "headset", True, EYE_MODELS

    def open_tracker(self, models: Path | None, **options: Any) -> "Tracker":
        from edge.tracking.trackers import open_tracker

        return open_tracker(models, **options)

    def eyes_seen_by(self, camera: Eye) -> tuple[Eye, ...]:
        return (camera,)

    def restore(self, found: EyeSample, view: "View", shape: tuple[int, ...]) -> EyeSample:
        return view.restore(found, shape)

    def eye_in(self, found: EyeSample, eye: Eye) -> EyeSample:
        return found

    def eye_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        return frame_size

    def columns(self, with_gaze: bool) -> tuple[str, ...]:
        first = [channel.name for channel in EYE_CHANNELS if not channel.code]
        later = [channel.name for channel in EYE_CHANNELS if channel.code]
        return *first, *GAZE_COLUMNS, *later, *FIT_COLUMNS

    def values(self, found: EyeSample) -> dict[str, Any]:
        return {channel.name: getattr(found, channel.field) for channel in EYE_CHANNELS}


@dataclass(frozen=True)
class Webcam(Rig):
    """Pupils are given against the eye corners, in a virtual eye image of a fixed size."""

    name, worn, shipped_models = "webcam", False, FACE_MODELS
    detector: Path | None = None

    def open_tracker(self, models: Path | None, **options: Any) -> "Tracker":
        from edge.tracking.trackers import open_face_tracker

        return open_face_tracker(models, detector=self.detector, **options)

    def eyes_seen_by(self, camera: Eye) -> tuple[Eye, ...]:
        return EYES

    def restore(self, found: FaceSample, view: "View", shape: tuple[int, ...]) -> FaceSample:
        return as_delivered(found, view, shape)

    def eye_in(self, found: FaceSample, eye: Eye) -> EyeSample:
        return getattr(found, eye)

    def eye_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        return EYE_SIZE

    def columns(self, with_gaze: bool) -> tuple[str, ...]:
        return COLUMNS + (GAZE_COLUMNS + FIT_COLUMNS) * with_gaze

    def values(self, found: FaceSample) -> dict[str, Any]:
        return dict(zip(COLUMNS, found.cells(), strict=True))


def rig_of(face: bool, detector: Path | None = None) -> Rig:
    """The one that `--face` and `--face-detector` ask for."""
    return Webcam(detector) if face else Headset()
