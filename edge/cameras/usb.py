"""What the kernel knows of USB devices. Nothing is opened, and no driver need be bound."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edge.cameras.modes import Mode

SYS = Path("/sys")
ESPRESSIF = 0x303A
INTERVALS_PER_S = 10**7

# From the USB Video Class specification, sections 3.7 and 3.9, and its MJPEG payload format.
_INTERFACE, _CLASS_SPECIFIC, _VIDEO = 0x04, 0x24, 0x0E
_CONTROL, _STREAMING = 1, 2
_INPUT_TERMINAL, _PROCESSING_UNIT, _MJPEG_FRAME = 0x02, 0x05, 0x07
_FRAME = struct.Struct("<5xHH16xB")  # width, height and the number of intervals that follow


@dataclass(frozen=True)
class UsbDevice:
    port: str  # such as 1-2.3
    name: str
    vendor: int
    bus: int
    address: int
    speed_mbps: float
    descriptors: bytes

    @property
    def is_camera(self) -> bool:
        return any(self._video_descriptors(_STREAMING))

    @property
    def reserves_bandwidth(self) -> bool:
        """An isochronous camera has an alternate setting for each share of the bus."""
        return any(it[1] == _INTERFACE and it[3] for it in self._video_descriptors(_STREAMING))

    def mjpeg_modes(self) -> list[Mode]:
        modes = []
        for frame in self._parts(_STREAMING, _MJPEG_FRAME):
            if len(frame) >= _FRAME.size + 4:
                width, height, count = _FRAME.unpack_from(frame)
                count = min(count or 1, (len(frame) - _FRAME.size) // 4)  # of a range, the top
                intervals = struct.unpack_from(f"<{count}I", frame, _FRAME.size)
                rates = sorted({INTERVALS_PER_S / it for it in intervals if it}, reverse=True)
                modes.append(Mode("mjpeg", width, height, tuple(rates)))
        return modes

    def units(self) -> dict[str, int]:
        """The numbers under which the camera takes its two kinds of control."""
        kinds = {"sensor": _INPUT_TERMINAL, "processing": _PROCESSING_UNIT}
        return {name: it[3] for name, kind in kinds.items() for it in self._parts(_CONTROL, kind)}

    def _parts(self, subclass: int, kind: int) -> list[bytes]:
        wanted = bytes([_CLASS_SPECIFIC, kind])
        return [it for it in self._video_descriptors(subclass) if it[1:3] == wanted]

    def _video_descriptors(self, subclass: int) -> Iterator[bytes]:
        rest, within = self.descriptors, False
        while len(rest) >= 2 and 2 <= rest[0] <= len(rest):
            descriptor, rest = rest[: rest[0]], rest[rest[0] :]
            if descriptor[1] == _INTERFACE:
                within = descriptor[5:7] == bytes([_VIDEO, subclass])
            if within and len(descriptor) >= 4:
                yield descriptor


def usb_devices() -> list[UsbDevice]:
    return list(filter(None, map(_read, sorted(SYS.glob("bus/usb/devices/*")))))


def usb_device_of(node: str | Path) -> UsbDevice | None:
    """The one behind a video or serial node in /dev, whichever link names it."""
    name = os.path.basename(os.path.realpath(node))
    folders = (SYS / "class" / kind / name for kind in ("video4linux", "tty"))
    parents = (parent for it in folders if it.exists() for parent in it.resolve().parents)
    return next(filter(None, map(_read, parents)), None)


def _read(folder: Path) -> UsbDevice | None:
    """None for a folder of another kind, and for a device that is being pulled out."""

    def text(name: str) -> str:
        return (folder / name).read_text(errors="replace").strip()

    try:
        return UsbDevice(
            port=folder.name,
            name=text("product") if (folder / "product").exists() else "",
            vendor=int(text("idVendor"), 16),
            bus=int(text("busnum")),
            address=int(text("devnum")),
            speed_mbps=float(text("speed")),
            descriptors=(folder / "descriptors").read_bytes(),
        )
    except (OSError, ValueError):
        return None
