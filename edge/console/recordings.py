"""The console's part in recordings: listing, downloading and deleting them."""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote

from aiohttp import web
from pydantic import Field

from edge.console.arguments import Arguments
from edge.console.guards import TICKETED
from edge.console.packer import CHUNK_BYTES, Form, Packer, streamed_whole
from edge.console.server import command
from edge.recording.shelf import Shelf

MAX_LISTED = 1000
MAX_DOWNLOADS = 3
MAX_TICKETS = 64
TICKET_S = 600.0
POLL_S = 2.0  # `prepare_download` answers by then, ready or not
STALLED_S = 60.0
# A report has its own scripts and shows users' text, so it gets none of the console's rights.
_REPORT_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": (
        "sandbox allow-scripts; default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        "script-src 'unsafe-inline'; frame-ancestors 'none'"
    ),
}


class _Listing(Arguments):
    count: int = Field(default=MAX_LISTED, ge=0, le=MAX_LISTED)


class _Named(Arguments):
    name: str


class _Wanted(_Named):
    form: Form


class _Ticket(NamedTuple):
    name: str
    form: Form
    until_s: float


class RecordingsPage:
    """Runs on the web server's loop, which must never wait for the disk."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._packer = shelf, Packer()
        self._tickets: dict[str, _Ticket] = {}
        self._downloading: list[str] = []
        self._disk = asyncio.Lock()  # many pages must not start many threads

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/recordings", self._list),
            web.get("/api/recordings/{name:[^/]+}/{form}", self._fetch, allow_head=False),
            command("prepare_download", self._prepare, _Wanted),
            command("delete_recording", self._delete, _Named),
            web.get(TICKETED + "{ticket}", self._redeem, allow_head=False),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        count = _Listing.model_validate(dict(request.query)).count
        async with self._disk:
            return web.json_response(await asyncio.to_thread(self._shelf.listing, count))

    async def _delete(self, name: str) -> None:
        async with self._disk:
            if name in self._downloading:
                raise ValueError(f"{name} is being downloaded; delete it when that has ended")
            self._tickets = {key: it for key, it in self._tickets.items() if it.name != name}
            self._packer.forget(self._shelf.folder / name)
            await asyncio.to_thread(self._shelf.delete, name)

    async def _finished(self, name: str) -> Path:
        async with self._disk:
            return await asyncio.to_thread(self._shelf.finished, name)

    async def _prepare(self, name: str, form: Form) -> dict[str, Any]:
        """A browser cannot add the token to a download, so it gets an address that needs none."""
        folder = await self._finished(name)
        if form != "whole":
            if not (file := await self._packer.opened(form, folder, POLL_S)):
                return {"url": None}
            file.close()
        self._check_room()
        if len(self._tickets) >= MAX_TICKETS:
            del self._tickets[next(iter(self._tickets))]
        ticket = secrets.token_urlsafe(24)
        self._tickets[ticket] = _Ticket(name, form, time.monotonic() + TICKET_S)
        return {"url": TICKETED + ticket}

    async def _redeem(self, request: web.Request) -> web.StreamResponse:
        """It is good more than once, since a phone's download manager asks again."""
        ticket = self._tickets.get(request.match_info["ticket"])
        if not ticket or time.monotonic() > ticket.until_s:
            raise web.HTTPGone(text="this address has expired; ask the console for it again")
        return await self._send(request, ticket.name, ticket.form)

    async def _fetch(self, request: web.Request) -> web.StreamResponse:
        return await self._send(request, **dict(_Wanted.model_validate(dict(request.match_info))))

    def _check_room(self) -> None:
        if len(self._downloading) >= MAX_DOWNLOADS:
            raise web.HTTPTooManyRequests(
                text=f"{MAX_DOWNLOADS} downloads are under way; wait for one to end"
            )

    async def _send(self, request: web.Request, name: str, form: Form) -> web.StreamResponse:
        folder = await self._finished(name)
        self._check_room()
        self._downloading.append(name)
        try:
            response = web.StreamResponse(headers=_headers(name, form))
            if form != "whole" and (file := await self._packer.opened(form, folder, None)):
                response.content_length = os.fstat(file.fileno()).st_size
                await _relay(_chunks_of(file), request, response)
            else:
                await _relay(streamed_whole(folder), request, response)
            return response
        finally:
            self._downloading.remove(name)


def _headers(name: str, form: Form) -> dict[str, str]:
    if form == "report":
        return _REPORT_HEADERS
    file_name = quote(f"{name}.zip" if form == "whole" else f"{name}-tables.zip", safe="")
    return {
        "Content-Type": "application/zip",
        "Content-Disposition": f"attachment; filename*=UTF-8''{file_name}",
    }


async def _chunks_of(file: IO[bytes]) -> AsyncGenerator[bytes, None]:
    with file:
        sent = 0
        while chunk := await asyncio.to_thread(os.pread, file.fileno(), 4 * CHUNK_BYTES, sent):
            sent += len(chunk)
            yield chunk


async def _relay(
    chunks: AsyncGenerator[bytes, None], request: web.Request, response: web.StreamResponse
) -> None:
    """At the reader's pace. A fault breaks the connection, so that a part never seems whole."""
    async with aclosing(chunks):
        try:
            async for chunk in chunks:
                await response.prepare(request)
                await asyncio.wait_for(response.write(chunk), STALLED_S)
        except (ValueError, OSError, asyncio.TimeoutError):
            if not response.prepared:
                raise
            if request.transport:
                request.transport.abort()
