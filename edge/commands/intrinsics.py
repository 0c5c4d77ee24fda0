"""`gazed intrinsics`: a scene lens from a video or photos of a checkerboard."""

from pathlib import Path

import click
import numpy as np

from calibration.checkerboard import fit_lens
from calibration.lens import angles_deg
from calibration.stored import Size
from edge.calibrating.files import save_lens
from edge.commands.options import PATH, parse_size
from edge.files.outputs import check_text_output
from edge.sources.board_views import different_views

EXAMPLE = """\b
Example:
  gazed marker --checkerboard --out board.png
  gazed intrinsics board.mp4 --out scene.json"""


@click.command(epilog=EXAMPLE)
@click.argument("source", type=PATH)
@click.option(
    "--board",
    metavar="COLUMNSxROWS",
    default="9x6",
    show_default=True,
    callback=parse_size,
    help="Inner corners, one fewer than the squares each way.",
)
@click.option("--out", type=PATH, required=True, help="Where to save the lens, as JSON.")
def intrinsics(source: Path, board: Size, out: Path) -> None:
    """Measure the scene lens from a video, a recording or a folder of photos of a checkerboard.

    Tilt the board in several ways, and take it to every corner of the image.
    """
    if not 3 <= min(board) <= max(board) <= 50:
        raise click.UsageError("--board needs 3 to 50 inner corners each way")
    if out.resolve() == source.resolve():
        raise click.UsageError(f"--out would overwrite the input {out}")
    if out.suffix.lower() == ".intrinsics":
        raise click.UsageError("--out is JSON, and .intrinsics is Pupil's format; name it .json")
    check_text_output(out, b'"eyes"')
    views, size = different_views(source, board)
    lens, error_px = fit_lens(views, board, size)
    save_lens(out, lens)
    fov_deg = angles_deg(*lens.rays(np.array([[0, size[1] / 2], [size[0], size[1] / 2]])))
    click.echo(
        f"A {lens.cam_type} lens, {fov_deg:.0f}° wide, fits {len(views)} views to "
        f"{error_px:.2f} px.\nSaved {out}"
    )
