"""What a side process is told as it starts."""

from typing import Any

from pydantic import BaseModel

from calibration.model import Calibration
from edge.daemon.settings import Settings
from edge.outputs.settings import PupilApiState


class Briefing(BaseModel):
    """The fast process keeps it current, so that a restarted side process carries on."""

    settings: Settings
    pid: int
    started_ns: int
    backend: str
    models: dict[str, Any]
    calibration: Calibration | None
    wearer: str | None
    recording: bool
    recording_name: str | None = None
    restarts: int = 0
    pupil_api: PupilApiState | None = None
    report: dict[str, Any] = {"cameras": {}, "sizes": {}, "samples": 0, "dropped": {}}
