"""Errors and addresses as they may be shown to users."""

import re

_SECRETS = re.compile(
    r"(?<=://)[^/\s]*@"  # before a host
    r"|((?:pw|pass|secret|auth|token|key|sig|cred|session)[\w-]{0,12}=)"
    r"""(?:"[^"]*"|'[^']*'|[^&\s]+)""",  # in a query, or a GStreamer property
    re.IGNORECASE,
)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; use a smaller input, or close other programs"
    return str(error)


def without_password(source: str) -> str:
    return _SECRETS.sub(r"\1", source)
