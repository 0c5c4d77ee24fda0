"""Compares Chinsatit and Saitoh's methods on subjects that they were not trained on."""

import json
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from benchmarks.pictures import save_curves
from benchmarks.scoring import Outcome, summarise, track_dataset
from benchmarks.table import format_table
from edge.files.atomic import write_atomically
from edge.files.images import read_grey
from edge.labels.eye_scores import error_px
from edge.labels.eyes import Label, read_labels, write_labels
from edge.simulator.stills import random_eye
from edge.tracking.eye.chinsatit import ChinsatitTracker
from firmware_bridge.sample import EyeState
from training.chinsatit.folds import Fold, split_subjects, train_fold

METHODS = {"A": "chinsatit-a", "B": "chinsatit-b", "single": "chinsatit-single"}
RENDERED_SEED = 2017
FIGURES = {
    "mean_error_px": "Mean error, px",
    "median_error_px": "Median, px",
    "hits_5px_percent": "Within 5 px, %",
    "hits_15px_percent": "Within 15 px, %",
    "false_pupils": "Pupils on closed eyes",
}


def render_test_set(folder: Path, each: int) -> None:
    """As in the paper: equally many of each state, and closed eyes keep their pupil's centre."""
    rng = np.random.default_rng(RENDERED_SEED)
    wanted, labels = dict.fromkeys(EyeState, each), list[Label]()
    while any(wanted.values()):
        drawing, pupil, *_ = random_eye(rng)
        if wanted[drawing.state]:
            wanted[drawing.state] -= 1
            labels.append(Label(f"{len(labels)}.png", state=drawing.state, x=pupil.x, y=pupil.y))
            image = cv2.imencode(".png", drawing.pixels)[1].tobytes()
            write_atomically(folder / labels[-1].file, image)
    write_labels(folder, labels)


def run_fold(
    name: str, fold: Fold, dataset: Path, out: Path, **plan: Any
) -> dict[tuple[str, str], list[Outcome]]:
    """By test set and method, where a star marks the perfect classifier."""
    models = out / f"{METHODS[name]}-{fold.number}"
    train_fold(METHODS[name], dataset, fold, models, **plan)
    results = {}
    with closing(ChinsatitTracker(models=models)) as tracker:
        for test, folder, subjects in (
            ("left-out", dataset, fold.subjects),
            ("rendered", out / "rendered", ()),
        ):
            results[test, name] = outcomes = track_dataset(tracker, folder, subjects)
            if "classifier" in tracker.runners:
                results[test, f"{name}*"] = [_knowing(tracker, each) for each in outcomes]
    return results


def _knowing(tracker: ChinsatitTracker, outcome: Outcome) -> Outcome:
    image, label, found, *_ = outcome
    if label.state is found.state:
        return outcome
    pixels = read_grey(image)
    found = tracker.track_as(pixels, label.state or EyeState.OPEN)
    error = None if label.x is None else error_px(found, label, pixels.shape)
    return Outcome(image, label, found, error)


def score(outcomes: list[Outcome]) -> dict[str, Any]:
    """The mean is over every answer, as in the paper; the rest is over pupils that can be seen."""
    whole = summarise(outcomes)
    seen = summarise([each for each in outcomes if each.label.state is not EyeState.CLOSED])
    return {
        **{key: seen[key] for key in ("median_error_px", "hits_5px_percent", "curve")},
        **{key: whole[key] for key in ("images", "closed_eyes", "false_pupils", "confusion")},
        "mean_error_px": whole["mean_error_of_answers_px"],
        "hits_15px_percent": dict(seen["curve"]).get(15),
    }


def describe(test: str, scores: dict[str, dict[str, Any]]) -> str:
    rows = [[name, *(each[key] for key in FIGURES)] for name, each in scores.items()]
    tables = [format_table([[test, *FIGURES.values()], *rows])]
    for name in ("A", "B"):
        counts = ([state, *found.values()] for state, found in scores[name]["confusion"].items())
        tables.append(format_table([[f"{name}: label \\ found", *EyeState], *counts]))
    return "\n\n".join(tables) + "\n"


@click.command(epilog="Example: python -m benchmarks.chinsatit my-headset --folds 3 --out folds")
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=Path, required=True, metavar="DIR", help="For models and scores.")
@click.option("--folds", type=click.IntRange(2), help="[default: one for each subject]")
@click.option("--steps", type=click.IntRange(1), default=5000, show_default=True)
@click.option("--narrowing", type=click.IntRange(1, 16), default=1, help="Divides all widths.")
@click.option("--rendered", type=click.IntRange(1), default=200, help="Test eyes of each state.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Trainings side by side.")
def main(
    dataset: Path,
    out: Path,
    folds: int | None,
    steps: int,
    narrowing: int,
    rendered: int,
    jobs: int,
) -> None:
    """Leave each subject of DATASET out in turn. The same command resumes an interrupted run."""
    split = split_subjects(read_labels(dataset), folds)
    render_test_set(out / "rendered", rendered)
    run = partial(run_fold, dataset=dataset, out=out, steps=steps, narrowing=narrowing, jobs=jobs)
    names, turns = zip(*((name, fold) for fold in split for name in METHODS), strict=True)
    outcomes: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for results in (pool.map if jobs > 1 else map)(run, names, turns):
            for key, part in results.items():
                outcomes[key] += part

    report: dict[str, dict[str, Any]] = defaultdict(dict)
    for (test, name), part in outcomes.items():
        report[test][name] = score(part)
    write_atomically(out / "scores.json", json.dumps(report, indent=2) + "\n")
    for test, scores in report.items():
        click.echo(describe(test, scores))
        curves = {name: each["curve"] for name, each in scores.items()}
        save_curves(out / f"success-{test}.png", curves, "Error at a 480 px diagonal, px")


if __name__ == "__main__":
    main()
