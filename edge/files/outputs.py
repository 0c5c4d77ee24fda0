"""Keeps a mistyped `--out` from destroying what cannot be made again."""

import os
from fnmatch import fnmatch
from pathlib import Path

_RECORDINGS_OWN = ("recording.json", "samples.csv", "notices.jsonl", "*_frames.csv", "info.*.json")
_MARKS_A_RECORDING = ("recording.json", "info.player.json")


def check_text_output(path: Path, *foreign_marks: bytes) -> None:
    """Raises if `path` is read-only, a picture, a video or a recording's, or holds a mark."""
    if not path.is_file():
        return
    if not os.access(path, os.W_OK):  # the rename that replaces it would not ask
        raise PermissionError(f"{path} is read-only; choose another name")
    in_a_recording = any((path.parent / name).exists() for name in _MARKS_A_RECORDING)
    if in_a_recording and any(fnmatch(path.name, own) for own in _RECORDINGS_OWN):
        raise ValueError(f"--out would overwrite {path}, part of a recording; choose another name")
    with path.open("rb") as file:
        head = file.read(4096)
    if path.suffix.lower() in (".pgm", ".ppm") or any(it in head for it in (b"\0", *foreign_marks)):
        raise ValueError(f"--out would overwrite {path}, another kind of file; choose another name")
