"""What FP16 and INT8 cost in accuracy and gain in time, on data that they were not tuned on.

python -m benchmarks.precisions $GAZED_DATA/dev --fixations $GAZED_DATA/nine-point/1 [--models DIR]
"""

import time
from contextlib import closing
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.scoring import Outcome, summarise, track_dataset
from benchmarks.table import format_table
from benchmarks.tracking import frames_of
from edge.files.tables import read_table
from edge.inference.backends import CPU, Backend, list_backends
from edge.inference.checks import probe_images
from edge.labels.eye_scores import jitter_px
from edge.labels.eyes import find_datasets
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import open_tracker
from export.exporter import AS_STORED

TIMED_ROUNDS, RUNS_A_ROUND = 100, 5


def mean_score(sets: list[list[Outcome]], figure: str) -> float:
    scores = [summarise(outcomes)[figure] for outcomes in sets]
    return float(np.mean([score for score in scores if score is not None]))


def fixation_jitter_px(tracker: Tracker, folder: Path) -> float:
    tracker.reset()
    eyes = [tracker.track(pixels) for pixels in frames_of(folder / "eye.avi")]
    targets = read_table(folder / "targets.csv", ["first_frame", "last_frame"])
    spans = zip(targets.integers("first_frame"), targets.integers("last_frame"), strict=True)
    return float(np.median([jitter_px(eyes[first : last + 1]) for first, last in spans]))


def network_times(backends: list[Backend]) -> list[list[object]]:
    """The quickest round of each. They take turns, so that other load weighs on all alike."""
    rows: list[list[object]] = [["µs an image", *(backend.name for backend in backends)]]
    for paths in zip(*(backend.networks() for backend in backends), strict=True):
        runners = [each.open_runner(path) for each, path in zip(backends, paths, strict=True)]
        image = probe_images(runners[0].input_shape, 1)
        times_us = np.empty((TIMED_ROUNDS, len(runners)))
        for turn, which in np.ndindex(times_us.shape):
            start_ns = time.perf_counter_ns()
            for _ in range(RUNS_A_ROUND):
                runners[which].run(image)
            times_us[turn, which] = (time.perf_counter_ns() - start_ns) / 1e3 / RUNS_A_ROUND
        rows.append([paths[0].stem, *times_us.min(axis=0)])
        for runner in runners:
            runner.close()
    return rows


@click.command(help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--fixations", type=click.Path(exists=True, path_type=Path))
@click.option("--models", type=click.Path(exists=True, path_type=Path))
def main(dataset: Path, fixations: Path | None, models: Path | None) -> None:
    cv2.setNumThreads(1)
    backends = list_backends(models)
    ways = [(each.name, each.models, each.open_runner) for each in backends]
    ways += [
        ("int8, as stored", each.models, AS_STORED)
        for each in backends
        if (each.runtime, each.precision) == (CPU, "int8")
    ]
    rows: list[list[object]] = [["", "hits, 5 px", "hits, 2 px", "same state", "jitter, px"]]
    source_states = None
    for name, folder, open_runner in ways:
        with closing(open_tracker(folder, open_runner)) as tracker:
            sets = [track_dataset(tracker, each) for each in find_datasets(dataset)]
            jitter = f"{fixation_jitter_px(tracker, fixations):.4f}" if fixations else ""
        states = np.array([outcome.found.state.value for outcomes in sets for outcome in outcomes])
        source_states = states if source_states is None else source_states
        hits = [mean_score(sets, f"hits_{px}px_percent") for px in (5, 2)]
        rows.append([name, *hits, 100 * np.mean(states == source_states), jitter])
    click.echo(format_table(rows, decimals=2) + "\n\n" + format_table(network_times(backends)))


if __name__ == "__main__":
    main()
