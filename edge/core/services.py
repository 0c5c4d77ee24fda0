"""The two contracts of slow work: what a service is told, and what it may ask for."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from edge.core.frame import Arrival, Frame
from edge.core.notices import Notice
from edge.core.status import Procedure, Status
from firmware_bridge.sample import CameraName, GazeSample

Point = tuple[float, float, float]  # millimetres from the scene camera or the head; y is down


class Target(NamedTuple):
    """Where an application shows what the wearer must look at, from when and for how long."""

    time_ns: int
    point_mm: Point
    duration_s: float = 0.0


class Service:
    """Called from one loop: the side process's, or that of whatever drives the pipeline."""

    def wants_frames(self, camera: CameraName) -> bool:
        """Eye frames are copied between the processes only while some service wants them."""
        return False

    def on_frame(self, camera: CameraName, frame: Frame) -> None: ...

    def on_sample(self, sample: GazeSample) -> None: ...

    def on_notice(self, notice: Notice) -> None: ...

    def close(self) -> None: ...


class Services(Service):
    """Several, told in turn."""

    def __init__(self, *services: Service) -> None:
        self._services = services

    def share(self, arrivals: Iterable[Arrival], samples: Iterable[GazeSample]) -> None:
        """Does at once what the daemon leaves to its side process."""
        for camera, frame, _ in arrivals:
            self.on_frame(camera, frame)
        for sample in samples:
            self.on_sample(sample)

    def wants_frames(self, camera: CameraName) -> bool:
        return any(service.wants_frames(camera) for service in self._services)

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        for service in self._services:
            if service.wants_frames(camera):
                service.on_frame(camera, frame)

    def on_sample(self, sample: GazeSample) -> None:
        for service in self._services:
            service.on_sample(sample)

    def on_notice(self, notice: Notice) -> None:
        for service in self._services:
            service.on_notice(notice)

    def close(self) -> None:
        for service in reversed(self._services):
            service.close()


class Control(Protocol):
    """What the command line, console, serial line and Pupil API can ask of a running daemon.

    Every method is thread-safe and returns at once. A refusal is a ValueError that says why.
    """

    def status(self) -> Status: ...

    def start(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> None:
        """`points` is 5 or 9 for a marker that steps across a screen, 0 for a head sweep."""

    def start_with_targets(
        self,
        procedure: Procedure,
        wearer: str | None = None,
        eyes_mm: tuple[Point, Point] | None = None,
    ) -> None:
        """An application shows the targets. `eyes_mm` places the right eye and the left."""

    def add_targets(self, targets: Sequence[Target]) -> None: ...

    def finish(self) -> None:
        """Ends the procedure under way and uses what it has gathered."""

    def cancel(self) -> None: ...

    def select_wearer(self, wearer: str) -> None: ...

    def restore(self) -> None:
        """Brings back the wearer's previous calibration."""

    def start_recording(self, name: str | None = None) -> Path: ...

    def stop_recording(self) -> None: ...

    def annotate(self, time_ns: int, content: dict[str, Any], came_by: str | None = None) -> None:
        """Passes an `Annotation` to every service."""
