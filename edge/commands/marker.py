"""`gazed marker`: the calibration marker, or a surface's tags, as a file to print or show."""

from pathlib import Path

import click
import cv2
import numpy as np

from calibration.surface import CELLS
from edge.calibrating.markers import PRINTED_CELL_PX, checkerboard_image, marker_image, marker_svg
from edge.calibrating.surfaces import SurfaceStore, parse_size, tags_image, tags_svg
from edge.commands.options import PATH
from edge.files.atomic import write_atomically


@click.command()
@click.option("--checkerboard", is_flag=True, help="Make the board for `gazed intrinsics` instead.")
@click.option("--surface", metavar="NAME", help="Make the tags of this surface instead.")
@click.option("--size", help="Store the surface with this size: 1920x1080px or 297x210mm.")
@click.option("--surfaces", type=PATH, metavar="FILE", help="Store it here, not in the usual file.")
@click.option("--out", type=PATH, help="A .png, or an .svg, which prints at its true size.")
def marker(
    checkerboard: bool,
    surface: str | None,
    size: str | None,
    surfaces: Path | None,
    out: Path | None,
) -> None:
    """Make the calibration marker. Print it 15 cm wide, with its white margin.

    \b
    Examples:
      gazed marker --out marker.svg
      gazed marker --surface screen --size 1920x1080px --out tags.png
    """
    if surface is None and (size or surfaces):
        raise click.UsageError("name the surface with --surface NAME")
    if surface is not None and checkerboard:
        raise click.UsageError("give either --checkerboard or --surface")
    usual = "board" if checkerboard else "marker" if surface is None else f"{surface}-tags"
    out = out or Path(f"{usual}.png")
    as_svg = out.suffix.lower() == ".svg" and not checkerboard
    if not as_svg and out.suffix.lower() != ".png":
        raise click.UsageError("--out must name a .png file or, except for the board, an .svg file")

    if surface is not None:
        store = SurfaceStore(surfaces)
        made = store.add_framed(surface, *parse_size(size)) if size else store.named(surface)
        write_atomically(out, tags_svg(made) if as_svg else _png(tags_image(made)))
        click.echo(f"{surface} has the tags {', '.join(map(str, made.tags))}, in {store.path}")
    elif checkerboard:
        write_atomically(out, _png(checkerboard_image()))
    else:
        write_atomically(
            out, marker_svg() if as_svg else _png(marker_image(CELLS * PRINTED_CELL_PX))
        )
    click.echo(f"Saved {out}")


def _png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()
