"""The console: a live view of the daemon, and its controls over HTTP."""

import logging
import os

from aiohttp import web

from edge.calibrating.markers import marker_svg
from edge.console.live import LiveView
from edge.console.recordings import RecordingsPage
from edge.console.server import CONSOLE_PAGE, PageServer, command, query
from edge.console.settings import ConsoleSettings
from edge.console.streams import Streams
from edge.console.surfaces import SurfacePage
from edge.core.frame import Frame
from edge.outputs.output import Host, Output
from edge.outputs.requests import REQUESTS
from firmware_bridge.sample import CameraName, GazeSample

log = logging.getLogger(__name__)


class Console(Output):
    def __init__(self, settings: ConsoleSettings, host: Host) -> None:
        self._live, control = LiveView(host.cuts), host.control
        self._surfaces = surfaces = SurfacePage(host.surfaces)
        self._keeper = host.keeper
        self._streams = Streams(host.keeper.has_scene, self._scene_delay_s)
        acts = {name: getattr(control, name) for name in REQUESTS if name != "status"}
        acts["start_recording"] = lambda name: {"path": str(control.start_recording(name))}
        routes = [
            *surfaces.routes(),
            *self._streams.routes(),
            *(RecordingsPage(host.recordings).routes() if host.recordings else ()),
            query("status", control.status),
            query("live", lambda: self._live.view() | {"surfaces": surfaces.view()}),
            *(command(name, act, REQUESTS[name]) for name, act in acts.items()),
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
        return self._live.watched or (camera == "scene" and self._streams.wants_scene)

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        self._live.add_frame(camera, frame)
        if camera == "scene":
            self._surfaces.scene = frame
            self._streams.add_scene(frame)

    def on_sample(self, sample: GazeSample) -> None:
        self._live.add_sample(sample)
        self._surfaces.sample = sample
        self._streams.add_sample(sample)

    def close(self) -> None:
        self._server.close()

    def _scene_delay_s(self) -> float:
        calibration = self._keeper.in_force
        return calibration.scene_delay_s if calibration else 0.0


async def _marker(request: web.Request) -> web.Response:
    return web.Response(text=marker_svg(), content_type="image/svg+xml")
