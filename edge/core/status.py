"""The daemon's status, as `gazed control status --json` gives it."""

from typing import Any, Literal

from typing_extensions import TypedDict  # pydantic refuses typing's own before Python 3.12

from firmware_bridge.sample import CameraName, Eye, NoGaze

Procedure = Literal["calibrate", "validate", "recentre"]
PlainQuality = dict[str, Any]  # the fields of `calibration.model.Quality`


class CameraStatus(TypedDict):
    source: str
    size: tuple[int, int] | None
    rate_hz: float
    frames: int
    dropped: int
    corrupt: int
    reopened: int
    lost: bool
    error: str | None


class StreamStatus(TypedDict):
    healthy: bool
    rate_hz: float
    valid_share: float
    reason: NoGaze | None
    latency_ms: dict[str, float] | None


class ProcedureStatus(TypedDict):
    name: Procedure
    points: int
    progress: float
    marker_seen: bool
    point: int
    target: list[float]
    advice: str
    fitting: bool


class ProcedureResult(TypedDict):
    number: int
    procedure: Procedure
    wearer: str
    ok: bool
    message: str
    cause: str | None
    quality: PlainQuality | None


FitState = Literal["off", "checking", "watching", "compensating", "lost"]


class EyeFit(TypedDict):
    state: FitState
    shift_px: tuple[float, float]
    turn_deg: float
    scale: float


class SlipStatus(TypedDict):
    state: FitState  # of the eye that fits best
    shift_deg: float
    message: str
    error_deg: float | None  # as the headset sits now
    remembered: bool  # whether the calibration knows how it sat
    eyes: dict[Eye, EyeFit]


class CalibratorStatus(TypedDict):
    calibrated: bool
    wearer: str
    wearers: list[str]
    can_restore: bool
    quality: PlainQuality | None
    problem: str | None
    procedure: ProcedureStatus | None
    result: ProcedureResult | None


class CalibrationStatus(CalibratorStatus):
    slippage: SlipStatus


class RecordingStatus(TypedDict):
    active: bool
    saving: bool  # it was stopped, and its end is not on the disk yet
    path: str | None
    seconds: float
    error: str | None
    cut: str | None  # the recording that the last restart cut short


class SurfaceStatus(TypedDict):
    size: tuple[float, float]
    unit: str
    tags: list[int]
    tags_seen: list[int]  # those that place it now; none while it is not seen


class Status(StreamStatus):
    """Each output adds its address, under its own name."""

    version: str
    pid: int
    side_pid: int
    side_restarts: int
    uptime_s: float
    face: bool
    backend: str
    models: dict[str, Any]
    samples: int
    dropped: dict[str, int]
    failures: dict[str, str]  # why each output that does not work now does not
    cameras: dict[CameraName, CameraStatus]
    calibration: CalibrationStatus
    recording: RecordingStatus
    surfaces: dict[str, SurfaceStatus]
