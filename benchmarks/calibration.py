"""Calibration accuracy: python -m benchmarks.calibration [--data FOLDER]"""

import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from benchmarks.options import with_real_data
from calibration import fit
from calibration.mapper import GazeMapper
from calibration.model import Calibration
from calibration.pairs import Pairs
from calibration.refusal import Refused
from edge.calibrating.files import load_lens, read_pairs
from edge.calibrating.markers import MarkerFinder
from edge.calibrating.settings import CalibrationSettings
from edge.files.images import list_images, read_grey
from edge.pipeline.rig import Headset
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from edge.sources.target_pairs import track_targets

Rows = Iterator[tuple[str, str]]
SCORED_S = 5
VIRTUAL = [(0, 0), (1, 40), (2, 80)]  # each wearer, and the scene camera's delay


def nine_point(folder: Path) -> Rows:
    lens = load_lens(folder / "scene.json")
    sessions = [folder / str(number) for number in (1, 2, 3)]
    tracked = [track_targets(Headset(), [s / "eye.avi"], s / "targets.csv", None) for s in sessions]
    made = [fit.calibrate(pairs, lens, views) for pairs, views, *_ in tracked]
    accuracies = [c.quality.accuracy_deg for c in made if c.quality]
    yield "nine-point 1..3, each target left out", _degrees(accuracies)

    def error_deg(calibration: Calibration, rows: Pairs) -> float | None:
        return fit.validate(calibration, {"right": rows}).accuracy_deg

    with_look, without = [], []
    for earlier, (later, *_) in zip(made, tracked[1:], strict=False):
        rows = later["right"]
        centre = (rows.target_px == np.median(rows.target_px, axis=0)).all(axis=1)
        with_look.append(error_deg(fit.recentre(earlier, {"right": rows[centre]}), rows[~centre]))
        without.append(error_deg(earlier, rows[~centre]))
    yield "nine-point 1→2, 2→3, after one look", _degrees(with_look)
    yield "  without the look", _degrees(without)


def pair_files(folder: Path) -> Rows:
    for session in sorted(folder.iterdir()):
        scene, later = session / "scene.json", session / "validation.csv"
        lens = load_lens(scene) if scene.exists() else None
        try:
            calibration = fit.calibrate(read_pairs(session / "pairs.csv"), lens)
        except Refused as refusal:
            yield f"pairs/{session.name}", f"refused: {refusal.cause}"
            continue
        assert calibration.quality is not None
        verdict = f"accepted, {_degrees([calibration.quality.accuracy_deg])} with a target left out"
        yield f"pairs/{session.name}", verdict
        if later.exists():
            quality = fit.validate(calibration, read_pairs(later))
            share = f"gaze for {1 - quality.data_loss:.1%}"
            yield "  on validation.csv", f"{_degrees([quality.accuracy_deg])}, {share}"


def markers(folder: Path) -> Rows:
    counts = [len(MarkerFinder().tags(read_grey(path))) for path in list_images(folder)]
    yield "markers, tags found in each photo", ", ".join(map(str, counts))


def virtual() -> Rows:
    """Calibrates by a sweep, then scores free viewing against the truth, all through images."""
    steady = []
    for wearer, delay_ms in VIRTUAL:
        source = f"sim:wearer={wearer},delay_ms={delay_ms}"
        with tempfile.TemporaryDirectory() as folder:
            rig = Rehearsal(VirtualHeadset(source), CalibrationSettings(folder=Path(folder)))
            result = rig.perform("calibrate")
        if rig.keeper.in_force is None:
            raise RuntimeError(f"wearer {wearer} was refused: {result['message']}")
        mapper = GazeMapper(rig.keeper.in_force)
        rig.headset = VirtualHeadset(f"{source},task=explore")
        samples = rig.play(SCORED_S)
        steady.append(rig.headset.errors_deg(samples).mean())
    yield "virtual wearers 0..2, ten-second sweep", _degrees(steady)
    both = next(sample for sample in samples if sample.valid)
    seconds = min(timeit.repeat(lambda: mapper.map(both.left, both.right), number=1000, repeat=20))
    yield "mapping both eyes to gaze", f"{seconds * 1e3:.1f} µs"


def _degrees(values: list) -> str:
    listed = ", ".join(f"{value:.2f}°" for value in values)
    return f"{listed} (mean {np.mean(values):.2f}°)" if len(values) > 1 else listed


@click.command()
@with_real_data
def main(data: Path | None) -> None:
    """Prints the accuracy of calibration and recentring."""
    parts = [virtual()]
    if data:
        parts[:0] = (
            nine_point(data / "nine-point"),
            pair_files(data / "pairs"),
            markers(data / "markers"),
        )
    for part in parts:
        for case, figures in part:
            click.echo(f"{case:42}{figures}")


if __name__ == "__main__":
    main()
