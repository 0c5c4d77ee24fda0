"""`gazed evaluate`."""

import json
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import click
import numpy as np

from benchmarks.pictures import save_curves, save_worst_frames
from benchmarks.scoring import CONFIDENT, summarise, track_dataset
from benchmarks.table import format_table
from edge.files.atomic import write_atomically
from edge.labels.eyes import find_datasets
from edge.labels.face_scores import THRESHOLDS, accuracy_percent, score_faces
from edge.labels.faces import is_face_dataset, subjects_in
from edge.tracking.trackers import open_tracker

FIGURES = {
    "hits_5px_percent": "Hits within 5 px, %",
    "hits_2px_percent": "Hits within 2 px, %",
    "median_error_px": "Median error, px",
    "hits_among_confident_percent": f"Hits at confidence {CONFIDENT} or more, %",
    "confident_among_hits_percent": "Hits that reach that confidence, %",
}
SIZES = {
    "pupil_size_error_percent": "Median error of the pupil's size, %",
    "gap_error_percent": "Median error of the gap between the lids, %",
    "iris_size_error_percent": "Median error of the iris's width, %",
}


@click.command()
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--models", type=Path, metavar="DIR", help="[default: the shipped models]")
@click.option("--stills", is_flag=True, help="Search every image afresh, also within a video.")
@click.option("--subject", "subjects", multiple=True, help="Score only this subject.")
@click.option("--face-detector", type=Path, metavar="FILE", help="YuNet, instead of a download.")
@click.option(
    "--crops",
    type=click.Choice(["detector", "labels"]),
    default="detector",
    show_default=True,
    help="Where the eye region of a face comes from.",
)
@click.option("--out", type=Path, metavar="DIR", help="Save the scores, curves and worst frames.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def evaluate(
    datasets: tuple[Path, ...],
    models: Path | None,
    stills: bool,
    subjects: tuple[str, ...],
    face_detector: Path | None,
    crops: Literal["detector", "labels"],
    out: Path | None,
    as_json: bool,
) -> None:
    """Score models on labelled folders, or on a folder of them.

    Errors are in pixels of the image scaled to a 480 px diagonal. No answer is a miss.
    Faces, in our format or GI4E's, are scored by e_max.

    \b
    Example:
      gazed evaluate my-headset --out scores
    """
    folders = [found for dataset in datasets for found in find_datasets(dataset)]
    if subjects:
        folders = [it for it in folders if subjects_in(it).intersection(subjects)] or folders
    names = [(folder if folder.is_dir() else folder.parent).resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
    sets = dict(zip(names, folders, strict=True))
    if len(kinds := set(map(is_face_dataset, folders))) > 1:
        raise ValueError("faces and eye images have different models; evaluate them separately")
    if kinds == {True}:
        report = _score_faces(sets, models, face_detector, crops, subjects)
        text, error_name = _describe_faces(report), "e_max"
    else:
        report = _score_eyes(sets, models, stills, subjects, out)
        text, error_name = _describe(report), "Error at a 480 px diagonal, px"
    click.echo(json.dumps(report) if as_json else text)
    if out:
        write_atomically(out / "scores.json", json.dumps(report, indent=2) + "\n")
        if curves := {name: it["curve"] for name, it in report["sets"].items() if it["curve"]}:
            save_curves(out / "curve.png", curves, error_name)


def _score_eyes(
    sets: dict[str, Path],
    models: Path | None,
    stills: bool,
    subjects: tuple[str, ...],
    out: Path | None,
) -> dict[str, Any]:
    scores = {}
    with closing(open_tracker(models, stills=stills)) as tracker:
        for name, folder in sets.items():
            outcomes = track_dataset(tracker, folder, subjects)
            scores[name] = summarise(outcomes)
            if out:
                judged = [it if it.scored else it._replace(error_px=None) for it in outcomes]
                save_worst_frames(out / f"worst-{name}.png", judged)
    return {"sets": scores, "mean": {key: _mean(scores, key) for key in FIGURES}}


def _score_faces(
    sets: dict[str, Path],
    models: Path | None,
    detector: Path | None,
    crops: Literal["detector", "labels"],
    subjects: tuple[str, ...],
) -> dict[str, Any]:
    scores = {}
    for name, folder in sets.items():
        errors = score_faces(folder, models, None, detector, crops, subjects)
        scores[name] = {
            "images": len(errors),
            "missed_faces": int(np.isinf(errors).sum()),
            "accuracy_percent": {
                str(limit): accuracy_percent(errors, limit) for limit in THRESHOLDS
            },
            "curve": [[step / 400, accuracy_percent(errors, step / 400)] for step in range(61)],
        }
    return {"sets": scores}


def _describe_faces(report: dict[str, Any]) -> str:
    rows = [["", "Images", "Missed faces", *(f"e_max ≤ {limit}, %" for limit in THRESHOLDS)]]
    for name, it in report["sets"].items():
        rows.append([name, it["images"], it["missed_faces"], *it["accuracy_percent"].values()])
    return format_table(rows)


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
    for key, title in SIZES.items():
        if any(each[key] is not None for each in sets.values()):
            rows.append([title, *(each[key] for each in sets.values()), ""])
    missed = (f"{each['false_closures']} of {each['open_eyes']}" for each in sets.values())
    rows.append(["Open eyes called closed", *missed, ""])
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
