"""USB cameras through libuvc, for several on one hub.

The kernel's driver reserves as much of the bus as a camera asks for, and most ask for half of it
whatever their JPEGs need. Here each gets only what its mode needs, as in Pupil Capture.
"""

import json
import math

from edge.cameras import libuvc
from edge.cameras.modes import RATE_TOLERANCE, Mode, no_such_mode
from edge.cameras.piped import PipedCamera
from edge.cameras.pixels import Layout
from edge.cameras.pupil_core import jpeg_bits_per_pixel, usual_light
from edge.cameras.settings import CameraSettings
from edge.cameras.stream import Payload
from edge.cameras.usb import UsbDevice, usb_devices
from edge.core.processes import python_command

PAYLOAD_HEADER_BYTES = 12
FULL_SPEED_MBPS = 12
MANUAL_EXPOSURE = 1


def uvc_source(camera: UsbDevice) -> str:
    """By its name, which holds in any socket, unless another camera has the same."""
    namesakes = [it for it in usb_devices() if it.name == camera.name and it.is_camera]
    return f"uvc:{camera.name if camera.name and len(namesakes) == 1 else camera.port}"


class UvcCamera(PipedCamera):
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        self._source = settings.source
        self._buffer = bytearray()
        order = json.dumps(_order(_find(settings), settings))
        super().__init__(
            lambda descriptor: python_command(libuvc.__name__, "main", descriptor, order),
            Layout("mjpeg"),
            colour,
        )

    def split(self, data: bytes) -> list[Payload]:
        buffer, start, payloads = self._buffer, libuvc.HEADER.size, []
        buffer += data
        while len(buffer) >= start:
            length, stamp_ns, missed = libuvc.HEADER.unpack_from(buffer)
            if len(buffer) < start + length:
                break
            payloads.append(Payload(bytes(buffer[start : start + length]), stamp_ns, missed))
            del buffer[: start + length]
        return payloads

    def failure_to_start(self) -> Exception:
        mistake = self._said(libuvc.MISTAKE)
        return ValueError(f"{self._source}: {mistake}") if mistake else OSError(self.why_ended())

    def why_ended(self) -> str:
        return f"{self._source}: {self._said(libuvc.FAULT) or 'it has stopped; check its cable'}"

    def _said(self, prefix: str) -> str:
        return next((it[len(prefix) :] for it in self.printed() if it.startswith(prefix)), "")


def _find(settings: CameraSettings) -> UsbDevice:
    found = [it for it in usb_devices() if settings.target in (it.name, it.port) and it.is_camera]
    if not found:
        raise OSError(
            f"{settings.source} is not connected; check the cable; `gazed cameras` lists what is"
        )
    if len(found) > 1:
        ports = " or ".join(f"uvc:{it.port}" for it in found)
        raise ValueError(f"several cameras are named {settings.target}; write {ports}")
    return found[0]


def _order(camera: UsbDevice, settings: CameraSettings) -> libuvc.Order:
    mode, rate = _choose_mode(camera, settings)
    usual = usual_light(camera.name, rate)
    preferred = {"exposure_dynamic_framerate": 0} if settings.fps else {}  # or dim light slows it
    preferred |= _exposure(usual.exposure_us) | usual.controls
    required = _exposure(settings.exposure_us)
    if settings.gain is not None:
        required["gain"] = round(settings.gain)
    return libuvc.Order(
        bus=camera.bus,
        address=camera.address,
        units=camera.units(),
        width=mode.width,
        height=mode.height,
        fps=int(rate),  # libuvc rounds down
        packet_bytes=_packet_bytes(camera, mode, rate) if camera.reserves_bandwidth else None,
        preferred=preferred,
        required=required | (settings.controls or {}),
    )


def _choose_mode(camera: UsbDevice, settings: CameraSettings) -> tuple[Mode, float]:
    """Of what the settings leave open, the camera's first size at its highest rate."""
    modes, fps = camera.mjpeg_modes(), settings.fps
    if not modes:
        raise ValueError(f"{settings.source} offers no MJPEG; give its name under /dev/v4l")
    for mode in modes if settings.format in (None, "mjpeg") else ():
        if (settings.width, settings.height) in ((None, None), (mode.width, mode.height)):
            for rate in mode.rates:
                if fps is None or math.isclose(rate, fps, rel_tol=RATE_TOLERANCE):
                    return mode, rate
    raise no_such_mode(settings.source, settings, modes)


def _packet_bytes(camera: UsbDevice, mode: Mode, rate: float) -> int:
    frame_bytes = mode.width * mode.height * jpeg_bits_per_pixel(camera.name) / 8
    packets_per_s = 8000 if camera.speed_mbps > FULL_SPEED_MBPS else 1000
    return int(frame_bytes * (rate + 1) / packets_per_s) + PAYLOAD_HEADER_BYTES


def _exposure(exposure_us: int | None) -> dict[str, int]:
    if exposure_us is None:
        return {}
    return {libuvc.EXPOSURE_MODE: MANUAL_EXPOSURE, libuvc.EXPOSURE: round(exposure_us / 100)}
