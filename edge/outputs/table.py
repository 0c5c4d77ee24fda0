"""Every output of the side process. A row gives it its settings, its option and its status."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from edge.console.settings import ConsoleSettings


class PupilApiSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    port: int = Field(50020, ge=0, le=65535)
    host: str = Field("127.0.0.1", min_length=1)


class LslSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field("gazed", min_length=1, max_length=100)


class Row(NamedTuple):
    output: str  # a class in the module of the row's name, imported only when it is on
    settings: type[BaseModel]
    option: str | None  # the setting that its option of `gazed run` takes; None for a flag
    help: str


OUTPUTS = {
    "console": Row("Console", ConsoleSettings, "port", "Serve the web page, on loopback."),
    "pupil_api": Row("PupilApi", PupilApiSettings, "port", "Serve Pupil Core's Network API."),
    "lsl": Row("LslOutlet", LslSettings, None, "Publish on Lab Streaming Layer."),
}
