"""Jetson CSI cameras and other pipelines, through a subprocess: pip's OpenCV has no GStreamer."""

import shlex
import shutil
from fractions import Fraction

from edge.cameras.piped import PipedCamera
from edge.cameras.pixels import Layout
from edge.cameras.settings import CameraSettings
from edge.cameras.stream import Payload

LAUNCHER = "gst-launch-1.0"
ARGUS_SIZE = (1280, 720)
_REMEDIES = {
    'no element "nv': "run: sudo apt install nvidia-l4t-gstreamer",
    "No cameras available": "check the ribbon cable, and that the sensor's driver is installed",
    "CaptureSession": "stop the program that uses it, or: sudo systemctl restart nvargus-daemon",
}


def argus_elements(settings: CameraSettings, layout: Layout) -> list[str]:
    source = ["nvarguscamerasrc", f"sensor-id={settings.target}"]
    if exposure_us := settings.exposure_us:
        source.append(f"exposuretimerange={exposure_us * 1000} {exposure_us * 1000}")
    if gain := settings.gain:
        source += [f"gainrange={gain:g} {gain:g}", "ispdigitalgainrange=1 1"]
    rate = Fraction(settings.fps or 30).limit_denominator(1001)
    size = f"width={layout.width},height={layout.height}"
    mode = f"{size},framerate={rate.numerator}/{rate.denominator}"
    converted = "BGRx" if layout.format == "bgr" else "GRAY8"  # nvvidconv has no 24-bit BGR
    return [
        *source,
        *f"! video/x-raw(memory:NVMM),{mode} ! nvvidconv ! video/x-raw,format={converted}".split(),
    ]


class GstreamerCamera(PipedCamera):
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        self._source, is_argus = settings.source, settings.kind == "argus"
        if not shutil.which(LAUNCHER):
            raise OSError(
                f"{self._source} needs {LAUNCHER}; run: sudo apt install gstreamer1.0-tools "
                f"gstreamer1.0-plugins-base{' nvidia-l4t-gstreamer' if is_argus else ''}"
            )
        width, height = settings.width or ARGUS_SIZE[0], settings.height or ARGUS_SIZE[1]
        stride = -(-width * (3 if colour else 1) // 4) * 4  # GStreamer pads rows to four bytes
        layout = Layout("bgr" if colour else "grey", width, height, stride)
        self._frame_bytes = stride * height
        self._buffer = bytearray()
        elements = argus_elements(settings, layout) if is_argus else shlex.split(settings.target)
        sink = (
            "! queue leaky=downstream max-size-buffers=1 ! videoconvert ! videoscale add-borders=0 "
            f"! video/x-raw,format={'BGR' if colour else 'GRAY8'},width={width},height={height} "
            "! fdsink sync=false"
        )
        command = [LAUNCHER, "--quiet", *elements, *sink.split()]
        super().__init__(lambda descriptor: [*command, f"fd={descriptor}"], layout, colour)

    def split(self, data: bytes) -> list[Payload]:
        self._buffer += data
        payloads = []
        while len(self._buffer) >= self._frame_bytes:
            payloads.append(Payload(bytes(self._buffer[: self._frame_bytes])))
            del self._buffer[: self._frame_bytes]
        return payloads

    def why_ended(self) -> str:
        cause = next((line for line in self.printed() if "err" in line.lower()), "end of stream")
        remedies = (remedy for sign, remedy in _REMEDIES.items() if sign in cause)
        remedy = next(remedies, f"try the pipeline with {LAUNCHER}")
        return f"{self._source} has stopped ({cause.strip()}); {remedy}"
