"""`gazed doctor`. Each library is imported by the check that needs it, as any may be broken."""

import getpass
import importlib
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import click

from edge.core.errors import describe
from edge.daemon.control_socket import ask, find_socket
from edge.daemon.settings import Settings, load_settings
from edge.inference.jetson import ROOT, Jetson, read_jetson

SERVICE_SETTINGS = Path("/etc/gazed/gazed.toml")
SERIAL_PORTS = ("ttyTHS*", "ttyUSB*", "ttyACM*")
HOT_C = 90
COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


class Finding(NamedTuple):
    """A problem stops gazed as it is set up; a warning only makes it slower or less able."""

    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str = ""


def check_jetson(jetson: Jetson | None) -> Iterator[Finding]:
    if not jetson:
        system = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
        yield Finding("JetPack", "ok", f"not a Jetson: {system}")
        return
    detail = f"{jetson.module or 'Jetson'}, JetPack {jetson.jetpack or '?'} (L4T {jetson.l4t})"
    if tuple(map(int, jetson.l4t.split("."))) < (36, 4):
        yield Finding("JetPack", "warning", detail, "for the GPU, install JetPack 6.1 or later")
    else:
        yield Finding("JetPack", "ok", detail)
    if "MAXN" in (jetson.power_mode or ""):
        yield Finding("power mode", "ok", str(jetson.power_mode))
    else:
        remedy = "for the least latency, `sudo nvpmodel -m ID` with MAXN's ID in /etc/nvpmodel.conf"
        yield Finding("power mode", "warning", jetson.power_mode or "unknown", remedy)
    if jetson.clocks_pinned is False:
        detail = "the GPU slows down between frames"
        yield Finding("clocks", "warning", detail, "run `sudo jetson_clocks` after each boot")
    if (jetson.temperature_c or 0) > HOT_C:
        detail = f"{jetson.temperature_c:.0f} °C, close to throttling"
        yield Finding("temperature", "warning", detail, "check the fan and the heat sink")


def check_libraries() -> Iterator[Finding]:
    for name, module, package in (
        ("numpy", "numpy", "numpy"),
        ("OpenCV", "cv2", "opencv-python-headless"),
        ("ONNX Runtime", "edge.inference.onnx_runtime", "onnxruntime"),
    ):
        try:
            yield Finding(name, "ok", importlib.import_module(module).__version__)
        except (ImportError, AttributeError) as error:
            cause = str(error).strip().rpartition("\n")[2]
            remedy = f"pip install --force-reinstall {package}"
            if module == "cv2":  # JetPack 6's own OpenCV fails under numpy 2
                remedy += " (on JetPack 6: opencv-python-headless==4.11.0.86 numpy==1.26.4)"
            yield Finding(name, "problem", f"does not load ({cause})", remedy)
    installed = {each.name or "" for each in importlib.metadata.distributions()}
    if len(opencvs := sorted(name for name in installed if re.match("opencv.*python", name))) > 1:
        remedy = "uninstall them all, then pip install opencv-python-headless"
        yield Finding("OpenCV", "warning", f"{' and '.join(opencvs)} overwrite each other", remedy)


def check_gpu() -> Iterator[Finding]:
    from edge.inference.backends import gpu_expected
    from edge.inference.builder import load_tensorrt
    from edge.inference.cuda import open_gpu

    probes: dict[str, Callable[[], str]] = {
        "TensorRT": lambda: load_tensorrt().version,
        "pycuda": lambda: f"{open_gpu().name}, compute capability {open_gpu().capability}",
    }
    for name, probe in probes.items():
        try:
            yield Finding(name, "ok", probe())
        except RuntimeError as error:
            if gpu_expected():
                yield _finding(name, "warning", str(error))
            else:
                yield Finding(name, "ok", "not installed, and only needed for an NVIDIA GPU")


def check_backend(settings: Settings) -> Iterator[Finding]:
    from edge.inference.backends import choose_backend, gpu_problem, measured_backends

    models = settings.models_in_use
    if not gpu_problem() and not measured_backends(models):
        remedy = "`gazed run` builds and times them in some minutes, or logs why it cannot"
        yield Finding("back end", "warning", "these models have no working engines", remedy)
    elif (backend := choose_backend(settings.backend, models)).fallback:
        yield _finding("back end", "warning", backend.description)
    else:
        yield Finding("back end", "ok", backend.name)


def check_daemon() -> Iterator[Finding]:
    from edge.inference.backends import FALLEN_BACK

    try:
        status = ask(find_socket(), "status")
    except (OSError, ValueError):
        return
    detail = f"{status['rate_hz']:.0f} samples a second on {status['backend']}"
    if status["healthy"] and FALLEN_BACK not in status["backend"]:
        yield Finding("daemon", "ok", detail)
    else:
        yield Finding("daemon", "warning", detail, "see `gazed control status`, and its log")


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


def check_serial(settings: Settings, root: Path = ROOT) -> Iterator[Finding]:
    """The port that the settings name, or else every likely one."""
    ports = sorted(port for pattern in SERIAL_PORTS for port in root.glob(f"dev/{pattern}"))
    level: Literal["warning", "problem"] = "problem" if settings.serial else "warning"
    for port in [Path(settings.serial.device)] if settings.serial else ports:
        yield _access("serial", port, "dialout", level)
        if (name := port.resolve().name) in _getty_arguments(root):
            remedy = f"sudo systemctl mask --now nvgetty serial-getty@{name}"
            yield Finding("getty", level, f"a login prompt holds {port}", remedy)
        else:
            yield Finding("getty", "ok", f"none on {port}")
    if not settings.serial and not ports:
        yield Finding("serial", "ok", "no port, and so no getty on one")


def examine(settings: Settings) -> Iterator[Finding]:
    yield from check_jetson(read_jetson())
    yield from (libraries := list(check_libraries()))
    if all(finding.level != "problem" for finding in libraries):
        yield from check_gpu()
        try:
            yield from check_backend(settings)
        except (ValueError, OSError, RuntimeError) as error:
            yield _finding("back end", "problem", describe(error))
        yield from check_daemon()
        yield from check_cameras(settings)
    yield from check_serial(settings)


def _finding(check: str, level: Literal["warning", "problem"], error: str) -> Finding:
    """Our errors read "cause; remedy"."""
    cause, _, remedy = error.rpartition("; ")
    return Finding(check, level, cause or remedy, remedy if cause else "")


def _access(check: str, device: Path, group: str, level: Literal["warning", "problem"]) -> Finding:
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


@click.command(epilog="Example: gazed doctor --config headset.toml")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"Also check the devices that these settings name. Default: {SERVICE_SETTINGS}, if any.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(config: Path | None, as_json: bool) -> None:
    """Check this machine, and name a remedy for whatever is amiss."""
    if not config and os.access(SERVICE_SETTINGS, os.R_OK):
        config = SERVICE_SETTINGS
    findings = list(examine(load_settings(config) if config else Settings()))
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings]))
    else:
        for check, level, detail, remedy in findings:
            click.echo(f"{click.style(f'{level:8}', COLOURS[level])} {check:13} {detail}")
            if remedy:
                click.echo(f"{'':22} Remedy: {remedy}")
    if problems := [finding.check for finding in findings if finding.level == "problem"]:
        raise click.ClickException(f"gazed cannot run as set up; see {', '.join(problems)} above")
