"""What a `sim:` source string can ask for."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

Task = Literal["sweep", "points", "explore", "read"]
REALISTIC = {
    "anatomy": "varied",
    "lids_follow": True,
    "squint_s": 7,
    "off_axis_deg": 35,
    "lens": "wide",
    "intrinsics": False,
}


class SimOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    wearer: int = Field(0, ge=0)
    task: Task = "sweep"
    eye_hz: float = Field(60, ge=1, le=1000)
    scene_hz: float = Field(30, ge=1, le=120)
    blink_s: float = Field(4, ge=0.5)
    delay_ms: float = Field(0, ge=-1000, le=1000)
    slip_mm: float = Field(0, ge=0, le=10)
    slip_s: float = 20
    slip_deg: float = 90
    slip_out_mm: float = Field(0, ge=-8, le=15)
    slip_roll_deg: float = Field(0, ge=-45, le=45)
    slip_pitch_deg: float = Field(0, ge=-20, le=20)
    slip_yaw_deg: float = Field(0, ge=-20, le=20)
    slip_over_s: float = Field(0, ge=0)
    slip_part: Literal["headset", "right", "left"] = "headset"
    seat: int = Field(0, ge=0)
    off_s: float = Field(0, ge=0)
    start_ns: int = 0
    distance_m: float = Field(1.2, ge=0.3, le=5)
    marker_mm: float = Field(200, ge=50, le=500)
    reach_deg: float = Field(18, ge=0, le=40)
    pupil_mm: float | None = Field(None, ge=1.5, le=8)
    light_s: float = Field(0, ge=0)
    realistic: bool = False
    anatomy: Literal["usual", "varied"] = "usual"
    lids_follow: bool = False
    squint_s: float = Field(0, ge=0)
    off_axis_deg: float | None = Field(None, ge=0, le=55)
    lens: Literal["pinhole", "wide"] = "pinhole"
    intrinsics: bool = True

    @model_validator(mode="wrap")
    @classmethod
    def _realistic_defaults(cls, given: Any, validate: Any) -> "SimOptions":
        options = validate(given)
        return validate(REALISTIC | dict(given)) if options.realistic else options


def parse_source(source: str) -> SimOptions:
    """Reads `sim:` or `sim:KEY=VALUE,KEY=VALUE`."""
    items = [item.partition("=") for item in source.removeprefix("sim:").split(",") if item.strip()]
    try:
        return SimOptions.model_validate({key.strip(): value.strip() for key, _, value in items})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"]
        if problem["type"] == "extra_forbidden":
            cause = f"no such option; choose from {', '.join(SimOptions.model_fields)}"
        raise ValueError(f"{source}: {problem['loc'][0]}: {cause}") from error
