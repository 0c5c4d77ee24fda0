"""One camera's section of the settings file."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator, model_validator

from edge.core.view import View

PixelFormat = Literal["mjpeg", "yuyv", "grey", "y10", "y16"]
Length = Annotated[int, Field(ge=8, le=8000)]

SCHEMES = ("v4l2", "uvc", "argus", "gst", "picamera", "openiris", "http", "sim")
_RAW = ("format", "bit_shift", "controls")
_LIGHT, _SIZE = ("exposure_us", "gain"), ("width", "height")
_CANNOT_SET = {
    "uvc": ("bit_shift",),
    "argus": _RAW,
    "picamera": _RAW,
    "gst": _RAW + _LIGHT,
    "openiris": _RAW + _LIGHT + _SIZE,
    "http": _RAW + _LIGHT + _SIZE,
}
NO_VIEW = {"half": None, "crop": None, "rotation": 0, "flip": None, "focal_px": None}


class CameraSettings(BaseModel):
    """Whatever is None is left as the device has it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    source: str = Field(min_length=1)
    width: Length | None = None
    height: Length | None = None
    fps: float | None = Field(None, gt=0, le=2000)
    format: PixelFormat | None = None
    bit_shift: int | None = Field(None, ge=0, le=8)
    exposure_us: int | None = Field(None, gt=0, le=1_000_000)
    gain: float | None = Field(None, ge=0, lt=2**31)
    controls: dict[str, int] | None = None  # by the driver's own names and numbers

    half: Literal["left", "right"] | None = None
    crop: tuple[NonNegativeInt, NonNegativeInt, Length, Length] | None = None
    rotation: Literal[0, 90, 180, 270] = 0
    flip: Literal["horizontal", "vertical"] | None = None
    focal_px: float | None = Field(None, ge=20, le=100_000)  # of an eye camera, for the eye model

    @field_validator("source", mode="before")
    @classmethod
    def _as_text(cls, source: object) -> object:
        return str(source) if isinstance(source, Path) or type(source) is int else source

    @field_validator("format", "half", "flip", mode="before")
    @classmethod
    def _any_letter_case(cls, word: object) -> object:
        return word.strip().lower() if isinstance(word, str) else word

    @model_validator(mode="after")
    def _consistent(self) -> "CameraSettings":
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height, or neither")
        if self.half and self.crop:
            raise ValueError("give half or crop, not both; a crop can lie within either half")
        kind, target = self._split_source()
        for key in _CANNOT_SET.get(kind, ()):
            if getattr(self, key) is not None:
                raise ValueError(f"{key} cannot be set on a {kind}: source; leave it out")
        if kind in ("argus", "picamera") and not target.isdecimal():
            raise ValueError(f"give the camera's number, as in {kind}:0")
        if kind == "uvc" and not target:
            raise ValueError("give the camera's name or USB port, as `gazed cameras` lists it")
        if kind == "gst" and self.width is None:
            raise ValueError("a gst: source needs width and height in the settings file")
        if kind == "file" and re.match(r"\w+://", target):
            raise ValueError("of network streams, only http:// is read directly; use gst:PIPELINE")
        return self

    @property
    def kind(self) -> str:
        """One of SCHEMES, or `file`."""
        return self._split_source()[0]

    @property
    def target(self) -> str:
        """The source without its scheme."""
        return self._split_source()[1]

    @property
    def is_file(self) -> bool:
        return self.kind == "file"

    @property
    def is_live(self) -> bool:
        """A real camera."""
        return self.kind not in ("file", "sim")

    @property
    def device(self) -> Path | None:
        """The node in /dev, whichever link names it."""
        return Path(self.target).resolve() if self.kind in ("v4l2", "openiris") else None

    @property
    def capture(self) -> "CameraSettings":
        """Equal for two eyes that share one camera."""
        return self.model_copy(update=NO_VIEW)

    @property
    def view(self) -> View:
        return View(self.source, self.half, self.crop, self.rotation, self.flip, self.focal_px)

    def _split_source(self) -> tuple[str, str]:
        source = self.source
        scheme, colon, target = source.partition(":")
        if colon and scheme.lower() in SCHEMES:
            return scheme.lower(), target
        if source.isdecimal() and not os.path.exists(source):
            return "v4l2", f"/dev/video{source}"
        names = (source, os.path.realpath(source))  # udev rules give devices links of any name
        if any(name.startswith(("/dev/video", "/dev/v4l/")) for name in names):
            return "v4l2", source
        if any(name.startswith(("/dev/tty", "/dev/serial/", "/dev/pts/")) for name in names):
            return "openiris", source
        if re.fullmatch(r"/dev/(?!shm/|fd/).+", source) and not os.path.exists(source):
            return "v4l2", source  # such a link is there only while its camera is
        return "file", os.path.expanduser(source)
