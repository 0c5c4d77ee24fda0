"""`gazed run`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edge.daemon.settings import Settings, load_settings
from edge.outputs.table import OUTPUTS

log = logging.getLogger(__name__)

PATH = click.Path(path_type=Path, readable=False)
PORT = click.IntRange(0, 65535)
_SETTING_OF_OPTION = {
    "scene": "cameras.scene.source",
    "calibration": "calibration.file",
    "wearer": "calibration.wearer",
    "udp": "udp.destinations",
    "serial": "serial.device",
    "record": "recording.folder",
    **{name: f"{name}.{row.option}" for name, row in OUTPUTS.items() if row.option},
}


def _output_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, row in reversed(OUTPUTS.items()):
        kind: Any = (
            {"type": PORT} if row.option == "port" else {} if row.option else {"is_flag": True}
        )
        metavar = "HOST:PORT" if row.option == "address" else row.option and row.option.upper()
        option = click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=row.help, **kind)
        command = option(command)
    return command


@click.command()
@click.option("--config", type=PATH, metavar="FILE.toml", help="Settings; options override them.")
@click.option("--eye", multiple=True, metavar="SOURCE", help="The right eye; again for the left.")
@click.option("--scene", metavar="SOURCE", help="The scene camera, which sees the marker.")
@click.option("--calibration", type=PATH, metavar="FILE", help="Use this, not the stored one.")
@click.option("--wearer", metavar="NAME", help="Whose stored calibration to use.")
@click.option("--surfaces", type=PATH, metavar="FILE", help="Use these, not the stored ones.")
@click.option("--udp", multiple=True, metavar="HOST:PORT", help="Send gaze here; may be repeated.")
@click.option("--serial", metavar="DEVICE", help="Send gaze to this port, and take its commands.")
@click.option("--record", type=PATH, metavar="DIR", help="Record into a new folder in DIR.")
@_output_options
@click.option("--models", type=PATH, metavar="DIR", help="Use these models, not the shipped ones.")
@click.option("--backend", metavar="NAME", help="auto, onnxruntime or tensorrt[:PRECISION].")
@click.option("--face", is_flag=True, help="The one --eye is a webcam that sees the whole face.")
@click.option("--face-detector", type=PATH, metavar="FILE", help="YuNet, if not to be downloaded.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), metavar="N", help="Stop then.")
def run(config: Path | None, eye: tuple[str, ...], seconds: float | None, **options: Any) -> None:
    """Stream gaze from cameras or files.

    A SOURCE is a device, a video, a recording folder, or a scheme such as sim:, the virtual
    headset. Files play at their own pace, and the run ends with them.

    \b
    Examples:
      gazed run --eye sim: --eye sim: --scene sim: --console 8080
      gazed run --eye eye.mp4 --calibration mine.json --udp 127.0.0.1:5005
      gazed run --config gazed.toml
    """
    settings = _overridden(load_settings(config) if config else Settings(), eye, options)
    if not settings.cameras.eyes:
        raise click.UsageError(
            "no eye camera is named. Give --eye SOURCE or --config FILE; "
            "`gazed cameras` lists the devices, and `--eye sim:` needs none."
        )
    if settings.surfaces and not settings.surfaces.exists():
        log.warning("%s does not exist, so there are no surfaces yet.", settings.surfaces)
    if not settings.has_output:
        log.warning(
            "No output is named, so gaze goes nowhere. "
            "Add --udp HOST:PORT, --serial DEVICE, --record DIR or --console PORT."
        )
    from edge.daemon.fast.runtime import run_daemon

    run_daemon(settings, seconds)


def _overridden(settings: Settings, eyes: tuple[str, ...], options: dict[str, Any]) -> Settings:
    changes = {
        _SETTING_OF_OPTION.get(name, name): value
        for name, value in options.items()
        if value is not False and value != ()
    }
    if options["record"]:
        changes["recording.at_start"] = True
    for name in OUTPUTS.keys() & changes.keys():  # a flag turns its table on
        changes[name] = getattr(settings, name) or {}
    if options["wearer"] and not options["calibration"]:
        stored = settings.calibration.model_copy(update={"file": None})
        settings = settings.model_copy(update={"calibration": stored})
    return settings.with_eyes(eyes, changes)
