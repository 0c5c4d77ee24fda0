"""From a SOURCE to its camera. Each kind is imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING

from edge.cameras.frame import Camera, Start
from firmware_bridge.sample import CameraName

if TYPE_CHECKING:
    from edge.cameras.settings import CameraSettings


def open_camera(
    settings: "CameraSettings",
    colour: bool = False,
    name: CameraName | None = None,
    start: Start | None = None,
) -> Camera:
    """Frames come as the source delivers them; `View` crops and turns them.

    `name` picks a camera of the virtual headset or of a recording. Files that are given the same
    `start` play in step. Settings that the source cannot meet raise ValueError.
    """
    name = name or ("scene" if colour else None)
    match settings.kind:
        case "sim":
            from edge.simulator.camera import open_sim_camera

            return open_sim_camera(settings.source, name or "right")
        case "v4l2":
            from edge.cameras.v4l2 import V4l2Camera

            return V4l2Camera(settings, colour)
        case "uvc":
            from edge.cameras.uvc import UvcCamera

            return UvcCamera(settings, colour)
        case "argus" | "gst":
            from edge.cameras.gstreamer import GstreamerCamera

            return GstreamerCamera(settings, colour)
        case "picamera":
            from edge.cameras.picamera import PiCamera

            return PiCamera(settings, colour)
        case "openiris":
            from edge.cameras.openiris import OpenIrisCamera

            return OpenIrisCamera(settings, colour)
        case "http":
            from edge.cameras.mjpeg_http import HttpCamera

            return HttpCamera(settings, colour)
        case _:
            from edge.sources.footage import open_footage
            from edge.sources.playback import Playback

            footage = open_footage(Path(settings.target), colour, name)
            return Playback(footage, settings.fps, start)
