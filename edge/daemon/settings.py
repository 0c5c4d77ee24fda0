"""The settings file: one validated TOML file, laid out in docs/settings.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import tomli
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from edge.calibrating.settings import CalibrationSettings
from edge.cameras.settings import CameraSettings
from edge.core.errors import without_password
from edge.core.view import View
from edge.outputs.table import OUTPUTS
from edge.pipeline.rig import Rig, rig_of
from firmware_bridge.sample import EYES, CameraName, Eye
from firmware_bridge.udp import parse_address

FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 * 1024


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Cameras(Section):
    right: CameraSettings | None = None
    left: CameraSettings | None = None
    scene: CameraSettings | None = None

    @property
    def eyes(self) -> dict[Eye, CameraSettings]:
        return {eye: camera for eye in EYES if (camera := getattr(self, eye))}

    @property
    def named(self) -> dict[CameraName, CameraSettings]:
        return {name: camera for name in get_args(CameraName) if (camera := getattr(self, name))}

    @model_validator(mode="after")
    def _one_job_to_a_device(self) -> "Cameras":
        right, left, scene = self.right, self.left, self.scene
        if scene and scene.device and any(eye.device == scene.device for eye in self.eyes.values()):
            raise ValueError(f"{scene.source} cannot be both an eye camera and the scene camera")
        if right and left and right.device and right.device == left.device:
            if not all(eye.half or eye.crop for eye in (right, left)):
                raise ValueError(f"both eyes are {left.source}; give each its `half` or `crop`")
            if right.capture != left.capture:
                raise ValueError("eyes that share a camera must have the same source and mode")
        return self


class Udp(Section):
    destinations: list[str] = []
    channels: bool = True

    @field_validator("destinations")
    @classmethod
    def _are_addresses(cls, destinations: list[str]) -> list[str]:
        for destination in destinations:
            parse_address(destination)
        return destinations


class Serial(Section):
    device: str = Field(min_length=1)
    baud: int = Field(115_200, gt=0, le=20_000_000)
    channels: bool = False


class Recording(Section):
    folder: Path | None = None
    at_start: bool = False


_tables: Any = {name: (row.settings | None, None) for name, row in OUTPUTS.items()}
_Outputs: Any = create_model("Outputs", __base__=Section, **_tables)


class Settings(_Outputs):
    format_version: Literal[1] = 1
    models: Path | None = None
    backend: str = "auto"
    face: bool = False
    face_detector: Path | None = None
    smoothing: bool = False
    surfaces: Path | None = None
    cameras: Cameras = Cameras()
    calibration: CalibrationSettings = CalibrationSettings()
    udp: Udp = Udp()
    serial: Serial | None = None
    recording: Recording = Recording()

    @property
    def rig(self) -> Rig:
        return rig_of(self.face, self.face_detector)

    @property
    def models_in_use(self) -> Path:
        return self.models or self.rig.shipped_models

    @property
    def views(self) -> dict[Eye, View]:
        return {eye: camera.view for eye, camera in self.cameras.eyes.items()}

    @property
    def outputs(self) -> dict[str, BaseModel]:
        """The settings of each output of the side process that is on."""
        return {name: table for name in OUTPUTS if (table := getattr(self, name))}

    @property
    def has_output(self) -> bool:
        return bool(self.udp.destinations or self.serial or self.recording.at_start or self.outputs)

    @field_validator("cameras")
    @classmethod
    def _one_webcam(cls, cameras: Cameras, others: ValidationInfo) -> Cameras:
        if others.data.get("face") and (len(cameras.eyes) > 1 or cameras.scene):
            raise ValueError("face tracking takes one webcam; name one eye source and no scene")
        return cameras

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """A copy with new values under dotted keys such as `serial.device`; None is skipped."""
        tables = self.model_dump(exclude_none=True)
        for key, value in changes.items():
            if value is not None:
                *parents, name = key.split(".")
                table = tables
                for parent in parents:
                    table = table.setdefault(parent, {})
                table[name] = value
        return _validated(tables, "")

    def with_eyes(self, sources: Sequence[str], changes: dict[str, Any]) -> "Settings":
        """As `changed`, with the sources of `--eye`. One alone turns the left camera off."""
        if len(sources) > len(EYES):
            raise ValueError("give --eye at most twice: the right eye, then the left")
        kept = self.cameras.model_copy(update={"left": None} if len(sources) == 1 else {})
        given = {f"cameras.{eye}.source": it for eye, it in zip(EYES, sources, strict=False)}
        return self.model_copy(update={"cameras": kept}).changed(changes | given)

    def without_secrets(self) -> dict[str, Any]:
        """Plain JSON that is safe to store in a recording."""
        tables = self.model_dump(
            mode="json", exclude_none=True, exclude={name: {"token"} for name in OUTPUTS}
        )
        for camera in tables["cameras"].values():
            camera["source"] = without_password(camera["source"])
        return tables


def load_settings(path: Path) -> Settings:
    """Relative paths in the file start from its folder."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES // 1024} KiB; name a settings file")
    try:
        tables = tomli.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f'{path} is not valid TOML: {error}. Write lines such as: source = "/dev/video0"'
        ) from None
    version = tables.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade gazed to read it")
    return _anchored(_validated(tables, f"{path}: "), path.absolute().parent)


def _anchored(settings: Settings, folder: Path) -> Settings:
    paths = {
        "models": settings.models,
        "face_detector": settings.face_detector,
        "surfaces": settings.surfaces,
        "recording.folder": settings.recording.folder,
        **{f"calibration.{key}": value for key, value in settings.calibration},
    }
    changes: dict[str, Any] = {
        key: folder / path.expanduser() for key, path in paths.items() if isinstance(path, Path)
    }
    for name, camera in settings.cameras.named.items():
        if camera.is_file:
            changes[f"cameras.{name}.source"] = str(folder / camera.target)
    return settings.changed(changes)


def _validated(tables: dict[str, Any], origin: str) -> Settings:
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        raise ValueError("\n".join(origin + _explain(e) for e in error.errors()[:10])) from None


def _explain(error: ErrorDetails) -> str:
    place = ".".join(map(str, error["loc"]))
    match error["type"]:
        case "extra_forbidden":
            *parents, key = map(str, error["loc"])
            known = _keys_of(parents)
            if parents and key in Settings.model_fields:
                return f"{place} is not a setting; move it above the first table"
            from difflib import get_close_matches

            if close := get_close_matches(key.lower(), known, 1):
                return f"{place} is not a setting; did you mean {close[0]}?"
            return f"{place} is not a setting; the choices there are {', '.join(known)}"
        case "missing":
            return f"{place} is missing; add it"
        case "model_type":
            return f"{place} must be a table: write [{place}], with its keys on the lines below"
        case "value_error":
            return f"{place}: {error['ctx']['error']}"
        case _ if place == "console.token":  # never repeated in a log
            return f"{place} must be 16 to 256 letters, digits or any of _.~-"
    return f"{place}: {error['msg'].replace('Input', 'it', 1)}, not {error['input']!r:.60}"


def _keys_of(tables: list[str]) -> list[str]:
    section: Any = Settings
    for name in tables:
        annotation = section.model_fields[name].annotation
        section = (get_args(annotation) or (annotation,))[0]
    return list(section.model_fields)
