"""`Control` over a Unix socket that only its owner can reach: one JSON line each way."""

import json
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edge.core.errors import describe
from edge.files.folders import runtime_folder

SERVICE_FOLDER = Path("/run/gazed")
MAX_REQUEST_BYTES = 16 * 1024
MAX_DIGITS = 100
CLIENT_TIMEOUT_S = 1.0
ANSWER_TIMEOUT_S = 15.0  # a side process that is starting answers once it is up

log = logging.getLogger(__name__)


@contextmanager
def listening() -> Iterator[socket.socket]:
    """This process's socket. It outlives each side process that serves it."""
    folder = runtime_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise OSError(f"{folder} belongs to another user; remove it or set XDG_RUNTIME_DIR")
    folder.chmod(0o700)
    for left_behind in folder.glob("*.sock"):
        if not Path("/proc", left_behind.stem).exists() and not _answers(left_behind):
            left_behind.unlink(missing_ok=True)
    path = folder / f"{os.getpid()}.sock"
    # Until it listens it has another name, or a client that waits for the file would be refused.
    unready = path.with_suffix(".new")
    unready.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with _short_name(unready) as name:
            listener.bind(name)
        listener.listen(socket.SOMAXCONN)
        try:
            unready.replace(path)
            yield listener
        finally:
            path.unlink(missing_ok=True)


def serve(listener: socket.socket, call: Callable[[str, dict[str, Any]], Any]) -> None:
    """Answers on a thread, for as long as the process lives."""

    def answer_all() -> None:
        while True:
            with suppress(OSError), listener.accept()[0] as client:
                if line := _request_of(client):
                    client.settimeout(CLIENT_TIMEOUT_S)
                    client.sendall(_line(_answer(line, call)))

    threading.Thread(target=answer_all, name="control socket", daemon=True).start()


def _request_of(client: socket.socket) -> bytes | None:
    """One deadline for the whole line, since every other client waits meanwhile."""
    line, deadline_s = b"", time.monotonic() + CLIENT_TIMEOUT_S
    try:
        while b"\n" not in line and len(line) <= MAX_REQUEST_BYTES:
            client.settimeout(max(deadline_s - time.monotonic(), 0))
            if not (part := client.recv(MAX_REQUEST_BYTES + 1)):
                break
            line += part
    except (TimeoutError, BlockingIOError):
        client.sendall(_line({"refusal": f"send one whole line within {CLIENT_TIMEOUT_S:g} s"}))
        return None
    return b"".join(line.partition(b"\n")[:2])


def _answer(line: bytes, call: Callable[[str, dict[str, Any]], Any]) -> dict[str, Any]:
    if len(line) > MAX_REQUEST_BYTES:
        return {"refusal": f"a request may have at most {MAX_REQUEST_BYTES} bytes"}
    try:
        match json.loads(line, parse_int=_whole_number):
            case {"method": str(method), "arguments": dict(arguments)}:
                return {"result": call(method, arguments)}
        return {"refusal": 'a request is {"method": NAME, "arguments": {...}}'}
    except json.JSONDecodeError as error:
        return {"refusal": f"a request is one line of JSON: {error}"}
    except UnicodeDecodeError as error:
        return {"refusal": f"a request is in UTF-8, and byte {error.start} is not"}
    except RecursionError:
        return {"refusal": "that request is nested too deeply"}
    except (ValueError, OSError) as error:
        return {"refusal": describe(error)}
    except Exception as error:  # no other thread would ever answer
        log.exception("A request on the control socket failed")
        return {"refusal": f"this is a fault in gazed, and its log has more: {error!r:.200}"}


def _whole_number(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"a whole number may have at most {MAX_DIGITS} digits")
    return int(digits)


def ask(path: Path, method: str, **arguments: Any) -> Any:
    """Calls a method of `Control`. A refusal is a ValueError, and no answer an OSError."""
    try:
        with _connected(path) as daemon, daemon.makefile("rb") as lines:
            with suppress(BrokenPipeError):  # it has refused a long request half way
                daemon.sendall(_line({"method": method, "arguments": arguments}))
            line = lines.readline()
    except OSError as error:
        raise OSError(f"no daemon answers at {path}: {error.strerror or error}") from error
    if not line.endswith(b"\n"):
        raise OSError(f"the daemon at {path} ended before it answered")
    answer = json.loads(line)
    if "refusal" in answer:
        raise ValueError(answer["refusal"])
    return answer["result"]


def find_socket(place: Path | None = None) -> Path:
    """The one running daemon's socket. `place` is a socket, or a folder to look in."""
    if place and not place.is_dir():
        return place
    folders = [place] if place else [runtime_folder(), SERVICE_FOLDER]
    for folder in folders:
        if folder.is_dir() and not os.access(folder, os.R_OK | os.X_OK):
            raise OSError(f"{folder} belongs to another user's daemon; run this with sudo")
        live = [path for path in sorted(folder.glob("*.sock")) if _answers(path)]
        if len(live) > 1:
            choices = " or ".join(f"--socket {path}" for path in live)
            raise ValueError(f"{len(live)} daemons are running; choose one with {choices}")
        if live:
            return live[0]
    raise OSError(f"no daemon is running (none in {folders[0]}); start one with `gazed run`")


def _answers(path: Path) -> bool:
    with suppress(OSError), _connected(path):
        return True
    return False


@contextmanager
def _connected(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(ANSWER_TIMEOUT_S)
        with _short_name(path) as name:
            daemon.connect(name)
        yield daemon


@contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """A socket's address holds only 107 bytes, which a deep folder would overflow."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=str).encode() + b"\n"
