"""`gazed convert`."""

from pathlib import Path

import click

from edge.commands.options import with_study
from edge.recording.bids import write_bids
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
@click.option("--bids", is_flag=True, help="Add it to the BIDS data set at --out instead.")
@click.option("--subject", help="The BIDS label of the wearer.  [default: 01]")
@click.option("--task", help="The BIDS label of the task.  [default: gaze]")
@click.option("--run", type=click.IntRange(1), help="The BIDS number of a repeated task.")
@with_study
def convert(
    folder: Path,
    out: Path,
    no_video: bool,
    bids: bool,
    subject: str | None,
    task: str | None,
    run: int | None,
    surfaces: Path | None,
    areas: Path | None,
) -> None:
    """Turn a gazed or Pupil Core recording into CSV files and a scene video with gaze."""
    if not bids and (subject or task or run):
        raise click.UsageError("--subject, --task and --run go with --bids")
    if bids and (surfaces or areas):
        raise click.UsageError("--surfaces and --areas do not go with --bids; convert twice")
    recording = open_recording(folder)
    if bids:
        click.echo(f"Wrote {write_bids(recording, out, subject or '01', task or 'gaze', run)}")
        return
    with_video = not no_video and "scene" in recording.cameras
    names = write_tables(recording, out, with_video, Study(recording, surfaces, areas))
    click.echo(f"Wrote {', '.join(names)} to {out}")
    if not no_video and not with_video:
        click.echo("The recording has no scene video to draw on.")
