"""Settings of the optional outputs, importable without their libraries."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field


class PupilApiState(NamedTuple):
    """What its clients rely on, and so what a restarted side process takes over."""

    ports: tuple[int, int, int] = (0, 0, 0)  # requests, PUB_PORT and SUB_PORT
    clock_offset_s: float = 0.0


class PupilApiSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    port: int = Field(50020, ge=0, le=65535)
    host: str = Field("127.0.0.1", min_length=1)


class LslSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field("gazed", min_length=1, max_length=100)
