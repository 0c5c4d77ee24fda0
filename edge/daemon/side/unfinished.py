"""A note of the procedure under way, by which the next process knows that it was cut short."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from edge.core.status import Procedure
from edge.files.folders import runtime_folder
from firmware_bridge.commands import Command


class Unfinished(BaseModel):
    procedure: Procedure
    wearer: str
    command: Command | None = None  # if it came by the serial line


class ProcedureNote:
    """It lies beside the control socket, which a restart of either process leaves in place."""

    def __init__(self, daemon_pid: int) -> None:
        self._path = runtime_folder() / f"{daemon_pid}.procedure"

    def write(self, unfinished: Unfinished) -> None:
        with suppress(OSError):  # the procedure matters more than its note
            self._path.write_text(unfinished.model_dump_json(), "utf-8")

    def add(self, command: Command) -> None:
        if unfinished := _read(self._path):
            self.write(unfinished.model_copy(update={"command": command}))

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def take_over(self) -> Unfinished | None:
        """The note of this daemon's last side process, or else that of a daemon that died."""
        for path in self._path.parent.glob("*.procedure"):
            if not self._path.exists() and not Path("/proc", path.stem).exists():
                with suppress(OSError):
                    path.replace(self._path)
        return _read(self._path)


def _read(path: Path) -> Unfinished | None:
    with suppress(OSError, ValueError):
        return Unfinished.model_validate_json(path.read_bytes())
    return None
