"""`gazed track`."""

import csv
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import click

from edge.commands.options import interrupt_on_ending
from edge.core.errors import describe
from edge.files.atomic import replacing
from edge.files.outputs import check_text_output
from firmware_bridge.sample import Eye

SIDES = click.Choice(["left", "right"])


@click.command()
@click.argument("source", metavar="INPUT", type=Path)
@click.option("--out", required=True, type=Path, metavar="FILE.csv", help="One row per frame.")
@click.option("--stills", is_flag=True, help="Treat the images as unrelated.")
@click.option("--face", is_flag=True, help="Find both eyes in a face, as a webcam sees it.")
@click.option("--face-detector", type=Path, metavar="FILE", help="YuNet, instead of a download.")
@click.option("--models", type=Path, metavar="DIR", help="[default: the shipped models]")
@click.option("--backend", default="auto", metavar="NAME", help="As for gazed run.")
@click.option("--calibration", type=Path, metavar="FILE", help="[default: a recording's own]")
@click.option(
    "--camera", type=SIDES, help="Which eye this is, or the only eye of a recording to use."
)
@click.option("--half", type=SIDES, help="The half to track, of frames that show two eyes.")
@click.option("--focal-px", type=click.FloatRange(20, 1e5), help="Of the eye camera, if known.")
def track(
    source: Path,
    out: Path,
    stills: bool,
    face: bool,
    face_detector: Path | None,
    models: Path | None,
    backend: str,
    calibration: Path | None,
    camera: Eye | None,
    half: Literal["left", "right"] | None,
    focal_px: float | None,
) -> None:
    """Find the pupil in every frame of a video, a recording or a folder of images.

    \b
    Example:
      gazed track eye.mp4 --out pupils.csv
    """
    from edge.pipeline.rig import rig_of
    from edge.sources.rows import Job, rows

    for given in (source, calibration):
        if given and given.exists() and out.exists() and out.samefile(given):
            raise ValueError(f"--out would overwrite {given}; choose another name")
    check_text_output(out, b'"format_version"')
    if face_detector and not face:
        raise click.UsageError("--face-detector goes with --face")
    rig = rig_of(face, face_detector)
    job = Job(source, rig, models, stills, calibration, camera, half, focal_px, backend)
    interrupt_on_ending()
    with closing(rows(job)) as table:
        _write(out, next(table), table)


def _write(out: Path, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    with replacing(out) as scratch, scratch.open("a", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        count = 0
        try:
            for row in rows:
                writer.writerow(row)
                count += 1
        except (ValueError, OSError, KeyboardInterrupt) as error:
            if not count or scratch == out:
                raise
            # Kept, but not under the name that a script would take for the whole result.
            file.flush()
            partial = scratch.replace(out.with_suffix(f".partial{out.suffix}"))
            kept = f"The first {count} rows are in {partial}"
            if isinstance(error, KeyboardInterrupt):
                click.echo(f"{kept}.", err=True)
                raise
            raise ValueError(f"{describe(error)}. {kept}") from error
