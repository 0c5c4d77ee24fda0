"""The console's part in surfaces: adding, marking and removing them, and showing where they are."""

import base64
from typing import Any

import cv2
import numpy as np
from aiohttp import web

from calibration.stored import Size
from calibration.surface import SQUARE, Quad, Surface
from edge.calibrating import tags
from edge.calibrating.surfaces import parse_size, tags_svg
from edge.console.arguments import Arguments
from edge.console.server import command, query
from edge.core.frame import Frame
from edge.pipeline.surface_finder import SurfaceFinder
from firmware_bridge.channels import surfaces_as_json
from firmware_bridge.sample import GazeSample

STALE_NS = 2_000_000_000
# Points along each edge, since a lens bends it.
_EDGES = np.concatenate([np.linspace(SQUARE[n - 1], SQUARE[n], 6)[:-1] for n in range(4)])


class _Named(Arguments):
    name: str


class _Framed(_Named):
    size: str


class _Marked(_Framed):
    corners: Quad
    tags_px: dict[int, Quad]
    scene_size: Size


class SurfacePage:
    def __init__(self, finder: SurfaceFinder) -> None:
        self._finder, self._store = finder, finder.store
        self.scene: Frame | None = None  # the newest of each
        self.sample: GazeSample | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            query("surface_tags/{name}", lambda name: {"svg": tags_svg(self._store.named(name))}),
            query("scene_tags", self._scene_tags),
            command("add_surface", self._add, _Framed),
            command("mark_surface", self._mark, _Marked),
            command("remove_surface", self._store.remove, _Named),
        ]

    def view(self) -> dict[str, Any]:
        """For each surface that is seen, its outline in the scene, and any gaze on it."""
        gaze = surfaces_as_json(self.sample) if self.sample else {}
        return {
            it.name: {"outline": it.pixels(_EDGES * it.size, lens).round(1).tolist()}
            | {"gaze": gaze.get(it.name)}
            for it, lens in self._finder.in_view()
        }

    def _scene_tags(self) -> dict[str, Any]:
        """A still to mark corners in. The page sends its tags back with them."""
        frame, sample = self.scene, self.sample
        if not frame or (sample and sample.capture_ns - frame.capture_ns > STALE_NS):
            raise ValueError("there is no picture from the scene camera; try again when there is")
        if len(found := tags.search(frame.pixels)) < 2:
            raise ValueError("fewer than two tags are seen; face the surface and keep still")
        return {
            "jpeg": base64.b64encode(cv2.imencode(".jpg", frame.pixels)[1].tobytes()).decode(),
            "scene_size": frame.size,
            "tags_px": {id_: corners.tolist() for id_, corners in found.items()},
        }

    def _add(self, name: str, size: str) -> None:
        self._store.add_framed(name, *parse_size(size))

    def _mark(
        self, name: str, size: str, corners: Quad, tags_px: dict[int, Quad], scene_size: Size
    ) -> None:
        (extent, unit), lens = parse_size(size), self._finder.lens(scene_size)

        def make(taken: set[int]) -> Surface:
            free = {id_: np.array(quad) for id_, quad in tags_px.items() if id_ not in taken}
            return Surface.marked(name, extent, unit, np.array(corners), free, lens)

        self._store.add(name, make)
