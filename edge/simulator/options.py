"""What a `sim:` source string can ask for."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Task = Literal["sweep", "points", "explore"]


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
    start_ns: int = 0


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
