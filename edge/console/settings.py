"""Where the console listens."""

import re

from pydantic import BaseModel, ConfigDict, Field, field_validator


class ConsoleSettings(BaseModel):
    """Beyond loopback a token is always needed: one is made up at start if none is set."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    port: int = Field(default=8080, ge=0, le=65535)
    host: str = Field(default="127.0.0.1", min_length=1)
    token: str | None = Field(default=None, repr=False)

    @field_validator("token")
    @classmethod
    def _hard_to_guess(cls, token: str | None) -> str | None:
        if token is not None and not re.fullmatch(r"[A-Za-z0-9_.~-]{16,256}", token):
            raise ValueError("use 16 or more letters, digits and _ . ~ -")
        return token
