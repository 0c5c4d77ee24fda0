"""Leaving subjects out of training, to test on them."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import torch

from edge.labels.eyes import Label
from edge.models.manifest import MANIFEST, read_manifest
from training import loop
from training.chinsatit.method import ChinsatitMethod


class Fold(NamedTuple):
    number: int
    subjects: tuple[str, ...]  # those left out


def split_subjects(labels: list[Label], folds: int | None = None) -> list[Fold]:
    """Every subject is left out once. With fewer folds than subjects, their sizes are evened."""
    images = Counter(label.subject for label in labels)
    if len(images) < (folds or 2):
        raise ValueError(
            f"{folds or 2} folds need as many subjects, but the column subject names {len(images)}"
        )
    groups: list[list[str]] = [[] for _ in range(folds or len(images))]
    for subject, _ in images.most_common():
        min(groups, key=lambda group: sum(images[each] for each in group)).append(subject)
    return [Fold(number, tuple(sorted(group))) for number, group in enumerate(groups, 1)]


def train_fold(
    name: str, dataset: Path, fold: Fold, out: Path, steps: int, narrowing: int, jobs: int
) -> None:
    """Every method gets the same number of steps. Finished models are kept."""
    run = {"dataset": dataset.resolve().name, "left_out": [*fold.subjects], "narrowing": narrowing}
    if (out / MANIFEST).exists():
        if not (run | {"steps": steps}).items() <= read_manifest(out).provenance.items():
            raise ValueError(f"{out} comes from a run with other options; choose another --out")
        return
    device, workers = loop.share_machine(jobs=jobs)
    torch.manual_seed(fold.number)
    method = ChinsatitMethod(name, narrowing)
    real = [method.examples(dataset, frozenset(fold.subjects))]
    loop.train(method, real, loop.Plan(torch.inf, steps, device, workers), out, run)
