"""Opens a recording folder: ours, or Pupil Core's."""

from pathlib import Path

from edge.recording import layout, pupil_core
from edge.recording.contents import Recording
from edge.recording.foreign import refusal_of
from edge.recording.native import NativeRecording
from edge.recording.processed import ProcessedPupilRecording

_KINDS = {layout.INFO: NativeRecording, pupil_core.INFO: pupil_core.PupilCoreRecording}
_LISTED = 5


def is_recording(path: Path) -> bool:
    """Also true of a folder that holds recordings, as `gazed run --record` leaves it.

    A folder of another eye tracker is refused by name.
    """
    return bool(_recordings_at(path))


def is_one_recording(path: Path) -> bool:
    """Of a recording's own folder."""
    return any((path / name).is_file() for name in _KINDS)


def open_recording(path: Path) -> Recording:
    found = _recordings_at(path)
    if not found:
        cause = "is not a recording" if path.exists() else "does not exist"
        raise ValueError(f"{path} {cause}; name a folder that holds {' or '.join(_KINDS)}")
    if len(found) > 1:
        last = ", ".join(str(info.parent) for info in found[-_LISTED:])
        raise ValueError(f"{path} holds {len(found)} recordings; name one, such as: {last}")
    folder = found[0].parent
    if found[0].name == layout.INFO and (folder / layout.PUPIL_CORE / pupil_core.INFO).is_file():
        return ProcessedPupilRecording(folder)
    return _KINDS[found[0].name](folder)


def _recordings_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    own = [path / name for name in _KINDS if (path / name).is_file()]
    found = own[:1] or sorted(info for name in _KINDS for info in path.glob(f"*/{name}"))
    folder = found[0].parent if len(found) == 1 else path
    if unfinished := next((it for it in (path, folder) if (it / layout.UNFINISHED).is_dir()), None):
        raise ValueError(f"{unfinished} is not finished; run the same gazed process command again")
    if not found and (refusal := refusal_of(path)):
        raise ValueError(refusal)
    return found
