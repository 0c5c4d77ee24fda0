"""Opens a recording folder: ours, or Pupil Core's."""

from pathlib import Path

from edge.recording import layout, pupil_core
from edge.recording.contents import Recording
from edge.recording.foreign import refuse_foreign
from edge.recording.native import NativeRecording

_KINDS = {layout.INFO: NativeRecording, pupil_core.INFO: pupil_core.PupilCoreRecording}
_LISTED = 5


def is_recording(path: Path) -> bool:
    """Also true of a folder that holds recordings, as `gazed run --record` leaves it.

    A folder of another eye tracker is refused by name.
    """
    return bool(_recordings_at(path))


def open_recording(path: Path) -> Recording:
    found = _recordings_at(path)
    if not found:
        cause = "is not a recording" if path.exists() else "does not exist"
        raise ValueError(f"{path} {cause}; name a folder that holds {' or '.join(_KINDS)}")
    if len(found) > 1:
        last = ", ".join(str(info.parent) for info in found[-_LISTED:])
        raise ValueError(f"{path} holds {len(found)} recordings; name one, such as: {last}")
    return _KINDS[found[0].name](found[0].parent)


def _recordings_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    own = [path / name for name in _KINDS if (path / name).is_file()]
    found = own[:1] or sorted(info for name in _KINDS for info in path.glob(f"*/{name}"))
    if not found:
        refuse_foreign(path)
    return found
