"""`gazed marker`: the calibration marker as a file to print or show."""

from pathlib import Path

import click
import cv2

from edge.calibrating.markers import (
    CELLS,
    PRINTED_CELL_PX,
    checkerboard_image,
    marker_image,
    marker_svg,
)
from edge.commands.options import PATH
from edge.files.atomic import write_atomically


@click.command(epilog="\b\nExample:\n  gazed marker --out marker.svg")
@click.option("--checkerboard", is_flag=True, help="Make the board for `gazed intrinsics` instead.")
@click.option("--out", type=PATH, help="A .png, or an .svg marker that prints 15 cm wide.")
def marker(checkerboard: bool, out: Path | None) -> None:
    """Make the calibration marker. Print it 15 cm wide, with its white margin."""
    out = out or Path("board.png" if checkerboard else "marker.png")
    if out.suffix.lower() == ".svg" and not checkerboard:
        write_atomically(out, marker_svg())
    elif out.suffix.lower() == ".png":
        image = checkerboard_image() if checkerboard else marker_image(CELLS * PRINTED_CELL_PX)
        write_atomically(out, cv2.imencode(".png", image)[1].tobytes())
    else:
        raise click.UsageError("--out must name a .png file or, for the marker, an .svg file")
    click.echo(f"Saved {out}")
