"""From a SOURCE to its camera. Each kind is imported only when it is used."""

from pathlib import Path

from edge.cameras.frame import Camera
from edge.cameras.settings import CameraSettings
from firmware_bridge.sample import CameraName


def open_camera(
    settings: CameraSettings,
    colour: bool = False,
    name: CameraName | None = None,
    start_ns: int | None = None,
) -> Camera:
    """Frames come as the source delivers them; `View` crops and turns them.

    `name` picks a camera of the virtual headset or of a recording. Files that are given the same
    `start_ns` play in step. Settings that the source cannot meet raise ValueError.
    """
    name = name or ("scene" if colour else None)
    match settings.kind:
        case "sim":
            from edge.simulator.camera import open_sim_camera

            return open_sim_camera(settings.source, name or "right")
        case _:
            from edge.cameras.footage import open_footage
            from edge.cameras.playback import Playback

            footage = open_footage(Path(settings.target), colour, name)
            return Playback(footage, settings.fps, start_ns)
