"""The arguments of each method of `Control`, as the console and the control socket take them."""

import json
import time
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ValidationError, field_validator

from edge.console.arguments import Arguments, first_fault
from edge.core.services import Point, Target
from edge.core.status import Procedure
from edge.recording.pupil_terms import annotation_details

DAY_S = 86_400
MAX_NESTING = 32  # every output and reader must be able to follow an annotation's


def _on_our_clock(time_ns: int) -> int:
    if abs(time_ns - time.monotonic_ns()) > DAY_S * 10**9:
        raise ValueError("it is over a day from now, and so on another clock")
    return time_ns


def _check_portable(value: Any, depth: int = 0) -> None:
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise ValueError(f"nest it at most {MAX_NESTING} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _check_portable(item, depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("a whole number may have at most 64 bits; send a larger one as text")


class _Start(Arguments):
    procedure: Procedure
    wearer: str | None = None
    points: Literal[0, 5, 9] = 0


class _StartWithTargets(Arguments):
    procedure: Procedure
    wearer: str | None = None
    eyes_mm: tuple[Point, Point] | None = None


class _Targets(Arguments):
    targets: list[Target]

    @field_validator("targets")
    @classmethod
    def _are_timely(cls, targets: list[Target]) -> list[Target]:
        for target in targets:
            _on_our_clock(target.time_ns)
        return targets


class _Annotation(Arguments):
    time_ns: Annotated[int, AfterValidator(_on_our_clock)]
    content: dict[str, Any]

    @field_validator("content")
    @classmethod
    def _is_plain(cls, content: dict[str, Any]) -> dict[str, Any]:
        duration_s = content.get("duration_s", 0)
        timed = isinstance(duration_s, int | float) and 0 <= duration_s <= DAY_S
        if "label" not in content or not timed:
            raise ValueError("give a label, and any duration_s as a number of seconds, up to a day")
        _check_portable(content)
        return annotation_details(content | {"duration": duration_s})


class _Wearer(Arguments):
    wearer: str


class _Recording(Arguments):
    name: str | None = None


REQUESTS: dict[str, type[Arguments]] = {
    "status": Arguments,
    "start": _Start,
    "start_with_targets": _StartWithTargets,
    "add_targets": _Targets,
    "finish": Arguments,
    "cancel": Arguments,
    "select_wearer": _Wearer,
    "restore": Arguments,
    "start_recording": _Recording,
    "stop_recording": Arguments,
    "annotate": _Annotation,
}


def checked(method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if method not in REQUESTS:
        raise ValueError(f"there is no method {method[:40]!r}; use {', '.join(REQUESTS)}")
    try:
        text = json.dumps(arguments, ensure_ascii=False).encode()
        return dict(REQUESTS[method].model_validate_json(text))
    except UnicodeEncodeError:
        raise ValueError("some of that text is not Unicode; send it as UTF-8") from None
    except ValidationError as error:
        raise ValueError(first_fault(error)) from None
