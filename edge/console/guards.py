"""Who may talk to a page's server, and how its refusals are worded."""

import hmac
import ipaddress
import logging
import socket

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import ValidationError

from edge.console.arguments import first_fault
from edge.core.errors import describe

TICKETED = "/download/"  # the secret in such an address stands in for the token
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


def guard(listening_host: str, token: str | None) -> Middleware:
    """Everything private lives under /api/, or has a ticket from there.

    The token travels in a header and not in a cookie, which every port of the host would receive.
    """

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_our_name(_host_name(request), listening_host, beyond_loopback=bool(token)):
            return _refusal(403, "this host name is not ours; use the address that gazed printed")
        if request.path.startswith(("/api/", TICKETED)) and _is_from_another_site(request):
            return _refusal(403, "other web sites may not use this page's API")
        if request.path.startswith("/api/"):
            if token and not _carries(request, token):
                return _refusal(401, "open the address that gazed printed, with its token")
            # Forms cannot send JSON, and scripts on other sites may not without our consent.
            if request.method == "POST" and request.content_type != "application/json":
                return _refusal(415, "send the request as application/json")
        try:
            return await handler(request)
        except ValidationError as error:
            return _refusal(400, first_fault(error))
        except (ValueError, OSError) as error:
            return _refusal(409, describe(error))
        except web.HTTPNotFound:
            return _refusal(404, f"there is nothing at {request.path[:60]!r}")
        except web.HTTPMethodNotAllowed as error:
            return _refusal(405, f"use {' or '.join(sorted(error.allowed_methods))} for this")
        except web.HTTPException as error:
            return _refusal(error.status, error.text or error.reason)
        except Exception as error:
            log.exception("A request to the page failed")
            return _refusal(500, f"this is a fault in gazed, and its log has more: {error!r:.200}")

    return middleware


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)


def _refusal(status: int, cause: str) -> web.Response:
    return web.json_response({"error": cause}, status=status)


def _host_name(request: web.Request) -> str:
    try:
        return (request.url.host or "").lower()
    except ValueError:
        return ""


def _is_our_name(name: str, listening_host: str, beyond_loopback: bool) -> bool:
    """Another site can point its own name at this machine, but cannot take an address's place."""
    if name in ("localhost", listening_host.lower()):
        return True
    try:
        return ipaddress.ip_address(name).is_loopback or beyond_loopback
    except ValueError:
        machine = socket.gethostname().lower().partition(".")[0]
        return beyond_loopback and name.partition(".")[0] == machine


def _is_from_another_site(request: web.Request) -> bool:
    ours = (None, f"http://{request.host}", f"https://{request.host}")
    site = request.headers.get("Sec-Fetch-Site", "none")
    return request.headers.get("Origin") not in ours or site not in ("none", "same-origin")


def _carries(request: web.Request, token: str) -> bool:
    given = request.headers.get("Authorization", "").encode(errors="replace")
    return hmac.compare_digest(given, f"Bearer {token}".encode())
