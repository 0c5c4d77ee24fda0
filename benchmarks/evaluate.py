"""`gazed evaluate`."""

import json
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from benchmarks.pictures import save_curves, save_worst_frames
from benchmarks.scoring import CONFIDENT, summarise, track_dataset
from benchmarks.table import format_table
from edge.files.atomic import write_atomically
from edge.tracking.labels import find_datasets, labels_file
from edge.tracking.trackers import open_tracker

FIGURES = {
    "hits_5px_percent": "Hits within 5 px, %",
    "hits_2px_percent": "Hits within 2 px, %",
    "median_error_px": "Median error, px",
    "hits_among_confident_percent": f"Hits at confidence {CONFIDENT} or more, %",
    "confident_among_hits_percent": "Hits that reach that confidence, %",
}


@click.command()
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--models", type=Path, metavar="DIR", help="[default: the shipped models]")
@click.option("--stills", is_flag=True, help="Search every image afresh, also within a video.")
@click.option("--subject", "subjects", multiple=True, help="Score only this subject.")
@click.option("--out", type=Path, metavar="DIR", help="Save the scores, curves and worst frames.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def evaluate(
    datasets: tuple[Path, ...],
    models: Path | None,
    stills: bool,
    subjects: tuple[str, ...],
    out: Path | None,
    as_json: bool,
) -> None:
    """Score models on labelled folders, or on a folder of them.

    Errors are in pixels of the image scaled to a 480 px diagonal. No answer is a miss.

    \b
    Example:
      gazed evaluate my-headset --out scores
    """
    folders = [found for dataset in datasets for found in find_datasets(dataset)]
    names = [labels_file(folder).resolve().parent.name for folder in folders]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
    scores = {}
    with closing(open_tracker(models, stills=stills)) as tracker:
        for name, folder in zip(names, folders, strict=True):
            outcomes = track_dataset(tracker, folder, subjects)
            scores[name] = summarise(outcomes)
            if out:
                save_worst_frames(out / f"worst-{name}.png", outcomes)
    report = {"sets": scores, "mean": {key: _mean(scores, key) for key in FIGURES}}
    click.echo(json.dumps(report) if as_json else _describe(report))
    if out:
        write_atomically(out / "scores.json", json.dumps(report, indent=2) + "\n")
        if curves := {name: each["curve"] for name, each in scores.items() if each["curve"]}:
            save_curves(out / "curve.png", curves, "Error at a 480 px diagonal, px")


def _mean(scores: dict[str, dict[str, Any]], key: str) -> float | None:
    """Over the sets that label centres. A set that has no such figure leaves the mean unknown."""
    values = [each[key] for each in scores.values() if each["pupils"]]
    return fmean(values) if values and None not in values else None


def _describe(report: dict[str, Any]) -> str:
    sets = report["sets"]
    rows: list[list[Any]] = [["", *sets, "mean"]]
    rows.append(["Labelled pupils", *(each["pupils"] for each in sets.values()), ""])
    for key, title in FIGURES.items():
        rows.append([title, *(each[key] for each in sets.values()), report["mean"][key]])
    wrong = (f"{each['false_pupils']} of {each['closed_eyes']}" for each in sets.values())
    rows.append(["Pupils on closed eyes", *wrong, ""])
    parts = [format_table([row[: None if len(sets) > 1 else -1] for row in rows])]
    for name, each in sets.items():
        lines = []
        if worst := each["worst_group"]:
            lines.append(f"{name}: worst is {worst['name']}, {worst['hits_5px_percent']:.1f}% hits")
        if confusion := each["confusion"]:
            header = [f"{name}: label \\ found", *next(iter(confusion.values()))]
            counts = ([state, *found.values()] for state, found in confusion.items())
            lines.append(format_table([header, *counts]))
        parts.append("\n".join(lines))
    return "\n\n".join(filter(None, parts))
