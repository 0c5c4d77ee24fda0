"""Limits on clients, so that they cannot use up the descriptors that a recording needs."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

MAX_REQUESTS = 64
MAX_CONNECTIONS = 128


class Crowd:
    def __init__(self) -> None:
        self._busy: set[web.RequestHandler] = set()

    def admit(self, server: web.Server) -> web.RequestHandler:
        """The oldest idle connections make room, so those of lost phones lock nobody out."""
        held = [connection for connection in server.connections if connection.transport]
        idle = [connection for connection in held if connection not in self._busy]
        for connection in idle[: max(len(held) + 1 - MAX_CONNECTIONS, 0)]:
            if connection.transport:
                connection.transport.abort()
            connection.force_close()
        return server()

    def limit(self) -> Middleware:
        @web.middleware
        async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
            if len(self._busy) >= MAX_REQUESTS:
                raise web.HTTPTooManyRequests(
                    text=f"{MAX_REQUESTS} requests are under way; wait for some to be answered"
                )
            self._busy.add(connection := request.protocol)
            try:
                return await handler(request)
            finally:
                self._busy.discard(connection)

        return middleware
