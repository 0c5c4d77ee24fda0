"""`gazed cameras`."""

from pathlib import Path

import click

from edge.cameras.discovery import find_cameras
from edge.cameras.starter import starter_settings
from edge.files.atomic import write_atomically


@click.command(epilog="Example: gazed cameras --out headset.toml")
@click.option("--out", type=click.Path(path_type=Path), help="Write a starter settings file.")
@click.option("--controls", is_flag=True, help="List each camera's controls too.")
def cameras(out: Path | None, controls: bool) -> None:
    """List the connected cameras with their modes."""
    if out and out.is_file():
        raise FileExistsError(f"{out} exists already; name a new file, or remove it first")
    found = find_cameras()
    for camera in found:
        click.echo(camera.describe(controls))
    usable = [camera for camera in found if not camera.problem]
    if not usable:
        advice = "Connect one, or try the virtual headset: gazed demo"
        if out:
            raise OSError(f"no usable camera, so no settings were written. {advice}")
        click.echo(f"No usable camera. {advice}")
    elif out:
        write_atomically(out, starter_settings(usable))
        click.echo(f"Wrote {out}. Check its roles with: gazed run --config {out} --console 8080")
