"""The default tracker on real video, beside its peers: python -m benchmarks.tracking $GAZED_DATA"""

from contextlib import closing
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.peers import Detect, open_peers, time_beside
from benchmarks.table import format_table
from edge import EyeTracker
from edge.files.tables import read_table
from edge.inference.backends import choose_backend, on_cpu
from edge.inference.precisions import precisions_of
from edge.labels.eye_scores import jitter_px
from edge.models.manifest import EYE_MODELS
from edge.sources.footage import open_footage

TIMED = (
    "nine-point/1/eye.avi",
    "videos/three-blinks.mp4",
    "videos/large-pupil.mp4",
    "videos/diy-3.mp4",
)
CLOSURE_MARGIN = 8  # frames


def frames_of(video: Path) -> list[np.ndarray]:
    with open_footage(video) as shots:
        return [shot.pixels for shot in shots if shot.pixels is not None]


def steadiness(folder: Path, models: Path | None, detector2d: Detect) -> list[object]:
    frames = frames_of(folder / "eye.avi")
    targets = read_table(folder / "targets.csv", ["first_frame", "last_frame"])
    spans = list(zip(targets.integers("first_frame"), targets.integers("last_frame"), strict=True))
    found = {}
    for stills in (False, True):
        with closing(EyeTracker(models=models, stills=stills)) as tracker:
            found[stills] = [tracker.track(pixels) for pixels in frames]
    jitters = [
        float(np.median([jitter_px(eyes[first : last + 1]) for first, last in spans]))
        for eyes in found.values()
    ]
    # The closures have no labels, so a peer marks them: it sees no pupil for a while either side.
    seen = [detector2d(pixels)["confidence"] > 0.6 for pixels in frames]
    closed = np.flatnonzero(np.convolve(seen, np.ones(2 * CLOSURE_MARGIN + 1), "same") == 0)
    false_pupils = sum(found[False][index].x is not None for index in closed)
    return [folder.name, *jitters, f"{false_pupils} of {len(closed)}"]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--models", type=Path)
@click.option("--fp32", is_flag=True, help="Time that, not the precision that suits this CPU.")
def main(data: Path, models: Path | None, fp32: bool) -> None:
    cv2.setNumThreads(1)
    if fp32:
        backend = choose_backend("onnxruntime", models)
    else:
        backend = on_cpu(precisions_of(models or EYE_MODELS))
    click.echo(backend.name)
    times = {video: time_beside(open_peers(), backend, frames_of(data / video)) for video in TIMED}
    for figure in ("mean_ms", "p99_ms"):
        rows: list[list[object]] = [[figure, *times[TIMED[0]], "÷ Detector2D", "÷ PuReST"]]
        for video, detectors in times.items():
            ours, *theirs = (each[figure] for each in detectors.values())
            rows.append([video, ours, *theirs, *(ours / each for each in theirs)])
        click.echo(format_table(rows, decimals=3) + "\n")
    rows = [["nine-point", "jitter, px", "with --stills", "pupils in long closures"]]
    for folder in sorted(data.glob("nine-point/*/eye.avi")):
        rows.append(steadiness(folder.parent, models, open_peers()["Detector2D"]))
    click.echo(format_table(rows, decimals=3))


if __name__ == "__main__":
    main()
