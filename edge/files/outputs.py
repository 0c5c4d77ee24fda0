"""Keeps a mistyped `--out` from destroying what cannot be made again."""

from fnmatch import fnmatch
from pathlib import Path

_RECORDINGS_OWN = ("recording.json", "samples.csv", "notices.jsonl", "*_frames.csv", "info.*.json")
_MARKS_A_RECORDING = ("recording.json", "info.player.json")


def check_text_output(path: Path, *foreign_marks: bytes) -> None:
    """Raises if `path` is a picture, a video, part of a recording, or holds one of the marks."""
    if not path.is_file():
        return
    in_a_recording = any((path.parent / name).exists() for name in _MARKS_A_RECORDING)
    if in_a_recording and any(fnmatch(path.name, own) for own in _RECORDINGS_OWN):
        raise ValueError(f"--out would overwrite {path}, part of a recording; choose another name")
    with path.open("rb") as file:
        head = file.read(4096)
    if any(mark in head for mark in (b"\0", *foreign_marks)):
        raise ValueError(f"--out would overwrite {path}, another kind of file; choose another name")
