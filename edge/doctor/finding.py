"""What a check finds."""

from typing import Literal, NamedTuple

Trouble = Literal["warning", "problem"]


class Finding(NamedTuple):
    """A problem stops gazed as it is set up; a warning only makes it slower or less able."""

    check: str
    level: Literal["ok"] | Trouble
    detail: str
    remedy: str = ""


def from_error(check: str, level: Trouble, error: str) -> Finding:
    """Our errors read "cause; remedy"."""
    cause, _, remedy = error.rpartition("; ")
    return Finding(check, level, cause or remedy, remedy if cause else "")
