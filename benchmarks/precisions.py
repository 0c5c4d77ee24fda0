"""What FP16 and INT8 cost in accuracy, on labelled folders that they were not tuned on.

python -m benchmarks.precisions $GAZED_DATA/dev [--models DIR]
"""

from contextlib import closing
from pathlib import Path

import click
import numpy as np

from benchmarks.scoring import Outcome, summarise, track_dataset
from edge.inference.backends import list_backends
from edge.labels.eyes import find_datasets
from edge.tracking.trackers import open_tracker


def mean_score(sets: list[list[Outcome]], figure: str) -> float:
    scores = [summarise(outcomes)[figure] for outcomes in sets]
    return float(np.mean([score for score in scores if score is not None]))


@click.command(help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--models", type=click.Path(exists=True, path_type=Path))
def main(dataset: Path, models: Path | None) -> None:
    click.echo(f"{'back end':18}{'hits, 5 px':>12}{'hits, 2 px':>12}{'same state':>12}")
    source_states = None
    for backend in list_backends(models):
        with closing(open_tracker(backend.models, backend.open_runner)) as tracker:
            sets = [track_dataset(tracker, folder) for folder in find_datasets(dataset)]
        states = np.array([outcome.found.state.value for outcomes in sets for outcome in outcomes])
        source_states = states if source_states is None else source_states
        hits = [mean_score(sets, f"hits_{px}px_percent") for px in (5, 2)]
        percents = [*hits, 100 * np.mean(states == source_states)]
        click.echo(f"{backend.name:18}" + "".join(f"{percent:11.2f}%" for percent in percents))


if __name__ == "__main__":
    main()
