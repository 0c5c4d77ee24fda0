"""The two contracts of the side process: what a service is told, and what it may ask for."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from edge.core.frame import Frame
from firmware_bridge.sample import CameraName, GazeSample

Procedure = Literal["calibrate", "validate", "recentre"]


@dataclass(frozen=True)
class Notice:
    """Something that happened, such as `calibration.failed` or `recording.started`."""

    subject: str
    time_ns: int
    details: dict[str, Any] = field(default_factory=dict)  # plain JSON values


class Service:
    """Called from the side process's one loop. Slow work belongs on the service's own thread."""

    def wants_frames(self, camera: CameraName) -> bool:
        """Eye frames are copied between the processes only while some service wants them."""
        return False

    def on_frame(self, camera: CameraName, frame: Frame) -> None: ...

    def on_sample(self, sample: GazeSample) -> None: ...

    def on_notice(self, notice: Notice) -> None: ...

    def close(self) -> None: ...


class Control(Protocol):
    """What the command line, console, serial line and Pupil API can ask of a running daemon.

    Every method is thread-safe and returns at once. A refusal is a ValueError that says why.
    """

    def status(self) -> dict[str, Any]: ...

    def start(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> None:
        """`points` is 5 or 9 for a marker that steps across a screen, 0 for a head sweep."""

    def finish(self) -> None:
        """Ends the procedure under way and uses what it has gathered."""

    def cancel(self) -> None: ...

    def select_wearer(self, wearer: str) -> None: ...

    def start_recording(self, name: str | None = None) -> Path: ...

    def stop_recording(self) -> None: ...

    def announce(self, notice: Notice) -> None:
        """Passes a notice, such as an `annotation`, to every service."""
