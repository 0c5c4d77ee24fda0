"""Things that happen, which every service is told of."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, Literal

from edge.core.status import Procedure, ProcedureResult, SlipStatus

NOUNS = {"calibrate": "calibration", "validate": "validation", "recentre": "recentring"}


@dataclass(frozen=True, slots=True)
class Event:
    """Where a fixation rests or a saccade lands is in scene pixels."""

    kind: Literal["blink", "closure", "fixation", "saccade", "blink_onset", "closure_onset"]
    onset_ns: int
    duration_ns: int
    x: float | None = None
    y: float | None = None
    dispersion_deg: float | None = None
    amplitude_deg: float | None = None
    peak_deg_s: float | None = None
    confidence: float | None = None
    depth: float | None = None  # the share of the gap between the lids that a blink closed


@dataclass(frozen=True)
class Notice(ABC):
    """Services tell them apart by type. `subject` and `details` are for the world outside."""

    time_ns: int

    @property
    @abstractmethod
    def subject(self) -> str: ...

    @property
    def details(self) -> dict[str, Any]:
        """Plain JSON values."""
        return {name: it for name, it in vars(self).items() if name not in ("time_ns", "procedure")}


@dataclass(frozen=True)
class Annotation(Notice):
    content: dict[str, Any]  # a `label`, perhaps a `duration_s`, and any keys of the sender's own
    came_by: str | None = None  # the output whose clients have had it already
    subject = "annotation"

    @property
    def details(self) -> dict[str, Any]:
        return self.content


@dataclass(frozen=True)
class EventFound(Notice):
    """Dated at the event's onset."""

    event: Event

    @property
    def subject(self) -> str:
        return f"event.{self.event.kind}"

    @property
    def details(self) -> dict[str, Any]:
        known = {name: value for name, value in asdict(self.event).items() if value is not None}
        del known["kind"], known["onset_ns"]
        known["duration_ms"] = known.pop("duration_ns") / 1e6
        return known


@dataclass(frozen=True)
class FixationOnSurface(Notice):
    """Dated at its onset. The event's x and y are in the surface's units."""

    surface: str
    event: Event
    subject = "event.surface_fixation"

    @property
    def details(self) -> dict[str, Any]:
        return {"surface": self.surface, **EventFound(self.time_ns, self.event).details}


@dataclass(frozen=True)
class RecordingStarted(Notice):
    path: str
    name: str
    subject = "recording.started"


@dataclass(frozen=True)
class RecordingStopped(Notice):
    path: str
    error: str | None
    subject = "recording.stopped"


@dataclass(frozen=True)
class ProcedureStarted(Notice):
    procedure: Procedure
    wearer: str
    points: int

    @property
    def subject(self) -> str:
        return f"{NOUNS[self.procedure]}.started"


@dataclass(frozen=True)
class ProcedureEnded(Notice):
    procedure: Procedure
    result: ProcedureResult

    @property
    def subject(self) -> str:
        return f"{NOUNS[self.procedure]}.{'successful' if self.result['ok'] else 'failed'}"

    @property
    def details(self) -> dict[str, Any]:
        result = self.result
        told = {
            "message": result["message"],
            "cause": result["cause"],
            "quality": result["quality"],
        }
        return told if result["ok"] else {"reason": result["message"], **told}


@dataclass(frozen=True)
class ProcedureStopped(Notice):
    """Follows `ProcedureEnded`."""

    procedure: Procedure

    @property
    def subject(self) -> str:
        return f"{NOUNS[self.procedure]}.stopped"


@dataclass(frozen=True)
class Slipped(Notice):
    status: SlipStatus

    @property
    def subject(self) -> str:
        lost = any(fit["state"] == "lost" for fit in self.status["eyes"].values())
        return "slippage.lost" if lost else "slippage.compensated"

    @property
    def details(self) -> dict[str, Any]:
        return dict(self.status)
