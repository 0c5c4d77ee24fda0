"""The virtual headset's cameras, in real time."""

import math
import time

from edge.cameras.frame import Camera
from edge.core.frame import Frame
from edge.simulator.headset import VirtualHeadset
from edge.simulator.options import parse_source
from firmware_bridge.sample import CameraName

_LOADED_S = time.monotonic()


class SimCamera:
    """Like a real camera, it skips to the newest frame when its reader falls behind."""

    def __init__(self, headset: VirtualHeadset, camera: CameraName) -> None:
        self._headset, self._camera = headset, camera
        self._last: int | None = None
        headset.pixels(camera, 0)  # the first drawing is slow, and would look like a stall

    def read(self, timeout_s: float) -> Frame | None:
        headset, now_ns = self._headset, time.monotonic_ns()
        sequence = math.floor(headset.time_s(now_ns) * headset.rate_hz(self._camera))
        if self._last is not None:
            sequence = max(sequence, self._last + 1)
        capture_ns = headset.capture_ns(self._camera, sequence)
        wait_s = (capture_ns - now_ns) / 1e9
        time.sleep(max(0, min(wait_s, timeout_s)))
        if wait_s > max(timeout_s, 0):
            return None
        self._last = sequence
        pixels = headset.pixels(self._camera, headset.time_s(capture_ns))
        return Frame(pixels, capture_ns, time.monotonic_ns(), sequence)

    def close(self) -> None:
        """There is no device to release."""


def open_sim_camera(source: str, camera: CameraName) -> Camera:
    options = parse_source(source)
    if "start_ns" not in options.model_fields_set:
        # Time 0 is then the machine's boot, which all processes share but no user means.
        source += f",slip_s={_LOADED_S + options.slip_s}"
    return SimCamera(VirtualHeadset(source), camera)
