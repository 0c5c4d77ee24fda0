"""The `[calibration]` table of the daemon's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MIN_FOV_DEG, MAX_FOV_DEG = 5, 170


class CalibrationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    file: Path | None = None  # in force at start, and never overwritten
    wearer: str | None = None
    folder: Path | None = None  # of the wearers' calibrations
    intrinsics: Path | None = None
    fov_deg: Annotated[float, Field(ge=MIN_FOV_DEG, le=MAX_FOV_DEG)] | None = None
    sweep_s: Annotated[float, Field(ge=3, le=120)] = 10.0
    slippage: bool = True
