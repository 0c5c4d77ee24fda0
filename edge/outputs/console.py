"""The console: a live view of the daemon, and its controls over HTTP."""

import logging
import os
import time
from typing import Any, Literal

from aiohttp import web
from pydantic import field_validator

from edge.calibrating.markers import marker_svg
from edge.console.live import LiveView
from edge.console.server import CONSOLE_PAGE, Arguments, PageServer, command, query
from edge.console.settings import ConsoleSettings
from edge.console.streams import Streams
from edge.console.surfaces import SurfacePage
from edge.core.frame import Frame
from edge.core.services import Point, Target
from edge.core.status import Procedure
from edge.outputs.output import Host, Output
from edge.recording.pupil_terms import annotation_details
from firmware_bridge.sample import CameraName, GazeSample

MAX_ANNOTATION_SKEW_NS = 86_400 * 10**9

log = logging.getLogger(__name__)


class _Start(Arguments):
    procedure: Procedure
    wearer: str | None = None
    points: Literal[0, 5, 9] = 0


class _StartWithTargets(Arguments):
    procedure: Procedure
    wearer: str | None = None
    eyes_mm: tuple[Point, Point] | None = None


class _Targets(Arguments):
    targets: list[Target]


class _Annotation(Arguments):
    time_ns: int
    content: dict[str, Any]

    @field_validator("time_ns")
    @classmethod
    def _is_on_our_clock(cls, time_ns: int) -> int:
        if abs(time_ns - time.monotonic_ns()) > MAX_ANNOTATION_SKEW_NS:
            raise ValueError("it is over a day from now, and so on another clock")
        return time_ns

    @field_validator("content")
    @classmethod
    def _is_plain(cls, content: dict[str, Any]) -> dict[str, Any]:
        duration_s = content.get("duration_s", 0)
        if "label" not in content or not isinstance(duration_s, int | float) or duration_s < 0:
            raise ValueError("give a label, and any duration_s as a number of seconds")
        return annotation_details(content | {"duration": duration_s})


class _Wearer(Arguments):
    wearer: str


class _Recording(Arguments):
    name: str | None = None


class Console(Output):
    def __init__(self, settings: ConsoleSettings, host: Host) -> None:
        self._live, control = LiveView(host.cuts), host.control
        self._surfaces = surfaces = SurfacePage(host.surfaces)
        self._keeper = host.keeper
        self._streams = Streams(host.keeper.has_scene, self._scene_delay_s)
        routes = [
            *surfaces.routes(),
            *self._streams.routes(),
            query("status", control.status),
            query("live", lambda: self._live.view() | {"surfaces": surfaces.view()}),
            command("start", control.start, _Start),
            command("start_with_targets", control.start_with_targets, _StartWithTargets),
            command("add_targets", control.add_targets, _Targets),
            command("annotate", control.annotate, _Annotation),
            command("finish", control.finish),
            command("cancel", control.cancel),
            command("select_wearer", control.select_wearer, _Wearer),
            command("restore", control.restore),
            command(
                "start_recording",
                lambda name: {"path": str(control.start_recording(name))},
                _Recording,
            ),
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
