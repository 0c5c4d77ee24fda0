"""A guarded web server on a thread of its own."""

import asyncio
import inspect
import ipaddress
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from edge.console.arguments import Arguments
from edge.console.crowd import Crowd
from edge.console.guards import add_headers, guard
from edge.console.settings import ConsoleSettings

CONSOLE_PAGE = Path(__file__).parent / "page"
SHARED_FILES = Path(__file__).parent / "shared"
MAX_REQUEST_BYTES = 64 * 1024
BODY_WITHIN_S = 10.0
_BAD_HTTP = HttpProcessingError, web.RequestPayloadError

# A client that speaks bad HTTP is told so. Only our own faults belong in the log.
log = logging.getLogger(__name__)
log.addFilter(lambda it: not (it.exc_info and isinstance(it.exc_info[1], _BAD_HTTP)))


def query(name: str, read: Callable[..., Mapping[str, Any]]) -> web.RouteDef:
    """GET /api/NAME. Each {part} of the name is a keyword argument."""

    async def handle(request: web.Request) -> web.Response:
        return web.json_response(read(**request.match_info))

    return web.get(f"/api/{name}", handle)


def command(
    name: str, act: Callable[..., object], arguments: type[Arguments] = Arguments
) -> web.RouteDef:
    """POST /api/NAME. The body's fields are the keyword arguments. `act` may be a coroutine."""

    async def handle(request: web.Request) -> web.Response:
        result = act(**dict(arguments.model_validate_json(await _body_of(request) or "{}")))
        if inspect.isawaitable(result):
            result = await result
        return web.json_response(result if isinstance(result, dict) else {})

    return web.post(f"/api/{name}", handle)


async def _body_of(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.read(), BODY_WITHIN_S)
    except asyncio.TimeoutError:
        raise web.HTTPRequestTimeout(text=f"send the body within {BODY_WITHIN_S:g} s") from None
    except _BAD_HTTP:
        raise web.HTTPBadRequest(text="the body is not encoded as its headers say") from None


def _file(address: str, path: Path) -> web.RouteDef:
    async def handle(request: web.Request) -> web.FileResponse:
        return web.FileResponse(path)

    return web.get(address, handle)


class PageServer:
    """Serves the folder `page` and the `routes` under /api/, from construction until `close`."""

    def __init__(
        self, settings: ConsoleSettings, page: Path, routes: Iterable[web.RouteDef]
    ) -> None:
        listener = _listen(settings)
        host, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(host)
        token = settings.token or (None if address.is_loopback else secrets.token_urlsafe(16))
        self.settings = settings.model_copy(update={"port": port, "token": token})  # as served
        if address.is_unspecified:
            host = socket.gethostname()
        elif address.version == 6:
            host = f"[{host}]"
        # Browsers never send a fragment, so the token stays out of logs and referrers.
        self.url = f"http://{host}:{port}/" + (f"#token={token}" if token else "")

        self._crowd = Crowd()
        middlewares = [guard(settings.host, token), self._crowd.limit()]
        app = web.Application(middlewares=middlewares, client_max_size=MAX_REQUEST_BYTES)
        app.on_response_prepare.append(add_headers)
        app.add_routes([*routes, _file("/", page / "index.html")])
        for prefix, folder in (("page", page), ("shared", SHARED_FILES)):
            files = (path for path in folder.iterdir() if path.is_file())
            app.add_routes(_file(f"/{prefix}/{path.name}", path) for path in files)
        self._runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=0.2)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="web", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        admit = partial(self._crowd.admit, cast(web.Server, self._runner.server))
        self._door = await self._loop.create_server(admit, sock=listener)

    async def _stop(self) -> None:
        self._door.close()
        await self._runner.cleanup()
        if rest := asyncio.all_tasks() - {asyncio.current_task()}:  # they may have children
            for task in rest:
                task.cancel()
            await asyncio.wait(rest, timeout=0.2)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _listen(settings: ConsoleSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OSError(
            f"cannot serve the page on {settings.host}:{settings.port}: {cause}; "
            "choose another port or host"
        ) from error
