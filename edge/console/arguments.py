"""The checked fields of a request. The control socket uses these without the web server."""

from pydantic import BaseModel, ConfigDict, ValidationError

MAX_CAUSE = 300  # a refusal may quote the request


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = [f"{part!s:.40}" for part in fault["loc"]]
    return ": ".join([*place, fault["msg"].removeprefix("Value error, ")])[:MAX_CAUSE]
