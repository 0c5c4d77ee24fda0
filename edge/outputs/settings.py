"""Settings of the optional outputs, importable without their libraries."""

from pydantic import BaseModel, ConfigDict, Field


class PupilApiSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    port: int = Field(50020, ge=0, le=65535)
    host: str = Field("127.0.0.1", min_length=1)


class LslSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field("gazed", min_length=1, max_length=100)
