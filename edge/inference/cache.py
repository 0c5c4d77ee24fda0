"""Results that are slow to make and hold only on one machine: engines, and the fastest back end."""

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import Any

from edge.files.atomic import write_atomically

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # part of every key: raise it when the way of building engines changes
DIGEST_BYTES = 32


def cache_path(kind: str, key: dict[str, Any]) -> Path:
    """Anything that the result depends on belongs in the key, so a stale entry is never found."""
    text = json.dumps({"format_version": FORMAT_VERSION, **key}, sort_keys=True)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gazed"
    return folder / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.{kind}"


def read_entry(path: Path) -> bytes | None:
    """None if it is missing or damaged; TensorRT may crash on a damaged plan."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content, digest = stored[:-DIGEST_BYTES], stored[-DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def write_entry(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content + hashlib.sha256(content).digest())
    except OSError as error:
        log.warning("cannot keep %s (%s); it will be made again at each start", path, error)
