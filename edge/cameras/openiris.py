"""ESP32 cameras with the older OpenIris firmware, which sends its video over a serial line."""

from edge.cameras.pixels import Layout
from edge.cameras.settings import CameraSettings
from edge.cameras.stream import Payload, StreamCamera
from edge.cameras.usb import usb_device_of
from firmware_bridge.serial_link import open_port

BAUD = 3_000_000
MARKER = b"\xff\xa0\xff\xa1"
HEADER_BYTES = len(MARKER) + 2


class OpenIrisSplitter:
    """A frame is the marker, a 16-bit length and a JPEG. Log text may stand between frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Payload]:
        payloads: list[Payload] = []
        buffer = self._buffer
        buffer += data
        while (start := buffer.find(MARKER)) >= 0:
            del buffer[:start]
            end = HEADER_BYTES + int.from_bytes(buffer[len(MARKER) : HEADER_BYTES], "little")
            # A marker within the frame means that bytes were lost: the next frame starts there.
            early = buffer.find(MARKER, len(MARKER), end + len(MARKER) - 1)
            end = end if early < 0 else early
            if len(buffer) < end:
                return payloads
            payloads.append(Payload(bytes(buffer[HEADER_BYTES:end])))
            del buffer[:end]
        del buffer[: 1 - len(MARKER)]
        return payloads


class OpenIrisCamera(StreamCamera):
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        if (usb := usb_device_of(settings.target)) and usb.is_camera:
            raise ValueError(
                f"{settings.target} is only the command port of the USB camera {usb.name}; "
                "give the camera's own source, which `gazed cameras` lists"
            )
        self._port = open_port(settings.target, BAUD)
        self._splitter = OpenIrisSplitter()
        super().__init__(self._port.fileno(), Layout("mjpeg"), colour)

    def split(self, data: bytes) -> list[Payload]:
        return self._splitter.feed(data)

    def why_ended(self) -> str:
        return f"the camera on {self._port.port} has gone; check its cable"

    def close(self) -> None:
        self._port.close()
