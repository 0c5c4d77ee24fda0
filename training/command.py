"""`gazed train`."""

from pathlib import Path

import click

from edge.models.manifest import MANIFEST, read_manifest
from training.catalogue import METHODS, SHIPPED_METHOD

MINUTES, FINE_TUNING_MINUTES = 60.0, 5.0
HELD_METHODS = ("whole-eye", "default")


@click.command()
@click.argument("datasets", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=Path, default="runs/models", show_default=True, metavar="DIR")
@click.option("--method", type=click.Choice(list(METHODS)), help=f"[default: {SHIPPED_METHOD}]")
@click.option(
    "--fine-tune",
    is_flag=True,
    help="Adapt the shipped models, or --models, and keep what they know.",
)
@click.option("--models", type=Path, metavar="DIR", help="The models to start from.")
@click.option(
    "--int8-only",
    is_flag=True,
    help="Only prepare --models for INT8, as every run does at its end.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    help=f"How long to train.  [default: {MINUTES:.0f}, or {FINE_TUNING_MINUTES:.0f} to fine-tune]",
)
@click.option("--steps", type=click.IntRange(1), help="End sooner, after this many batches.")
@click.option("--batch", type=click.IntRange(2, 65536), help="Images in a batch.")
@click.option("--leave-out", multiple=True, metavar="SUBJECT", help="Keep a subject for testing.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="[default: cuda if present]")
@click.option("--seed", type=click.IntRange(0), default=0)
def train(
    datasets: tuple[Path, ...],
    out: Path,
    method: str | None,
    fine_tune: bool,
    models: Path | None,
    int8_only: bool,
    minutes: float | None,
    steps: int | None,
    batch: int | None,
    leave_out: tuple[str, ...],
    device: str | None,
    seed: int,
) -> None:
    """Train on rendered eyes and on the labelled folders DATASETS.

    An interrupted run goes on when the same command is given again.

    \b
    Example:
      gazed train my-headset --fine-tune --out my-models
    """
    if (out / MANIFEST).exists():
        raise ValueError(f"{out} already holds models; choose another --out")

    from edge.labels.eyes import find_datasets

    folders = [found for dataset in datasets for found in find_datasets(dataset)]
    _check_subjects(folders, leave_out)

    import torch

    from training import loop
    from training.checkpoint import CHECKPOINT, method_in
    from training.compact import CompactMethod
    from training.holding import Hold
    from training.method import make_method

    device, workers = loop.share_machine(device)
    torch.manual_seed(seed)

    # A run, or models, that see only the pupil go on as they began, whatever is shipped by now.
    goes_on = method in (None, "default") and method_in(out / CHECKPOINT) == "default"
    earlier = read_manifest(models).method if models and (models / MANIFEST).is_file() else None
    method = method or ("default" if goes_on or earlier == "default" else SHIPPED_METHOD)
    learner = make_method(method)
    if int8_only and not learner.FOR_INT8:
        raise ValueError(
            f"{method} models are not trained for INT8; `gazed export` them as they are"
        )
    # Models that are being widened have much to learn, and nothing yet to keep.
    held = fine_tune and folders and method in HELD_METHODS and earlier in (None, method)
    if fine_tune := fine_tune or int8_only or models is not None:
        if goes_on and not earlier and isinstance(learner, CompactMethod):
            learner.prepare_fine_tuning()
            held = False  # its starting models are no longer shipped
        else:
            learner.start_from(models or learner.SHIPPED)
    real = [learner.examples(folder, frozenset(leave_out)) for folder in folders]
    run = {
        "datasets": [
            [folder.resolve().name, len(examples.images)]
            for folder, examples in zip(folders, real, strict=True)
        ],
        "left_out": sorted(leave_out),
        "fine_tuned": fine_tune,
        "seed": seed,
    }
    from_imagenet = models is not None and models.is_file()
    minutes = minutes or (FINE_TUNING_MINUTES if fine_tune and not from_imagenet else MINUTES)
    plan = loop.Plan(minutes, steps, device, workers, batch, seed)
    if int8_only:
        steps = loop.train_for_int8(learner, real, plan, out, run, models or learner.SHIPPED)
    else:
        losses = Hold(learner, device).losses if held else None
        steps = loop.train(learner, real, plan, out, run, losses).steps
    click.echo(f"Trained for {steps} steps. Use the models with: --models {out}")


def _check_subjects(folders: list[Path], leave_out: tuple[str, ...]) -> None:
    """A mistyped name would leave nobody out, and flatter the later score."""
    from edge.labels.faces import subjects_in

    if leave_out and (unknown := set(leave_out).difference(*map(subjects_in, folders))):
        raise ValueError(f"no labelled folder has the subject {min(unknown)!r}; check --leave-out")
