"""`gazed process`."""

import gc
from contextlib import closing
from pathlib import Path

import click

from edge.calibrating.settings import MAX_FOV_DEG, MIN_FOV_DEG
from edge.commands.options import PATH, interrupt_on_ending

EXAMPLES = """\b
Examples:
  gazed process recordings/walk --recalibrate --out walk-again
  gazed process recordings --models my-models --out processed"""


@click.command(epilog=EXAMPLES)
@click.argument("sources", metavar="RECORDING...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The new recording, or the folder for several.",
)
@click.option("--calibration", type=PATH, metavar="FILE", help="[default: each recording's own]")
@click.option("--recalibrate", is_flag=True, help="Calibrate from what each recording holds.")
@click.option("--points", type=PATH, metavar="FILE.csv", help="Or from these looks.")
@click.option(
    "--between", type=(float, float), metavar="FROM TO", help="Calibrate from these seconds only."
)
@click.option("--intrinsics", type=PATH, metavar="FILE", help="The scene lens, to calibrate with.")
@click.option(
    "--fov",
    type=click.FloatRange(MIN_FOV_DEG, MAX_FOV_DEG),
    help="Or its horizontal field of view in degrees.",
)
@click.option("--tolerance", type=click.FloatRange(0.5, 20), help="As for gazed calibrate.")
@click.option("--models", type=PATH, metavar="DIR", help="[default: the shipped models]")
@click.option("--backend", default="auto", metavar="NAME", help="As for gazed run.")
@click.option("--face-detector", type=PATH, metavar="FILE", help="For a webcam's recording.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Recordings at once.  [default: one for two cores]"
)
def process(
    sources: tuple[Path, ...],
    out: Path,
    calibration: Path | None,
    recalibrate: bool,
    points: Path | None,
    between: tuple[float, float] | None,
    intrinsics: Path | None,
    fov: float | None,
    tolerance: float | None,
    models: Path | None,
    backend: str,
    face_detector: Path | None,
    jobs: int | None,
) -> None:
    """Track gazed or Pupil Core recordings again, and write them as new recordings.

    The originals are not changed. After a stop, the same command goes on where it was.
    """
    from edge.processing import batch
    from edge.processing.request import Request

    recalibrate = recalibrate or points is not None
    if calibration and recalibrate:
        raise click.UsageError("give --calibration, or --recalibrate or --points, but not both")
    if not recalibrate and (between or intrinsics or fov or tolerance):
        raise click.UsageError("--between, --intrinsics, --fov and --tolerance need --recalibrate")
    if intrinsics and fov:
        raise click.UsageError("--fov takes the place of --intrinsics; give one of them")
    if between and not between[0] < between[1]:
        raise click.UsageError("--between takes two times in seconds, the earlier one first")
    tasks = batch.tasks_of(sources, out)
    if points and len(tasks) > 1:
        raise click.UsageError("--points belong to one recording; name only that one")
    references = recalibrate, points, between, intrinsics, fov, tolerance
    request = Request(calibration, *references, models, backend, face_detector)
    interrupt_on_ending()
    gc.freeze()
    try:
        if len(tasks) == 1:
            click.echo("\n".join(batch.process(*tasks[0], request)))
            return
        failed = 0
        with closing(batch.outcomes(tasks, request, jobs)) as outcomes:
            for number, (task, outcome) in enumerate(zip(tasks, outcomes, strict=True), start=1):
                failed += (bad := isinstance(outcome, str))
                lines = [f"Error: {outcome}"] if bad else outcome
                title = f"[{number}/{len(tasks)}] {task.source}"
                click.echo("\n  ".join([title, *lines]), err=bad)
    except KeyboardInterrupt:
        click.echo("The same command goes on from here.", err=True)
        raise
    if failed:
        raise ValueError(f"{failed} of {len(tasks)} recordings failed; the others are in {out}")
