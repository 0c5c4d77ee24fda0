"""What the collection page may ask for."""

from typing import Annotated

from aiohttp import web
from pydantic import Field, model_validator

from edge.console.server import Arguments, command, query
from firmware_bridge.sample import EyeState
from training.collect.dataset import Dataset
from training.collect.protocol import Arrow, Capture

_Length = Annotated[float, Field(ge=1, le=100_000)]


class _Answer(Arguments):
    arrow: Arrow


class _Batch(Arguments):
    batch: str


class _Seen(_Batch):
    version: str


class _Confirmation(_Seen):
    files: list[str]


class _Undoing(Arguments):
    change: str


class _Correction(_Batch):
    file: str
    state: EyeState | None = None
    x: float | None = None
    y: float | None = None
    major: _Length | None = None
    minor: _Length | None = None
    angle_deg: float | None = None

    @model_validator(mode="after")
    def _has_a_whole_centre(self) -> "_Correction":
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither")
        return self


def collection_routes(dataset: Dataset, capture: Capture | None) -> list[web.RouteDef]:
    routes = [
        query("overview", lambda: dataset.overview() | {"target": capture and capture.target()}),
        command("pictures", dataset.pictures, _Batch),
        command("correct", dataset.correct, _Correction),
        command("confirm", dataset.confirm, _Confirmation),
        command("discard", dataset.discard, _Seen),
        command("undo", dataset.undo, _Undoing),
    ]
    if capture:
        routes += [command("show", capture.show), command("answer", capture.answer, _Answer)]
    return routes
