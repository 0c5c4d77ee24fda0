"""Jetson CSI cameras and other pipelines, through a subprocess: pip's OpenCV has no GStreamer."""

import fcntl
import os
import select
import shlex
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from fractions import Fraction

from edge.cameras.pixels import Layout
from edge.cameras.settings import CameraSettings
from edge.cameras.stream import CHUNK_BYTES, Payload, StreamCamera

LAUNCHER = "gst-launch-1.0"
ARGUS_SIZE = (1280, 720)
START_TIMEOUT_S = 10.0
STOP_TIMEOUT_S = 0.4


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


class GstreamerCamera(StreamCamera):
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        width, height = settings.width or ARGUS_SIZE[0], settings.height or ARGUS_SIZE[1]
        stride = -(-width * (3 if colour else 1) // 4) * 4  # GStreamer pads rows to four bytes
        layout = Layout("bgr" if colour else "grey", width, height, stride)
        self._source = settings.source
        self._frame_bytes = stride * height
        self._buffer = bytearray()
        is_argus = settings.kind == "argus"
        elements = argus_elements(settings, layout) if is_argus else shlex.split(settings.target)
        with ExitStack() as resources:
            self._log = resources.enter_context(tempfile.TemporaryFile())
            # Frames get a pipe of their own, because Argus prints to standard output.
            descriptor, write_end = os.pipe()
            resources.callback(os.close, descriptor)
            try:
                self._process = self._launch(elements, layout, write_end)
            finally:
                os.close(write_end)
            resources.callback(self._stop)
            super().__init__(descriptor, layout, colour)
            if self._poll.poll(START_TIMEOUT_S * 1000) == [(descriptor, select.POLLHUP)]:
                raise OSError(self.why_ended())
            self._resources = resources.pop_all()

    def split(self, data: bytes) -> list[Payload]:
        self._buffer += data
        payloads = []
        while len(self._buffer) >= self._frame_bytes:
            payloads.append(Payload(bytes(self._buffer[: self._frame_bytes])))
            del self._buffer[: self._frame_bytes]
        return payloads

    def why_ended(self) -> str:
        lines = os.pread(self._log.fileno(), 16384, 0).decode(errors="replace").splitlines()
        cause = next((line for line in lines if "err" in line.lower()), "end of stream")
        return f"{self._source} has stopped ({cause.strip()}); try the pipeline with {LAUNCHER}"

    def close(self) -> None:
        self._resources.close()

    def _launch(self, elements: list[str], layout: Layout, write_end: int) -> subprocess.Popen:
        with suppress(OSError):  # a larger pipe saves wake-ups, where the system allows one
            fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, min(self._frame_bytes, CHUNK_BYTES))
        pixels = "BGR" if layout.format == "bgr" else "GRAY8"
        sink = (
            "! queue leaky=downstream max-size-buffers=1 ! videoconvert ! videoscale add-borders=0 "
            f"! video/x-raw,format={pixels},width={layout.width},height={layout.height} "
            f"! fdsink fd={write_end} sync=false"
        )
        try:
            # Should this process die, the broken pipe ends the pipeline.
            return subprocess.Popen(
                [LAUNCHER, "--quiet", *elements, *sink.split()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[write_end],
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise OSError(
                f"{self._source} needs {LAUNCHER}; run: "
                "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base"
            ) from error

    def _stop(self) -> None:
        """Asks first: Argus can keep a sensor locked after its client is killed."""
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
