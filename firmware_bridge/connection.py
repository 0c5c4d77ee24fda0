"""Requests to the daemon's console. They also keep track of the headset's clock."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import parse_qs, urlsplit

from firmware_bridge.client_format import CLOCK_HEADER
from firmware_bridge.clock import ClockOffset

USUAL_PORT = 8080
ANSWER_S, RETRY_S = 5.0, 0.2
MAX_ANSWER_BYTES = 2**28  # all the scene frames that a daemon keeps, at their largest
_STAMPS = re.compile(r"(-?\d{1,19}), ?(-?\d{1,19})")
SETTLING_EXCHANGES, SETTLE_S = 50, 3.0


class Console:
    """Any thread may use it, each with connections of its own."""

    def __init__(self, address: str, token: str | None, clock: Callable[[], float]) -> None:
        try:
            url = urlsplit(address if "://" in address else f"http://{address}")
            if url.scheme != "http" or not url.hostname:
                raise ValueError
            self._host, self._port = url.hostname, url.port or USUAL_PORT
        except ValueError:
            raise ValueError(
                "bad address: give HOST:PORT, or the console's address as gazed printed it"
            ) from None
        token = token or parse_qs(url.fragment).get("token", [""])[0]
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self.clock, self.offset = clock, ClockOffset()

    @contextmanager
    def connected(self, patience_s: float) -> Iterator[HTTPConnection]:
        """Only connecting is tried again, so that no command is obeyed twice."""
        deadline_s = time.monotonic() + patience_s
        with closing(HTTPConnection(self._host, self._port, timeout=ANSWER_S)) as connection:
            while connection.sock is None:
                try:
                    connection.connect()
                except OSError as error:
                    if time.monotonic() >= deadline_s:
                        raise self._no_answer(error) from None
                    time.sleep(RETRY_S)
            yield connection

    def request(self, connection: HTTPConnection, name: str, body: Any = None) -> bytes:
        """A GET, or a POST if there is a body. A refusal is a ValueError in the daemon's words."""
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            asked_s = self.clock()
            connection.request(method, f"/api/{name}", text, self._headers)
            response = connection.getresponse()
            heard_s = self.clock()
            if response.length is None or response.length > MAX_ANSWER_BYTES:  # such as a camera
                raise self.stranger()
            data = response.read()
        except (OSError, HTTPException) as error:
            raise self._no_answer(error) from None
        if response.status != 200:
            raise ValueError(self._refusal(response.status, data))
        if stamps := _STAMPS.fullmatch(response.getheader(CLOCK_HEADER, "")):
            received_s, answered_s = (int(stamp) / 1e9 for stamp in stamps.groups())
            self.offset.add(asked_s, received_s, answered_s, heard_s)
        elif name == "clock":
            raise self.stranger()
        return data

    def stranger(self) -> ValueError:
        return ValueError(
            f"{self._host}:{self._port} does not answer as this gazed does; check the address, "
            "and install the same gazed at both ends"
        )

    def settle(self, connection: HTTPConnection) -> None:
        """At first, when nothing waits yet, the clock gets more exchanges than it must have."""
        deadline_s = time.monotonic() + SETTLE_S
        for _ in range(SETTLING_EXCHANGES):
            if time.monotonic() < deadline_s:
                self.request(connection, "clock")
        self.synchronise(connection)

    def synchronise(self, connection: HTTPConnection) -> None:
        for _ in range(self.offset.lacking(self.clock())):
            self.request(connection, "clock")

    def _no_answer(self, error: Exception) -> ConnectionError:
        return ConnectionError(
            f"no answer from {self._host}:{self._port} ({getattr(error, 'strerror', 0) or error}); "
            "check that gazed runs there with --console"
        )

    def _refusal(self, status: int, data: bytes) -> str:
        try:
            return str(json.loads(data)["error"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return f"{self._host}:{self._port} answered {status}; check that this gazed runs there"
