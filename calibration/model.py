"""A calibration: the eyes' maps, the cameras that they hold for, and how well they did."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from calibration.eyeball import EyeMap
from calibration.lens import Lens, resized_px, same_shape
from calibration.memory import Memory
from calibration.move import Move
from calibration.stored import Point, Size, Stored

FORMAT_VERSION = 1  # of lenses, and of the other small files
CALIBRATION_VERSION = 2
UNSCORED_DEG = 1.5  # the error of a calibration that has no figures
FILE_DEVICE = "file:"  # only for a scene that is turned or cropped
VIRTUAL_DEVICE = "sim:"
_NO_CAMERAS = FILE_DEVICE, VIRTUAL_DEVICE
_VIEW = re.compile(r" (?:half|crop|rotation|flip)=(?:\(.*?\)|\S+)")
Eye = Literal["left", "right"]
RigName = Literal["headset", "webcam"]


class MountedCamera(Stored):
    """A camera as it is mounted.

    `device` names it, with any turn or crop that changes its pixels. Empty matches any.
    """

    size: Size
    device: str = ""


class TargetError(Stored):
    """One target, or one stretch of a sweep. Gaze and errors are None if no pupil was seen."""

    target_px: Point
    gaze_px: Point | None = None
    error_deg: float | None = None
    error_px: float | None = None
    samples: int = 0


class Quality(Stored):
    """Untrimmed figures. Degrees are None when the scene lens is not known."""

    accuracy_deg: float | None  # mean distance from gaze to target
    accuracy_px: float
    precision_deg: float | None  # root mean square of the steps between consecutive samples
    precision_px: float
    data_loss: float  # share of samples without gaze, blinks included
    coverage_deg: Point | None  # width and height of the targets that have gaze
    coverage_px: Point
    samples: int
    targets: tuple[TargetError, ...]
    notes: tuple[str, ...] = ()

    def summary(self) -> str:
        if self.accuracy_deg is None or self.coverage_deg is None:
            errors = f"{self.accuracy_px:.1f} px, precision {self.precision_px:.1f} px"
            coverage = "{:.0f} × {:.0f} px".format(*self.coverage_px)
        else:
            errors = f"{self.accuracy_deg:.2f}°, precision {self.precision_deg:.2f}°"
            coverage = "{:.0f}° × {:.0f}°".format(*self.coverage_deg)
        figures = f"Accuracy {errors}, data loss {self.data_loss:.0%}, coverage {coverage}."
        return " ".join([figures, *self.notes])


class Calibration(Stored):
    format_version: Literal[2] = 2
    eyes: Annotated[dict[Eye, EyeMap], Field(min_length=1)]
    lens: Lens
    lens_known: bool = True
    views: dict[Literal["left", "right", "scene"], MountedCamera] = Field(default_factory=dict)
    scene_delay_s: Annotated[float, Field(ge=-1, le=1)] = 0.0  # of its times, behind the eyes'
    quality: Quality | None = None
    rig: RigName = Field(cast(RigName, None), validate_default=True)
    memories: dict[Eye, Memory] = Field(default_factory=dict)  # of how the headset sat

    @field_validator("format_version", mode="before")
    @classmethod
    def _upgrade(cls, version: Any) -> Any:
        """Version 1 only lacks fields."""
        return CALIBRATION_VERSION if version == 1 else version

    @field_validator("rig", mode="before")
    @classmethod
    def _recognise(cls, rig: Any, others: ValidationInfo) -> Any:
        """Files of 0.3.0 name no rig. Their webcams are those with eye images of 240×100."""
        sizes = [view.size for view in others.data.get("views", {}).values()]
        return rig or ("webcam" if (240, 100) in sizes else "headset")

    @model_validator(mode="after")
    def _check(self) -> "Calibration":
        for name, eye in self.eyes.items():
            if not np.linalg.det(eye.to_ball) * np.linalg.det(eye.to_scene):
                raise ValueError(f"the {name} eye's map is singular")
        if stray := set(self.memories) - set(self.eyes):
            raise ValueError(f"the {stray.pop()} eye has a memory and no map")
        return self

    @property
    def own_error_deg(self) -> float:
        """On the day that it was made."""
        return self.degrees_off(self.quality) if self.quality else UNSCORED_DEG

    def degrees_off(self, quality: Quality) -> float:
        """A lens that is not known is taken to be the assumed one."""
        if quality.accuracy_deg is not None:
            return quality.accuracy_deg
        return float(np.degrees(np.arctan(quality.accuracy_px / self.lens.camera_matrix[0][0])))

    def shifted(self, shifts_px: Mapping[Eye, Any]) -> "Calibration":
        """The calibration after each eye has moved in its image."""
        eyes = {name: eye.shifted(shifts_px.get(name, 0)) for name, eye in self.eyes.items()}
        return self.model_copy(update={"eyes": eyes})

    def for_its_recording(self) -> "Calibration":
        """A scene video that was turned or cropped is recorded so, and needs that no more."""
        scene = self.views.get("scene")
        if not (scene and scene.device.startswith(FILE_DEVICE)):
            return self
        return self.model_copy(
            update={"views": self.views | {"scene": MountedCamera(size=scene.size)}}
        )

    def adapted_to(
        self,
        views: Mapping[Any, MountedCamera],
        rig: RigName = "headset",
        lenses: Sequence[Lens] = (),
    ) -> "Calibration":
        """For these cameras' frame sizes. Raises ValueError if it cannot hold for them.

        `lenses` are the scene camera's, in any of its modes.
        """
        if rig != self.rig:
            remedy = "add --face" if self.rig == "webcam" else "calibrate again with --face"
            raise ValueError(f"the calibration was made with a {self.rig}; {remedy}")
        eyes, lens, kept = dict(self.eyes), self.lens, dict(self.views)
        memories = dict(self.memories)
        for name, view in views.items():
            if name not in self.views:
                if name in eyes:
                    _check_inside(name, eyes[name], view)
                elif name == "scene":
                    _check_same_camera(name, MountedCamera(size=view.size), view)
                continue
            old = self.views[name]
            _check_same_camera(name, old, view)
            kept[name] = old.model_copy(update={"size": view.size})
            if name == "scene":
                lens = self._lens_in_mode(old.size, view.size, lenses)
            elif name in eyes:
                eyes[name] = _resized(eyes[name], old.size, view.size)
                if name in memories and old.size != view.size:
                    memories[name] = memories[name].resized(Move.resizing(old.size, view.size))
        changes = {"eyes": eyes, "lens": lens, "views": kept, "memories": memories}
        return self.model_copy(update=changes)

    def _lens_in_mode(self, old: Size, new: Size, lenses: Sequence[Lens]) -> Lens:
        """A camera may see more or less in another mode, which its size does not tell."""
        if new == old:
            return self.lens.rescaled(new)
        for lens in lenses if self.lens_known else ():
            if lens.resolution == new:
                return lens
        remedy = ", give intrinsics of the new size," if self.lens_known else ""
        raise ValueError(
            "the scene camera was {}×{} when calibrated and is now {}×{}, where it may see more or "
            "less; set it back{} or calibrate again".format(*old, *new, remedy)
        )


def _resized(eye: EyeMap, old: Size, new: Size) -> EyeMap:
    centre_px = resized_px(eye.centre_px, old, new).tolist()
    to_ball = np.multiply(eye.to_ball, np.divide(old, new)).tolist()
    return EyeMap(**dict(eye) | {"centre_px": centre_px, "to_ball": to_ball})


def _check_same_camera(name: str, old: MountedCamera, new: MountedCamera) -> None:
    if not _may_be_alike(old.device, new.device):
        then, now = (it.device or "neither turned nor cropped" for it in (old, new))
    elif not same_shape(old.size, new.size):
        then, now = "{}×{}".format(*old.size), "{}×{}".format(*new.size)
    else:
        return
    raise ValueError(
        f"the {name} camera was {then} when calibrated and is now {now}; calibrate again"
    )


def _may_be_alike(old: str, new: str) -> bool:
    """A file may be of any camera, but not in any view: turning it turns no calibration."""
    if old.startswith(FILE_DEVICE) or new.startswith(FILE_DEVICE if old else _NO_CAMERAS):
        return _VIEW.findall(old) == _VIEW.findall(new)
    return not (old and new) or old == new


def _check_inside(name: str, eye: EyeMap, view: MountedCamera) -> None:
    """All that can be checked of a calibration made from pairs, without the eye's frame size."""
    ahead_px = eye.pupils_px(np.array([[0.0, 0.0, 1.0]]))[0]
    if not ((ahead_px >= 0) & (ahead_px < view.size)).all():
        raise ValueError(
            f"the calibration puts the {name} pupil outside the {view.size[0]}×{view.size[1]} "
            "image, so it was made with another camera; calibrate again"
        )
