"""The `[calibration]` table of the daemon's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from calibration.depth import USUAL_EYES_MM, USUAL_IPD_MM

MIN_FOV_DEG, MAX_FOV_DEG = 5, 170
Offset = Annotated[float, Field(ge=-55, le=55)]


class CalibrationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    file: Path | None = None  # in force at start, and never overwritten
    wearer: str | None = None
    folder: Path | None = None  # of the wearers' calibrations
    intrinsics: Path | None = None
    fov_deg: Annotated[float, Field(ge=MIN_FOV_DEG, le=MAX_FOV_DEG)] | None = None
    sweep_s: Annotated[float, Field(ge=3, le=120)] = 10.0
    marker_mm: Annotated[float, Field(ge=20, le=2000)] | None = None  # its width, with the margin
    ipd_mm: Annotated[float, Field(ge=35, le=85)] = USUAL_IPD_MM
    eyes_mm: tuple[Offset, Offset, Offset] = USUAL_EYES_MM
    slippage: bool = True
    upright: bool = False  # the user says so of the eyes, which a look ahead cannot find out

    def with_marker(self, marker_mm: float | None) -> "CalibrationSettings":
        """A virtual scene knows its marker's width. The settings' own comes first."""
        return self.model_copy(update={"marker_mm": self.marker_mm or marker_mm})
