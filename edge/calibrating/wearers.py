"""Each wearer's calibration, and those that it replaced, kept in a folder."""

import json
import logging
import shutil
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from calibration.model import FORMAT_VERSION, VIRTUAL_DEVICE, Calibration, MountedCamera
from edge.calibrating.files import load_calibration, save_calibration
from edge.calibrating.settings import CalibrationSettings
from edge.files.atomic import replacing, write_atomically
from edge.files.folders import state_folder
from firmware_bridge.sample import CameraName

log = logging.getLogger(__name__)

DEFAULT_WEARER = "default"
MAX_NAME = 40
MAX_EARLIER = 10
_PUNCTUATION = " _.'\u2019-\u00b7\u30fb\u200c\u200d"  # with the dots and joiners that names use


def wearer_name(text: str) -> str:
    """The name as it is stored. It becomes a file's name, so it cannot hold a path."""
    if not (name := unicodedata.normalize("NFC", text.strip())):
        raise ValueError("give the wearer a name")
    if not _is_a_name(name):
        raise ValueError(
            f"{text[:50]!r} cannot name a wearer; use up to 40 letters, digits, spaces and hyphens"
        )
    return name


def _is_a_name(text: str) -> bool:
    """Many scripts write vowels as marks, which are not letters to Python."""
    return (
        len(text) <= MAX_NAME
        and (text[0].isalnum() or text[0] == "_")
        and all(it in _PUNCTUATION or unicodedata.category(it)[0] in "LMN" for it in text)
    )


def made_with_real_cameras(cameras: Mapping[CameraName, MountedCamera]) -> bool:
    devices = {camera.device for name, camera in cameras.items() if name != "scene"}
    return bool(devices - {"", VIRTUAL_DEVICE})


class Wearers:
    """A calibration that cannot be written is held in memory, and stands before the stored one."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder or state_folder() / "wearers"
        self._last = self._folder / ".last"
        self._held: dict[str, Calibration] = {}

    def names(self) -> list[str]:
        stored = {path.stem for path in self._folder.glob("*.json") if _is_a_name(path.stem)}
        return sorted(stored | set(self._held))

    def find(self, text: str) -> str:
        """The known wearer of that name, in any letter case, or else a new one."""
        name = wearer_name(text)
        alike = [known for known in self.names() if known.casefold() == name.casefold()]
        if name in alike or not alike:
            return name
        if len(alike) > 1:
            raise ValueError(f"{name} may be {' or '.join(alike)}; write one of those")
        return alike[0]

    def load(self, wearer: str) -> Calibration | None:
        if wearer in self._held:
            return self._held[wearer]
        path = self._path(wearer)
        return load_calibration(path) if path.exists() else None

    def hold(self, wearer: str, calibration: Calibration) -> None:
        self._held[wearer] = calibration

    def save(self, wearer: str, calibration: Calibration) -> None:
        path, earlier = self._path(wearer), self._earlier(wearer)
        if path.exists():
            self._set_aside(wearer, max(earlier, default=0) + 1)
        save_calibration(path, calibration)
        self._held.pop(wearer, None)
        for oldest in list(self._earlier(wearer).values())[MAX_EARLIER:]:
            oldest.unlink()
        self.remember(wearer)

    def can_restore(self, wearer: str) -> bool:
        return bool(self._earlier(wearer)) or (wearer in self._held and self._path(wearer).exists())

    def previous(self, wearer: str) -> Calibration:
        return self._previous(wearer)[1]

    def restore(self, wearer: str) -> None:
        """The present one goes to the end of the queue, so that restoring on comes back to it."""
        source, _ = self._previous(wearer)
        if source == self._path(wearer):
            del self._held[wearer]
            return
        if self._path(wearer).exists():
            self._set_aside(wearer, min(self._earlier(wearer)) - 1)
        source.replace(self._path(wearer))
        self._held.pop(wearer, None)

    def has_worn_a_headset(self, wearer: str) -> bool:
        """Whether their stored calibration was made with real cameras."""
        with suppress(ValueError, OSError):
            return made_with_real_cameras(load_calibration(self._path(wearer)).views)
        return False

    def remember(self, wearer: str) -> None:
        fields = {"format_version": FORMAT_VERSION, "wearer": wearer}
        try:
            write_atomically(self._last, json.dumps(fields) + "\n")
        except OSError as error:  # the wrong wearer's calibration must not go on for that
            log.warning("%s will have to be chosen again after a restart: %s", wearer, error)

    def current(self, settings: CalibrationSettings) -> str:
        """The named wearer, else the last one."""
        if settings.wearer is not None:
            return self.find(settings.wearer)
        if settings.file:  # it may be anyone's, so recentring it must not replace the last wearer's
            return DEFAULT_WEARER
        try:
            return self.find(str(json.loads(self._last.read_bytes())["wearer"]))
        except (OSError, ValueError, LookupError, TypeError):
            return DEFAULT_WEARER

    def _path(self, wearer: str) -> Path:
        return self._folder / f"{wearer_name(wearer)}.json"

    def _earlier(self, wearer: str) -> dict[int, Path]:
        """By their numbers, from the newest."""
        paths = (self._folder / ".earlier" / wearer).glob("*.json")
        numbered = {int(it.stem): it for it in paths if it.stem.removeprefix("-").isdecimal()}
        return dict(sorted(numbered.items(), reverse=True))

    def _set_aside(self, wearer: str, number: int) -> None:
        copy = self._folder / ".earlier" / wearer / f"{number}.json"
        with replacing(copy) as scratch:
            shutil.copy(self._path(wearer), scratch)  # with its mode: a private file stays private

    def _previous(self, wearer: str) -> tuple[Path, Calibration]:
        stored = [self._path(wearer)] if wearer in self._held else []
        for path in (*stored, *self._earlier(wearer).values()):
            with suppress(ValueError, OSError):
                return path, load_calibration(path)
        raise ValueError(f"{wearer} has no earlier calibration")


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
