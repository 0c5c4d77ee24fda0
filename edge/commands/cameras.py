"""`gazed cameras`."""

import importlib.util
import json
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click
from serial.tools.list_ports import comports

from edge.cameras.v4l2_device import Device, Mode
from edge.files.atomic import write_atomically
from firmware_bridge.sample import CameraName

ESPRESSIF_USB_ID = 0x303A
MIN_EYE_HZ = 60
MAX_EYE_HZ = 200  # what the default baud rate carries
_PUPIL_ROLES: dict[str, CameraName] = {"0": "right", "1": "left", "2": "scene"}


@dataclass(frozen=True)
class Found:
    source: str
    name: str
    modes: tuple[Mode, ...] = ()
    problem: str = ""


def find_cameras(dev: Path = Path("/dev")) -> list[Found]:
    """Opens no serial port, because that would restart the board on it."""
    links = {link.resolve(): link for link in sorted(dev.glob("v4l/by-path/*"), reverse=True)}
    found, tegra_sensors = [], 0
    for node in sorted(dev.glob("video*"), key=lambda node: (len(node.name), node.name)):
        source = str(links.get(node.resolve(), node))
        try:
            with closing(Device(source)) as device:
                if modes := device.modes() if device.captures else []:
                    found.append(Found(source, device.name, tuple(modes)))
                elif device.is_tegra:
                    found.append(Found(f"argus:{tegra_sensors}", device.name))
                tegra_sensors += device.is_tegra
        except OSError as error:
            found.append(Found(source, "", problem=error.strerror or str(error)))
    if importlib.util.find_spec("picamera2"):
        from picamera2 import Picamera2

        found += [
            Found(f"picamera:{index}", info["Model"])
            for index, info in enumerate(Picamera2.global_camera_info())
            if "/usb" not in info["Id"]
        ]
    links = {link.resolve(): link for link in dev.glob("serial/by-path/*")}
    return found + [
        Found(f"openiris:{links.get(Path(port.device), port.device)}", "ESP32, perhaps OpenIris")
        for port in comports()
        if port.vid == ESPRESSIF_USB_ID
    ]


def guess_roles(cameras: list[Found]) -> dict[CameraName, Found]:
    """Pupil cameras name their role. Of others, the fastest two are taken for eyes."""
    if roles := {
        _PUPIL_ROLES[match[1]]: camera
        for camera in cameras
        if (match := re.match(r"Pupil Cam\d ID([012])", camera.name))
    }:
        return roles
    ranked = sorted(cameras, key=_top_rate, reverse=True)
    eyes = 2 if len(ranked) > 1 and _top_rate(ranked[1]) >= MIN_EYE_HZ else 1
    names: list[CameraName] = ["right", "left", "scene"] if eyes == 2 else ["right", "scene"]
    return dict(zip(names, ranked, strict=False))


def starter_settings(cameras: list[Found]) -> str:
    lines = [
        "# Written by `gazed cameras`. Check that each camera has the right role:",
        "# gazed run --config THIS_FILE --console 8080",
        "format_version = 1",
    ]
    for role, camera in guess_roles(cameras).items():
        lines += ["", f"[cameras.{role}]  # {_quoted(camera.name)}"]
        lines.append(f"source = {_quoted(camera.source)}")
        if camera.modes:
            mode, fps = _starter_mode(camera.modes, role)
            lines += [f'format = "{mode.format}"', f"width = {mode.width}"]
            lines += [f"height = {mode.height}", *([f"fps = {fps:.5g}"] if fps else [])]
        if role == "right" and camera.name.startswith("Pupil Cam"):
            lines.append("rotation = 180")
    lines += ["", "# [udp]", '# destinations = ["127.0.0.1:5005"]']
    lines += ["", "# [serial]", '# device = "/dev/ttyUSB0"', ""]
    return "\n".join(lines)


def _top_rate(camera: Found) -> float:
    """A camera that lists no rates gets the benefit of the doubt."""
    return max((rate for mode in camera.modes for rate in mode.rates), default=MIN_EYE_HZ)


def _starter_mode(modes: tuple[Mode, ...], role: CameraName) -> tuple[Mode, float]:
    """The rate nearest the role's, then the size nearest to it."""
    fps, pixels = (30, 1280 * 720) if role == "scene" else (MAX_EYE_HZ, 400 * 400)
    choices = [(mode, rate) for mode in modes for rate in mode.rates or (0.0,)]

    def distance(choice: tuple[Mode, float]) -> tuple[bool, int, int]:
        mode, rate = choice
        return rate > MAX_EYE_HZ, round(abs(rate - fps)), abs(mode.width * mode.height - pixels)

    return min(choices, key=distance)


def _quoted(text: str) -> str:
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)


@click.command(epilog="Example: gazed cameras --out headset.toml")
@click.option("--out", type=click.Path(path_type=Path), help="Write a starter settings file.")
def cameras(out: Path | None) -> None:
    """List the connected cameras with their modes."""
    if out and out.is_file():
        raise FileExistsError(f"{out} exists already; name a new file, or remove it first")
    found = find_cameras()
    for camera in found:
        click.echo(f"{camera.source}  {camera.name or camera.problem}")
        for mode in camera.modes:
            click.echo(f"    {mode}")
    usable = [camera for camera in found if not camera.problem]
    if not usable:
        advice = "Connect one, or try the virtual headset: gazed demo"
        if out:
            raise OSError(f"no usable camera, so no settings were written. {advice}")
        click.echo(f"No usable camera. {advice}")
    elif out:
        write_atomically(out, starter_settings(usable))
        click.echo(f"Wrote {out}. Check its roles with: gazed run --config {out} --console 8080")
