"""One calibration for each wearer, kept in a folder."""

import json
import logging
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from calibration.model import FORMAT_VERSION, Calibration, MountedCamera
from edge.calibrating.files import load_calibration, save_calibration
from edge.calibrating.settings import CalibrationSettings
from edge.files.atomic import write_atomically
from edge.files.folders import state_folder
from firmware_bridge.sample import CameraName

log = logging.getLogger(__name__)

DEFAULT_WEARER = "default"
VIRTUAL_DEVICE = "sim:"
_NAME = re.compile(r"\w[\w .'\u2019-]{0,39}")


def wearer_name(text: str) -> str:
    """The name as it is stored. It becomes a file's name, so it cannot hold a path."""
    name = unicodedata.normalize("NFC", text.strip())
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{text[:50]!r} cannot name a wearer; use up to 40 letters, digits, spaces and hyphens"
        )
    return name


def made_with_real_cameras(cameras: Mapping[CameraName, MountedCamera]) -> bool:
    devices = {camera.device for name, camera in cameras.items() if name != "scene"}
    return bool(devices - {"", VIRTUAL_DEVICE})


class Wearers:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder or state_folder() / "wearers"
        self._last = self._folder / ".last"

    def names(self) -> list[str]:
        return sorted(p.stem for p in self._folder.glob("*.json") if _NAME.fullmatch(p.stem))

    def load(self, wearer: str) -> Calibration | None:
        path = self._path(wearer)
        return load_calibration(path) if path.exists() else None

    def save(self, wearer: str, calibration: Calibration) -> None:
        save_calibration(self._path(wearer), calibration)
        self.remember(wearer)

    def has_worn_a_headset(self, wearer: str) -> bool:
        """Whether their stored calibration was made with real cameras."""
        with suppress(ValueError, OSError):
            if stored := self.load(wearer):
                return made_with_real_cameras(stored.views)
        return False

    def remember(self, wearer: str) -> None:
        fields = {"format_version": FORMAT_VERSION, "wearer": wearer}
        write_atomically(self._last, json.dumps(fields) + "\n")

    def current(self, settings: CalibrationSettings) -> str:
        """The named wearer, else the last one."""
        if settings.wearer is not None:
            return wearer_name(settings.wearer)
        if settings.file:  # it may be anyone's, so recentring it must not replace the last wearer's
            return DEFAULT_WEARER
        try:
            return wearer_name(str(json.loads(self._last.read_bytes())["wearer"]))
        except (OSError, ValueError, LookupError, TypeError):
            return DEFAULT_WEARER

    def _path(self, wearer: str) -> Path:
        return self._folder / f"{wearer_name(wearer)}.json"


def starting_calibration(settings: CalibrationSettings) -> Calibration | None:
    if settings.file:
        return load_calibration(settings.file)
    wearers = Wearers(settings.folder)
    wearer = wearers.current(settings)
    try:
        return wearers.load(wearer)
    except (ValueError, OSError) as error:  # a headset must still start, to be calibrated anew
        log.warning("Starting uncalibrated: %s", error)
        return None
