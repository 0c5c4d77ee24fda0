"""CSI cameras on a Raspberry Pi."""

import logging
import os
import threading
import time
from concurrent import futures
from typing import Any

import numpy as np
from picamera2 import Picamera2

from edge.cameras.clock import DeviceClock
from edge.cameras.settings import CameraSettings
from edge.core.frame import Frame

DEFAULT_SIZE = (640, 480)
LONGEST_FRAME_US = 83_333  # of a preview configuration, unless a rate is set
# picamera2 drops its shared camera manager when its last camera closes, with no regard for one
# that another thread is opening just then.
_ONE_AT_A_TIME = threading.Lock()

log = logging.getLogger(__name__)


def sensors() -> list[str]:
    """The models, by camera number. picamera2 puts USB cameras after them."""
    return [it["Model"] for it in Picamera2.global_camera_info() if "/usb" not in it["Id"]]


class PiCamera:
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        self._colour = colour
        self._size = settings.width or DEFAULT_SIZE[0], settings.height or DEFAULT_SIZE[1]
        self._clock = DeviceClock()
        self._job: Any = None
        self._sequence = -1
        self._stamp_ns: int | None = None
        self._camera: Any = None
        try:
            with _ONE_AT_A_TIME:
                self._camera = _open(int(settings.target))
            self._configure(settings)
            self._camera.start()
        except BaseException as error:
            self.close()
            if isinstance(error, RuntimeError):
                raise OSError(
                    f"cannot start {settings.source}: {error.__cause__ or error}; "
                    "check its ribbon cable, and that no other program uses it"
                ) from error
            raise

    def read(self, timeout_s: float) -> Frame | None:
        # A job that timed out stays queued, so it is waited for again rather than replaced.
        self._job = self._job or self._camera.capture_request(wait=False)
        try:
            request = self._camera.wait(self._job, timeout_s)
        except futures.TimeoutError:
            return None
        self._job, arrival_ns = None, time.monotonic_ns()
        try:
            array, metadata = request.make_array("main"), request.get_metadata()
        finally:
            request.release()

        stamp_ns = metadata["SensorTimestamp"]
        elapsed_us = (stamp_ns - (self._stamp_ns or stamp_ns)) / 1000
        self._sequence += max(round(elapsed_us / metadata["FrameDuration"]), 1)
        self._stamp_ns = stamp_ns
        width, height = self._size
        pixels = np.ascontiguousarray(array[:height, :width])  # of YUV420, the luma plane
        return Frame(
            pixels, self._clock.capture_ns(stamp_ns, arrival_ns), arrival_ns, self._sequence
        )

    def close(self) -> None:
        if self._camera:
            self._camera.cancel_all_and_flush()
            with _ONE_AT_A_TIME:
                self._camera.close()

    def _configure(self, settings: CameraSettings) -> None:
        camera = self._camera
        # RGB888 lies in memory as BGR. Unlike video, preview has full-range luma and no 30 Hz cap.
        main = {"format": "RGB888" if self._colour else "YUV420", "size": self._size}
        camera.configure(camera.create_preview_configuration(main, buffer_count=6))
        self._size = camera.camera_configuration()["main"]["size"]

        controls: dict[str, Any] = {}
        if settings.fps:
            duration_us = round(1e6 / settings.fps)
            shortest_us = camera.camera_controls["FrameDurationLimits"][0]
            if duration_us < 0.95 * shortest_us:
                raise ValueError(
                    f"{settings.source} reaches only {1e6 / shortest_us:.0f} Hz at this size; "
                    "lower fps, or pick a mode from rpicam-hello --list-cameras"
                )
            controls["FrameDurationLimits"] = (duration_us, duration_us)
        if settings.exposure_us:
            controls["ExposureTime"] = settings.exposure_us
            frame_us = 1e6 / settings.fps if settings.fps else LONGEST_FRAME_US
            _warn_if_cut(
                settings, "exposure_us", camera.camera_controls["ExposureTime"][0], frame_us
            )
        if settings.gain:
            controls["AnalogueGain"] = settings.gain
            _warn_if_cut(settings, "gain", *camera.camera_controls["AnalogueGain"][:2])
        camera.set_controls(controls)


def _open(number: int) -> Any:
    if number >= len(sensors()):  # a USB camera has neither the formats nor the times used here
        raise RuntimeError("`gazed cameras` lists no such sensor")
    camera = Picamera2.__new__(Picamera2)
    try:
        camera.__init__(number)
    except RuntimeError:
        # It leaves a pipe open, and waiting for a busy camera would use up every descriptor.
        if not camera.is_open and hasattr(camera, "notifyme_w"):
            os.close(camera.notifyme_w)
        raise
    return camera


def _warn_if_cut(settings: CameraSettings, key: str, lowest: float, highest: float) -> None:
    """libcamera does it silently."""
    if not lowest <= getattr(settings, key) <= highest:
        log.warning("%s keeps its %s within %g to %g.", settings.source, key, lowest, highest)
