"""`gazed bundle`."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge.files.atomic import write_atomically
from export.archive import Bundle, pack, seal
from export.targets import TARGETS, Target
from export.wheels import download_dependencies, write_own_wheel

if TYPE_CHECKING:
    from edge.daemon.settings import Settings


def assemble(folder: Path, target: Target, models: Path | None, config: Path | None) -> Bundle:
    if config:
        add_settings(folder, config, models)
    add_models(folder, models)
    write_own_wheel(folder / "wheels")
    download_dependencies(folder, target)
    return seal(folder, target)


def add_settings(folder: Path, config: Path, models: Path | None) -> None:
    """Files that the settings name by a relative path travel with them."""
    from edge.daemon.settings import load_settings
    from edge.inference.backends import backends_named

    settings, home = load_settings(config), config.absolute().parent
    if not settings.cameras.eyes:
        raise ValueError(f"{config} names no eye camera; add a table [cameras.right]")
    if settings.models and models:
        raise ValueError(f"{config} names models of its own; remove that line, or --models")
    for written in (settings.recording.folder, settings.calibration.folder):
        if written and written.is_relative_to(home):
            raise ValueError(
                f"the headset's service could not write to {written}; in {config}, "
                "leave that folder out, or name one under /var/lib/gazed"
            )
    (folder / "settings").mkdir(parents=True)
    shutil.copyfile(config, moved := folder / "settings/gazed.toml")
    unmoved = _named_files(load_settings(moved))
    for path, check in _named_files(settings).items():
        if path.is_relative_to(home):
            if not path.exists():
                raise ValueError(f"{config} names {path}, which does not exist; check the name")
            if ".." in (relative := path.relative_to(home)).parts:
                raise ValueError(f"{config} names {relative}; move that into the same folder")
            if path in unmoved:
                raise ValueError(f"the headset has no {path}; in {config}, write it as {relative}")
            check(path)
            copy = folder / "settings" / relative
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, copy, dirs_exist_ok=True)
            else:
                shutil.copy(path, copy)
    if settings.backend.lower() != "auto":
        backends_named(settings.backend, models or settings.models_in_use)
    if settings.face and not settings.face_detector:  # the headset may have no internet
        from edge.tracking.face.detector import BUNDLED, fetch_detector

        write_atomically(folder / "models" / BUNDLED.parent.name / BUNDLED.name, fetch_detector())


def _named_files(settings: "Settings") -> dict[Path, Callable[[Path], object]]:
    """Each with its reader, so that a damaged one is found here and not at the first boot."""
    from edge.calibrating.files import load_calibration, read_lenses
    from edge.models.manifest import read_manifest

    named: dict[Path | None, Callable[[Path], object]] = {
        Path(camera.target): Path.stat
        for camera in settings.cameras.named.values()
        if camera.is_file
    }
    named[settings.face_detector] = Path.stat
    named[settings.models] = read_manifest
    named[settings.calibration.file] = load_calibration
    named[settings.calibration.intrinsics] = read_lenses
    return {path: check for path, check in named.items() if path}


def add_models(folder: Path, models: Path | None) -> None:
    """They become the headset's default models, with each precision that the folder holds."""
    from edge.inference.backends import CPU, backends_of
    from edge.models.manifest import EYE_MODELS, MANIFEST
    from edge.tracking.trackers import holds_face_models

    models = models or EYE_MODELS
    kind = "face" if holds_face_models(models) else "eye"
    for backend in backends_of(models, CPU):
        copy = folder / "models" / kind / backend.models.relative_to(models)
        copy.mkdir(parents=True)
        for path in [backend.models / MANIFEST, *backend.networks()]:
            shutil.copy(path, copy)


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
models_option = click.option(
    "--models",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder from `gazed export`. Default: the shipped models.",
)
config_option = click.option(
    "--config",
    type=FILE,
    help="Settings for a headset that has none. Default: a starter for the cameras it finds.",
)


@click.command(epilog="Example: gazed bundle --config headset.toml --out headset.tar")
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The archive."
)
@click.option(
    "--jetpack",
    type=click.Choice(list(TARGETS)),
    default="6",
    show_default=True,
    help="The headset's JetPack; `none` is a Linux machine like this one.",
)
@models_option
@config_option
def bundle(out: Path, jetpack: str, models: Path | None, config: Path | None) -> None:
    """Make one archive that installs gazed on a Jetson without a network."""
    with tempfile.TemporaryDirectory() as folder:
        made = assemble(Path(folder), TARGETS[jetpack], models, config)
        pack(made, out)
    size_mb = out.stat().st_size / 1e6
    click.echo(f"Wrote {out}: gazed {made.release} for {made.target['name']}, {size_mb:.0f} MB")
    click.echo(f"Install it with: gazed flash USER@HOST --bundle {out}")
