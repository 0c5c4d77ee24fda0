"""A sample as a flat row of named values, for every table and stream that carries it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

from firmware_bridge.sample import Eye, EyeSample, GazeSample


class Channel(NamedTuple):
    name: str  # in a row, such as left_x
    eye: Eye | None
    field: str
    kind: type  # of a value that is known
    unit: str
    meaning: str
    code: int


def _channels(record: type, eye: Eye | None = None) -> list[Channel]:
    found = []
    for field in fields(record):
        if hasattr(field.type, "__metadata__"):
            kind, about = get_args(field.type)
            kind = get_args(kind)[0] if isinstance(kind, UnionType) else get_origin(kind) or kind
            name = f"{eye}_{field.name}" if eye else field.name
            found.append(Channel(name, eye, field.name, kind, *about))
    return found


EYE_CHANNELS = _channels(EyeSample)  # of either eye, under their bare names
GAZE_CHANNELS = _channels(GazeSample)
# Later channels come last, so that programs which count columns keep working.
CHANNELS = sorted(
    GAZE_CHANNELS + _channels(EyeSample, "left") + _channels(EyeSample, "right"),
    key=lambda channel: channel.code,
)
LATER_CHANNELS = [channel for channel in CHANNELS if channel.code]


def values_of(sample: GazeSample, channels: list[Channel] = CHANNELS) -> list[Any]:
    """None stands for an unknown value."""
    records = {None: sample, "left": sample.left, "right": sample.right}
    return [getattr(records[channel.eye], channel.field, None) for channel in channels]


def with_values(sample: GazeSample, values: Mapping[Channel, Any]) -> GazeSample:
    def of(eye: Eye | None) -> dict[str, Any]:
        return {channel.field: value for channel, value in values.items() if channel.eye == eye}

    left = sample.left and replace(sample.left, **of("left"))
    right = sample.right and replace(sample.right, **of("right"))
    return replace(sample, left=left, right=right, **of(None))


def eye_filler(names: Sequence[str]) -> Callable[[EyeSample, Sequence[Any]], EyeSample]:
    """As `replace`, in half the time, for fields that follow one another."""
    order = [field.name for field in fields(EyeSample)]
    read, first = attrgetter(*order), order.index(names[0])
    end = first + len(names)
    if order[first:end] != list(names):
        raise ValueError(f"{names} do not follow one another in EyeSample")

    def fill(eye: EyeSample, values: Sequence[Any]) -> EyeSample:
        old = read(eye)
        return EyeSample(*old[:first], *values, *old[end:])

    return fill


def as_json(sample: GazeSample) -> dict[str, Any]:
    eyes = {"left": eye_as_json(sample.left), "right": eye_as_json(sample.right)}
    surfaces = {"surfaces": surfaces_as_json(sample)}
    return {"valid": sample.valid, **_rounded(sample, GAZE_CHANNELS), **eyes, **surfaces}


def surfaces_as_json(sample: GazeSample) -> dict[str, dict[str, Any]]:
    return {
        it.name: {
            "x": round(it.x, 4),
            "y": round(it.y, 4),
            "inside": it.inside,
            "fixation_ms": it.fixation_ms,
        }
        for it in sample.surfaces
    }


def eye_as_json(eye: EyeSample | None) -> dict[str, Any] | None:
    return _rounded(eye, EYE_CHANNELS) if eye else None


def _rounded(record: object, channels: list[Channel]) -> dict[str, Any]:
    values = ((channel.field, getattr(record, channel.field)) for channel in channels)
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in values}
