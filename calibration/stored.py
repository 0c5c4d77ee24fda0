"""The base of every value that goes into a calibration file."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Number = Annotated[float, Field(ge=-1e9, le=1e9)]
Point = tuple[Number, Number]
Row = tuple[Number, Number, Number]
Length = Annotated[int, Field(gt=0, le=100_000)]
Size = tuple[Length, Length]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
