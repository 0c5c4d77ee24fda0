"""Which cameras are connected."""

import importlib.util
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edge.cameras.modes import Mode
from edge.cameras.pupil_core import role_of
from edge.cameras.usb import ESPRESSIF, UsbDevice, usb_device_of, usb_devices
from edge.cameras.uvc import uvc_source
from edge.cameras.v4l2_device import Control, Device


@dataclass(frozen=True)
class Found:
    source: str
    name: str
    modes: tuple[Mode, ...] = ()
    problem: str = ""
    controls: tuple[str, ...] = ()  # each with its value, range and code
    other_source: str = ""  # the same camera through another driver
    is_openiris: bool = False
    is_certain: bool = True  # that it is a camera at all

    def describe(self, controls: bool = False) -> str:
        also = f" (also {self.other_source})" if self.other_source else ""
        details = (*self.modes, *(self.controls if controls else ()))
        heading = f"{self.source}  {self.problem or self.name}{also}"
        return "\n    ".join([heading, *map(str, details)])


def find_cameras(dev: Path = Path("/dev")) -> list[Found]:
    """Starts no stream, and opens no serial port, because that would restart the board on it."""
    return [*_video_cameras(dev), *_pi_cameras(), *_serial_boards(dev)]


def _video_cameras(dev: Path) -> Iterator[Found]:
    without_node = {it.port: it for it in usb_devices() if it.mjpeg_modes()}
    tegra_sensors = 0
    for node, source in _nodes(dev, "video*", "v4l"):
        if usb := usb_device_of(node):
            without_node.pop(usb.port, None)
        try:
            with closing(Device(source)) as device:
                if device.captures and (modes := device.modes()):
                    yield _v4l2_camera(device, modes, usb)
                elif device.is_tegra:
                    yield Found(f"argus:{tegra_sensors}", device.name, controls=_controls(device))
                tegra_sensors += device.is_tegra
        except OSError as error:
            yield Found(source, "", problem=error.strerror or str(error))
    for usb in without_node.values():  # libuvc takes a camera's node away while it streams
        yield Found(uvc_source(usb), usb.name, tuple(usb.mjpeg_modes()))


def _v4l2_camera(device: Device, modes: list[Mode], usb: UsbDevice | None) -> Found:
    source, other = device.path, ""
    if usb and usb.reserves_bandwidth and usb.mjpeg_modes():
        other = uvc_source(usb)
        if role_of(usb.name):  # three on one hub, which is too many for the kernel's driver
            source, other, modes = other, source, usb.mjpeg_modes()
    return Found(
        source,
        device.name,
        tuple(modes),
        controls=_controls(device),
        other_source=other,
        is_openiris=usb is not None and usb.vendor == ESPRESSIF,
    )


def _controls(device: Device) -> tuple[str, ...]:
    def line(it: Control) -> str:
        try:
            value = str(device.get(it))
        except OSError:  # some can only be written
            value = "?"
        return (
            f"{it.name} = {value} ({it.minimum} to {it.maximum}, "
            f"default {it.default}, code {it.code:#010x})"
        )

    return tuple(map(line, device.controls()))


def _pi_cameras() -> list[Found]:
    if not importlib.util.find_spec("picamera2"):
        return []
    try:
        from edge.cameras.picamera import sensors
    except ImportError as error:  # pip installs it without libcamera
        remedy = "install python3-picamera2 from Raspberry Pi OS"
        return [Found("picamera:0", "", problem=f"picamera2 cannot load ({error}); {remedy}")]
    return [Found(f"picamera:{index}", model) for index, model in enumerate(sensors())]


def _serial_boards(dev: Path) -> Iterator[Found]:
    """Today's OpenIris is a USB camera, and its serial port takes only commands.

    The older firmware sends video over a port that looks like that of any other ESP32.
    """
    for node, source in _nodes(dev, "ttyACM*", "serial"):
        if (usb := usb_device_of(node)) and usb.vendor == ESPRESSIF and not usb.is_camera:
            name = "an ESP32, which is a camera only if it runs the older OpenIris firmware"
            yield Found(f"openiris:{source}", name, is_certain=False)


def _nodes(dev: Path, pattern: str, folder: str) -> list[tuple[Path, str]]:
    """In the order of their numbers, each with the name that follows its socket."""
    by_path = sorted(dev.glob(f"{folder}/by-path/*"), reverse=True)
    links = {link.resolve(): link for link in by_path}
    nodes = sorted(dev.glob(pattern), key=lambda node: (len(node.name), node.name))
    return [(node, str(links.get(node.resolve(), node))) for node in nodes]
