"""Where a daemon keeps its things: in systemd's folders as a service, else in the user's."""

import os
from pathlib import Path


def state_folder() -> Path:
    """Holds what outlives a run: calibrations, and recordings that were given no other place."""
    if service := _service_folder("STATE_DIRECTORY"):
        return service
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "gazed"


def runtime_folder() -> Path:
    """Holds the control sockets."""
    if service := _service_folder("RUNTIME_DIRECTORY"):
        return service
    base = os.environ.get("XDG_RUNTIME_DIR")
    # `su` leaves the previous user's in place.
    if base and (os.access(base, os.W_OK) or os.access(Path(base, "gazed"), os.W_OK)):
        return Path(base) / "gazed"
    return Path(f"/tmp/gazed-{os.geteuid()}")


def _service_folder(variable: str) -> Path | None:
    first = os.environ.get(variable, "").partition(":")[0]
    return Path(first) if first else None
