"""`gazed marker`: the calibration marker as a file to print or show."""

from pathlib import Path

import click
import cv2

from edge.calibrating.markers import marker_image, marker_svg
from edge.files.atomic import write_atomically

PNG_SIDE_PX = 1500


@click.command(epilog="\b\nExample:\n  gazed marker --out marker.svg")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="marker.png",
    show_default=True,
    help="A .png file, or an .svg that prints 15 cm wide.",
)
def marker(out: Path) -> None:
    """Make the calibration marker. Print it 10 to 20 cm wide, with its white margin."""
    if out.suffix.lower() == ".svg":
        write_atomically(out, marker_svg())
    elif out.suffix.lower() == ".png":
        write_atomically(out, cv2.imencode(".png", marker_image(PNG_SIDE_PX))[1].tobytes())
    else:
        raise click.UsageError("--out must name a .png or .svg file")
    click.echo(f"Saved {out}. Hang it one to two metres away, and look at the dot in its centre.")
