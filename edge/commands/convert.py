"""`gazed convert`."""

from pathlib import Path

import click

from edge.commands.options import with_study
from edge.recording.convert import write_tables
from edge.recording.reader import open_recording
from edge.recording.study import Study


@click.command(epilog="Example: gazed convert recordings/walk --out walk-tables")
@click.argument("folder", metavar="RECORDING", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the files. None is overwritten.",
)
@click.option("--no-video", is_flag=True, help="Write only the tables, which is much quicker.")
@with_study
def convert(
    folder: Path, out: Path, no_video: bool, surfaces: Path | None, areas: Path | None
) -> None:
    """Turn a gazed or Pupil Core recording into CSV files and a scene video with gaze."""
    recording = open_recording(folder)
    with_video = not no_video and "scene" in recording.cameras
    names = write_tables(recording, out, with_video, Study(recording, surfaces, areas))
    click.echo(f"Wrote {', '.join(names)} to {out}")
    if not no_video and not with_video:
        click.echo("The recording has no scene video to draw on.")
