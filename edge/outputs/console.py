"""The console: a live view of the daemon, and its controls over HTTP."""

import logging
import os
from typing import Literal

from aiohttp import web

from edge.calibrating.markers import marker_svg
from edge.console.live import LiveView
from edge.console.server import CONSOLE_PAGE, Arguments, PageServer, command, query
from edge.console.settings import ConsoleSettings
from edge.console.surfaces import SurfacePage
from edge.core.frame import Frame
from edge.core.status import Procedure
from edge.outputs.output import Host, Output
from firmware_bridge.sample import CameraName, GazeSample

log = logging.getLogger(__name__)


class _Start(Arguments):
    procedure: Procedure
    wearer: str | None = None
    points: Literal[0, 5, 9] = 0


class _Wearer(Arguments):
    wearer: str


class _Recording(Arguments):
    name: str | None = None


class Console(Output):
    def __init__(self, settings: ConsoleSettings, host: Host) -> None:
        self._live, control = LiveView(host.cuts), host.control
        self._surfaces = surfaces = SurfacePage(host.surfaces)
        routes = [
            *surfaces.routes(),
            query("status", control.status),
            query("live", lambda: self._live.view() | {"surfaces": surfaces.view()}),
            command("start", control.start, _Start),
            command("finish", control.finish),
            command("cancel", control.cancel),
            command("select_wearer", control.select_wearer, _Wearer),
            command("restore", control.restore),
            command("start_recording", control.start_recording, _Recording),
            command("stop_recording", control.stop_recording),
            web.get("/marker.svg", _marker),
        ]
        # An open page must find a restarted side process at the same port, with the same token.
        self._server = PageServer(
            settings.model_copy(update=host.recall() or {}), CONSOLE_PAGE, routes
        )
        host.remember(self._server.settings.model_dump(include={"port", "token"}))
        self.address = url = self._server.url
        # A token from the settings is good for every later run, and a journal is kept.
        secret = settings.token and "JOURNAL_STREAM" in os.environ
        log.info("Console: %s", url.partition("#")[0] if secret else url)

    def wants_frames(self, camera: CameraName) -> bool:
        return self._live.watched

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        self._live.add_frame(camera, frame)
        if camera == "scene":
            self._surfaces.scene = frame

    def on_sample(self, sample: GazeSample) -> None:
        self._live.add_sample(sample)
        self._surfaces.sample = sample

    def close(self) -> None:
        self._server.close()


async def _marker(request: web.Request) -> web.Response:
    return web.Response(text=marker_svg(), content_type="image/svg+xml")
