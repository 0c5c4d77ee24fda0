"""Agreement with two experts on lund2013, beside pymovements: python -m benchmarks.events DIR

The data are by Larsson et al. (2013) and Andersson et al. (2017).
"""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from calibration.lens import Lens, directions_deg
from edge.tracking.events import find_events
from firmware_bridge.sample import EyeSample, EyeState, GazeSample

OTHER, FIXATION, SACCADE = 0, 1, 2  # the last two are the experts' own codes


@dataclass(frozen=True)
class Trial:
    rate_hz: float
    gaze_px: np.ndarray  # NaN where the tracker lost the eye
    lens: Lens
    experts: np.ndarray  # one column of labels each


def read_trials(folder: Path, stimulus: str = "img") -> list[Trial]:
    with (folder / "index.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["stimulus"] == stimulus]
    return [_read_trial(folder / row["file"], row) for row in rows]


def _read_trial(path: Path, row: dict[str, str]) -> Trial:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    gaze_px = np.where(table[:, 1:3].any(axis=1, keepdims=True), table[:, 1:3], np.nan)
    width, height, distance_m = int(row["res_x"]), int(row["res_y"]), float(row["distance_m"])
    focal_x = distance_m * width / float(row["width_m"])
    focal_y = distance_m * height / float(row["height_m"])
    matrix = (focal_x, 0, width / 2), (0, focal_y, height / 2), (0, 0, 1)
    lens = Lens(camera_matrix=matrix, resolution=(width, height))
    return Trial(1e6 / float(row["median_dt_us"]), gaze_px, lens, table[:, 3:].astype(int))


def label_with_gazed(trial: Trial) -> np.ndarray:
    period_ns = round(1e9 / trial.rate_hz)
    samples = [
        GazeSample(index, index * period_ns, right=EyeSample(EyeState.CLOSED))
        if np.isnan(x)
        else GazeSample(index, index * period_ns, gaze_x=x, gaze_y=y)
        for index, (x, y) in enumerate(trial.gaze_px.tolist())
    ]
    labels = np.full(len(samples), OTHER)
    for event in find_events(samples, trial.lens):
        span = slice(event.onset_ns // period_ns, (event.onset_ns + event.duration_ns) // period_ns)
        labels[span] = {"fixation": FIXATION, "saccade": SACCADE}.get(event.kind, OTHER)
    return labels


def label_with_pymovements(trial: Trial, method: str, **options: Any) -> np.ndarray:
    """Each of its detectors finds one kind; every other sample with gaze counts as the other."""
    from pymovements import events
    from pymovements.transforms.numpy import pos2vel

    seen = ~np.isnan(trial.gaze_px[:, 0])
    degrees = directions_deg(trial.lens.rays(trial.gaze_px))
    signal = degrees if method == "idt" else pos2vel(degrees, trial.rate_hz)
    period_ms = round(1000 / trial.rate_hz)
    found = getattr(events, method)(signal, timesteps=np.arange(len(seen)) * period_ms, **options)
    kind, rest = (SACCADE, FIXATION) if method == "microsaccades" else (FIXATION, SACCADE)
    labels = np.where(seen, rest, OTHER)
    for onset, offset in zip(found.frame["onset"], found.frame["offset"], strict=True):
        labels[int(onset) // period_ms : int(offset) // period_ms + 1] = kind
    return labels


def cohens_kappa(first: np.ndarray, second: np.ndarray) -> float:
    chance = sum(np.mean(first == kind) * np.mean(second == kind) for kind in np.unique(first))
    return float((np.mean(first == second) - chance) / (1 - chance))


def kappas(labels: np.ndarray, experts: np.ndarray) -> np.ndarray:
    """Fixation or not, saccade or not, and all three classes; the mean over the experts."""
    views: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda codes: codes == FIXATION,
        lambda codes: codes == SACCADE,
        lambda codes: np.where(codes > SACCADE, OTHER, codes),
    ]
    table = [[cohens_kappa(view(labels), view(expert)) for view in views] for expert in experts.T]
    return np.mean(table, axis=0)


def score(label: Callable[[Trial], np.ndarray], trials: list[Trial]) -> np.ndarray:
    """Over every sample of every trial, blinks and lost samples included."""
    experts = np.concatenate([trial.experts for trial in trials])
    return kappas(np.concatenate([label(trial) for trial in trials]), experts)


PEER_SETTINGS: dict[str, list[dict[str, Any]]] = {
    "ivt": [{"velocity_threshold": v, "minimum_duration": 40} for v in (20, 30, 45, 60, 80)],
    "idt": [{"dispersion_threshold": d, "minimum_duration": 40} for d in (0.5, 1.0)],
    "microsaccades": [{"threshold_factor": k, "minimum_duration": 12} for k in (4, 6, 8, 12)],
    "ihmm": [{"minimum_duration": 40}],
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    def show(name: str, values: np.ndarray) -> None:
        click.echo(f"{name:44}" + "".join(f"{value:10.3f}" for value in values))

    trials = read_trials(folder)
    click.echo(f"{'Kappa on the image trials':44}{'fixation':>10}{'saccade':>10}{'3 classes':>10}")
    show("gazed", score(label_with_gazed, trials))
    for method, settings in PEER_SETTINGS.items():
        scores = [
            score(partial(label_with_pymovements, method=method, **options), trials)
            for options in [{}, *settings]
        ]
        show(f"pymovements {method}, defaults", scores[0])
        show(f"pymovements {method}, best of {len(scores)} settings", np.max(scores, axis=0))
    experts = np.concatenate([trial.experts for trial in trials])
    show("one expert against the other", kappas(experts[:, 0], experts[:, 1:]))


if __name__ == "__main__":
    main()
