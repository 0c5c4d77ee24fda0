"""The folder that a processed recording is made in. No command opens it until it is whole."""

import fcntl
import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge.files.atomic import sync
from edge.recording import layout
from edge.recording.contents import Recording
from edge.recording.processed import pupil_folder_of
from edge.recording.reader import open_recording

_REMADE = layout.INFO, layout.SAMPLES, layout.NOTICES, layout.CALIBRATION
_OF_CAMERAS = [name(it) for it in layout.CAMERAS for name in (layout.video_name, layout.index_name)]
_LARGE = ".mkv", ".mp4", ".avi", ".mjpeg", ".h264", ".pldata"


def carried_files(recording: Recording) -> dict[Path, Path]:
    """Those that go into the new recording as they are, by their place there."""
    if pupil := pupil_folder_of(recording):
        return {layout.PUPIL_CORE / it.relative_to(pupil.folder): it for it in pupil.raw_files()}
    paths = (recording.folder / name for name in (*_OF_CAMERAS, layout.TAGS))
    return {Path(path.name): path for path in paths if path.is_file()}


def fingerprint(recording: Recording) -> str:
    """It stays the same when the recording is moved or copied, and changes when it grows."""
    sizes = {str(name): path.stat().st_size for name, path in carried_files(recording).items()}
    notes = sum(1 for _ in recording.notices())
    return digest([recording.start_ns, recording.info.get("processed"), sizes, notes])


def digest(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def finished_notes(folder: Path, identity: str) -> list[str] | None:
    """What was said of the recording in `folder`, if this very job has made it."""
    if (folder / layout.UNFINISHED).is_dir() or not (folder.exists() and any(folder.iterdir())):
        return None
    if (folder / layout.INFO).is_file():
        processed = open_recording(folder).info.get("processed")
        if isinstance(processed, dict) and processed.get("identity") == identity:
            return [str(note) for note in processed.get("notes", ())]
        raise FileExistsError(
            f"{folder} holds another recording, or one that was processed in another way; "
            "choose a new folder, or delete that one"
        )
    raise FileExistsError(f"{folder} is not empty; choose a new folder")


class Output:
    """`work` keeps what is slow to make, for as long as `basis` stays the same."""

    def __init__(self, folder: Path, basis: str) -> None:
        self.folder, self._mark = folder, folder / layout.UNFINISHED
        folder.mkdir(0o750, parents=True, exist_ok=True)  # the pictures are personal data
        self._mark.mkdir(exist_ok=True)
        self._lock = os.open(self._mark, os.O_RDONLY)
        try:
            with suppress(PermissionError):  # some network file systems have no locks
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise OSError(f"another gazed process is making {folder}; wait for it") from None
        sync(folder)
        self.work = self._mark / basis
        stale = [folder / name for name in _REMADE]
        if not self.work.is_dir():
            stale += [folder / name for name in (*_OF_CAMERAS, layout.TAGS, layout.PUPIL_CORE)]
            stale += self._mark.iterdir()
        for path in stale:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        self.work.mkdir(exist_ok=True)

    def carry(self, files: dict[Path, Path]) -> None:
        """A hard link costs no space, and outlives its original. Small files may be edited."""
        for name, source in files.items():
            if (target := self.folder / name).exists():
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # on another disk, or one that has no links
                if name.suffix.lower() in _LARGE:
                    os.link(source.resolve(), target)
            if not target.exists():
                sync(shutil.copyfile(source, copy := self.work / "copy"))
                copy.rename(target)
            sync(target.parent)

    def finish(self) -> None:
        sync(self.folder)
        shutil.rmtree(self._mark)
        sync(self.folder)

    def close(self) -> None:
        os.close(self._lock)
