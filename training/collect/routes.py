"""What the collection page may ask for."""

from aiohttp import web
from pydantic import NonNegativeInt, PositiveFloat, model_validator

from edge.console.server import Arguments, command, query
from firmware_bridge.sample import EyeState
from training.collect.dataset import Dataset
from training.collect.protocol import Arrow, Capture


class _Answer(Arguments):
    arrow: Arrow


class _Sequence(Arguments):
    sequence: str


class _Correction(_Sequence):
    index: NonNegativeInt
    state: EyeState
    x: float | None = None
    y: float | None = None
    major: PositiveFloat | None = None
    minor: PositiveFloat | None = None
    angle_deg: float | None = None

    @model_validator(mode="after")
    def _well_formed(self) -> "_Correction":
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither")
        if self.major and self.minor and self.minor > self.major:
            self.major, self.minor = self.minor, self.major
            self.angle_deg = ((self.angle_deg or 0) + 90) % 180
        return self


def collection_routes(dataset: Dataset, capture: Capture | None) -> list[web.RouteDef]:
    routes = [
        query("overview", lambda: dataset.overview() | {"target": capture and capture.target()}),
        query("pictures/{sequence}", dataset.pictures),
        command("correct", dataset.correct, _Correction),
        command("confirm", dataset.confirm, _Sequence),
        command("discard", dataset.discard, _Sequence),
    ]
    if capture:
        routes += [command("show", capture.show), command("answer", capture.answer, _Answer)]
    return routes
