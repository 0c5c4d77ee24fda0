"""Runs an eye tracker over a labelled folder and sums up how it did."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from edge.files.images import read_grey
from edge.labels.eye_scores import error_px, hit_percent
from edge.labels.eyes import Label, labels_file, read_labels
from edge.tracking.tracker import Tracker
from firmware_bridge.sample import EyeSample, EyeState

CONFIDENT = 0.8
CURVE_PX = np.arange(0, 15.5, 0.5)


class Outcome(NamedTuple):
    image: Path
    label: Label
    found: EyeSample
    error_px: float | None  # None where no centre is labelled
    gap_px: float | None = None  # as labelled

    @property
    def scored(self) -> bool:
        """A closed eye may carry the centre that it last showed, and missing that is no fault."""
        return self.error_px is not None and self.label.state is not EyeState.CLOSED

    @property
    def false_pupil(self) -> bool:
        return self.label.state is EyeState.CLOSED and self.found.x is not None


def track_dataset(
    tracker: Tracker[EyeSample], dataset: Path, subjects: tuple[str, ...] = ()
) -> list[Outcome]:
    folder = labels_file(dataset).parent
    labels = [label for label in read_labels(dataset) if not subjects or label.subject in subjects]
    if not labels:
        raise ValueError(f"{dataset} has no subject {' or '.join(subjects)}")
    outcomes: list[Outcome] = []
    for label in tqdm(labels, folder.name, unit="image", disable=None, leave=False):
        if not (outcomes and label.follows(outcomes[-1].label)):
            tracker.reset()
        pixels = read_grey(folder / label.file)
        found = tracker.track(pixels)
        error = None if label.x is None else error_px(found, label, pixels.shape)
        outcomes.append(
            Outcome(folder / label.file, label, found, error, label.gap_px(pixels.shape))
        )
    return outcomes


def summarise(outcomes: list[Outcome]) -> dict[str, Any]:
    """A figure that the labels cannot support is None."""
    states = Counter((outcome.label.state, outcome.found.state) for outcome in outcomes)
    answered = [
        it.error_px for it in outcomes if it.error_px is not None and it.error_px < math.inf
    ]
    opened = [
        it for it in outcomes if it.scored or it.label.state in (EyeState.OPEN, EyeState.MEDIUM)
    ]
    return {
        "images": len(outcomes),
        **_centre_scores([outcome for outcome in outcomes if outcome.scored]),
        "mean_error_of_answers_px": float(np.mean(answered)) if answered else None,
        "closed_eyes": sum(outcome.label.state is EyeState.CLOSED for outcome in outcomes),
        "false_pupils": sum(outcome.false_pupil for outcome in outcomes),
        "open_eyes": len(opened),
        "false_closures": sum(outcome.found.state is EyeState.CLOSED for outcome in opened),
        **_size_scores(outcomes),
        "confusion": {
            str(labelled): {str(found): states[labelled, found] for found in EyeState}
            for labelled in EyeState
            if any(states[labelled, found] for found in EyeState)
        },
    }


def _centre_scores(outcomes: list[Outcome]) -> dict[str, Any]:
    errors = np.array([outcome.error_px for outcome in outcomes], float)
    confident = np.array([outcome.found.confidence >= CONFIDENT for outcome in outcomes], bool)
    groups = defaultdict(list)
    for outcome, error in zip(outcomes, errors, strict=True):
        names = dict.fromkeys(filter(None, (outcome.label.subject, outcome.label.sequence)))
        groups[", ".join(names) or "all"].append(error)
    worst = min(groups, key=lambda name: hit_percent(groups[name]), default=None)
    median = float(np.median(errors)) if outcomes else math.inf
    return {
        "pupils": len(outcomes),
        "hits_5px_percent": _percent(errors <= 5),
        "hits_2px_percent": _percent(errors <= 2),
        "median_error_px": median if math.isfinite(median) else None,
        "worst_group": worst and {"name": worst, "hits_5px_percent": hit_percent(groups[worst])},
        "hits_among_confident_percent": _percent(errors[confident] <= 5),
        "confident_among_hits_percent": _percent(confident[errors <= 5]),
        "curve": [[px, hit_percent(errors, px)] for px in CURVE_PX.tolist() if outcomes],
    }


def _size_scores(outcomes: list[Outcome]) -> dict[str, float | None]:
    """Median errors, relative to the labels. A gap of 0 has no relative error, and is left out."""
    pairs = {
        "pupil_size_error_percent": [
            (it.found.major, it.label.major) for it in outcomes if it.scored
        ],
        "gap_error_percent": [(it.found.aperture_px, it.gap_px) for it in outcomes],
        "iris_size_error_percent": [(it.found.iris_px, it.label.iris_px) for it in outcomes],
    }
    return {name: _median_error_percent(each) for name, each in pairs.items()}


def _median_error_percent(pairs: list[tuple[float | None, float | None]]) -> float | None:
    """No answer is infinitely wrong, so there is no figure unless most are answered."""
    errors = [math.inf if found is None else abs(found / true - 1) for found, true in pairs if true]
    median = 100 * float(np.median(errors)) if errors else math.inf
    return median if math.isfinite(median) else None


def _percent(truths: np.ndarray) -> float | None:
    return 100 * float(truths.mean()) if len(truths) else None
