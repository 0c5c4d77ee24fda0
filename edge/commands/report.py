"""`gazed report`."""

from pathlib import Path
from typing import Literal

import click

from edge.commands.options import with_study
from edge.files.atomic import write_atomically
from edge.recording.reader import open_recording
from edge.recording.report import page
from edge.recording.study import Study
from edge.recording.summary import Summary
from edge.sources.bare_video import BareVideo


@click.command(epilog="Example: gazed report recordings/walk --out walk.html")
@click.argument("folder", metavar="RECORDING", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The HTML file.")
@click.option("--half", type=click.Choice(["left", "right"]), help="Of a video of two eyes.")
@with_study
def report(
    folder: Path,
    out: Path,
    half: Literal["left", "right"] | None,
    surfaces: Path | None,
    areas: Path | None,
) -> None:
    """Summarise a recording or an eye video: traces, heat map, events and data quality."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{out} is not the name of a web page; end it with .html")
    if half and not folder.is_file():
        raise click.UsageError("--half goes with a video file")
    recording = BareVideo(folder, half) if folder.is_file() else open_recording(folder)
    study = Study(recording, surfaces, areas)
    write_atomically(out, page(Summary(recording), study).encode(errors="replace"))
    click.echo(f"Wrote {out}")
