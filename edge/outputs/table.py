"""Every output of the side process. A row gives it its settings, its option and its status."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator

from edge.console.settings import ConsoleSettings
from firmware_bridge.udp import parse_address


class PupilApiSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    port: int = Field(50020, ge=0, le=65535)
    host: str = Field("127.0.0.1", min_length=1)
    prefixes_bring_3d: bool = False


class OscSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    address: str = "127.0.0.1:9000"
    parameters: Literal["v1", "v2"] | None = None  # EyeTrackVR's, for an avatar

    @field_validator("address")
    @classmethod
    def _is_an_address(cls, address: str) -> str:
        parse_address(address)
        return address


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
    "osc": Row("OscSender", OscSettings, "address", "Send gaze and eyelids to VRChat."),
}
