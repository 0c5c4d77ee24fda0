"""Cameras and serial ports."""

import getpass
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edge.daemon.settings import Settings
from edge.doctor.finding import Finding, Trouble
from edge.inference.jetson import ROOT, l4t_release, text_of

SERIAL_PORTS = ("ttyTHS*", "ttyUSB*", "ttyACM*")
HEADER_UART = "ttyTHS1"
CH340_IDS = {("1a86", "7523"), ("1a86", "7522"), ("1a86", "5523")}  # as in Linux's ch341.c
ARGUS_ELEMENTS = ("nvarguscamerasrc", "nvvidconv")
INSPECT_S = 30  # GStreamer's first run loads every plug-in


def check_cameras(settings: Settings) -> Iterator[Finding]:
    from edge.cameras.discovery import find_cameras

    for name, camera in settings.cameras.named.items():
        if camera.device:
            group = "video" if camera.kind == "v4l2" else "dialout"
            yield _access(f"{name} camera", Path(camera.target), group, "problem")
    found = find_cameras()
    for each in found:
        if each.problem:
            remedy = f"check the cable, and: {_join_group('video')}"
            yield Finding("cameras", "warning", f"{each.source}: {each.problem}", remedy)
        else:
            yield Finding("cameras", "ok", f"{each.source}: {each.name}")
    if not found and not settings.cameras.named:
        yield Finding("cameras", "warning", "none found", "connect one, or try `gazed demo`")
    if any(camera.kind == "argus" for camera in settings.cameras.named.values()):
        yield check_argus("problem")
    elif any(each.source.startswith("argus:") for each in found):
        yield check_argus("warning")


def check_argus(level: Trouble) -> Finding:
    """A system made with NVIDIA's `apply_binaries.sh` lacks NVIDIA's own GStreamer elements."""
    remedy = "sudo apt install nvidia-l4t-gstreamer gstreamer1.0-tools gstreamer1.0-plugins-base"
    for element in ARGUS_ELEMENTS:
        command = ["gst-inspect-1.0", "--exists", element]
        try:
            if subprocess.run(command, capture_output=True, timeout=INSPECT_S).returncode:
                return Finding("Argus", level, f"GStreamer has no {element}", remedy)
        except OSError:
            return Finding("Argus", level, "GStreamer's tools are not installed", remedy)
        except subprocess.TimeoutExpired:
            remedy = "sudo systemctl restart nvargus-daemon"
            return Finding("Argus", level, "GStreamer hangs while it loads its elements", remedy)
    return Finding("Argus", "ok", f"GStreamer has {' and '.join(ARGUS_ELEMENTS)}")


def check_serial(settings: Settings, root: Path = ROOT) -> Iterator[Finding]:
    """The port that the settings name, or else every likely one."""
    ports = sorted(port for pattern in SERIAL_PORTS for port in root.glob(f"dev/{pattern}"))
    level: Trouble = "problem" if settings.serial else "warning"
    for port in [Path(settings.serial.device)] if settings.serial else ports:
        yield _access("serial", port, "dialout", level)
        if (name := port.resolve().name) in _getty_arguments(root):
            remedy = f"sudo systemctl mask --now nvgetty serial-getty@{name}"
            yield Finding("getty", level, f"a login prompt holds {port}", remedy)
        else:
            yield Finding("getty", "ok", f"none on {port}")
        if (settings.serial or name == HEADER_UART) and _may_spoil_input(name, root):
            detail = f"{port} receives by DMA, which some L4T R36 releases turn into zeros"
            remedy = (
                "gaze goes out unharmed. If commands from the board get no reply, remove `dmas` "
                "and `dma-names` from the port's device tree node, or use a USB serial adapter"
            )
            yield Finding("UART", "warning", detail, remedy)
    yield from check_ch340(root)
    if not settings.serial and not ports:
        yield Finding("serial", "ok", "no port, and so no getty on one")


def check_ch340(root: Path = ROOT) -> Iterator[Finding]:
    """The USB serial chip of many Arduino and ESP32 boards, where it has been given no port."""
    for device in sorted(root.glob("sys/bus/usb/devices/*")):
        ids = text_of(device / "idVendor"), text_of(device / "idProduct")
        if ids not in CH340_IDS or any(device.glob("*:*/tty*")):
            continue
        detail = f"the CH340 on USB port {device.name} has no serial port"
        if any(root.glob("sys/bus/usb/drivers/*ch34*")):
            remedy = "brltty takes it for a Braille display: sudo apt remove brltty, and replug it"
            yield Finding("CH340", "warning", f"{detail}, though its driver is loaded", remedy)
        else:
            remedy = (
                "try `sudo modprobe ch341`. If the kernel lacks it, build that module "
                "(CONFIG_USB_SERIAL_CH341), or use a board with a CP210x, FTDI or native USB port"
            )
            yield Finding("CH340", "warning", f"{detail}, as its driver is missing", remedy)


def _may_spoil_input(port: str, root: Path) -> bool:
    """The Tegra driver receives by DMA if the device tree names a channel "rx"."""
    channels = text_of(root / "sys/class/tty" / port / "device/of_node/dma-names").split("\0")
    is_r36 = (l4t_release(root) or "").startswith("36.")
    return is_r36 and port.startswith("ttyTHS") and "rx" in channels


def _access(check: str, device: Path, group: str, level: Trouble) -> Finding:
    if not device.exists():
        return Finding(check, level, f"{device} is missing", "connect it, or correct the settings")
    if not os.access(device, os.R_OK | os.W_OK):
        return Finding(check, level, f"no permission for {device}", _join_group(group))
    return Finding(check, "ok", str(device))


def _join_group(group: str) -> str:
    return f"sudo usermod -aG {group} {getpass.getuser()}, then log in again"


def _getty_arguments(root: Path) -> set[str]:
    arguments: set[str] = set()
    for path in root.glob("proc/[0-9]*/cmdline"):
        with suppress(OSError):  # the process has ended
            words = [Path(os.fsdecode(word)).name for word in path.read_bytes().split(b"\0")]
            if words[0].endswith("getty"):
                arguments.update(words)
    return arguments
