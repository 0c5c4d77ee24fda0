"""Gaze after one look straight ahead, with no scene and no targets: python -m benchmarks.vr

Each virtual wearer looks about for ten seconds, looks ahead, and is then scored on twenty seconds
of glances out to 20 degrees. The eyes are drawn and tracked, unless --true-pupils is given.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.table import format_table
from calibration.lens import angles_deg, unit
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.told import FORWARD_LENS
from edge.simulator.behaviour import Posture
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from firmware_bridge.sample import EYES, Eye, EyeSample, EyeState, GazeSample

ABOUT = "task=explore,reach_deg=25"  # glances reach 80% of it


class Follower(VirtualHeadset):
    """A wearer who looks at `point_mm`, which counts from between the eyes."""

    def __init__(self, source: str = "sim:") -> None:
        super().__init__(source)
        self.point_mm: Sequence[float] = (0, 0, 2000)
        self._middle_mm = np.mean([self._eyeballs[eye].centre for eye in EYES], axis=0)

    def _target(self, now: Posture) -> np.ndarray:
        return self._middle_mm + self.point_mm


def in_head(headset: VirtualHeadset, time_s: float) -> np.ndarray:
    """What the wearer looks at, from between the eyes."""
    middle_mm = np.mean([headset.eye_truth(eye, 0).origin_mm for eye in EYES], axis=0)
    return headset.truth(time_s).point_mm - middle_mm


def errors_deg(headset: VirtualHeadset, samples: list[GazeSample]) -> np.ndarray:
    valid = [sample for sample in samples if sample.valid]
    rays = FORWARD_LENS.rays(np.array([(sample.gaze_x, sample.gaze_y) for sample in valid]))
    points_mm = [in_head(headset, headset.time_s(sample.capture_ns)) for sample in valid]
    return angles_deg(rays, unit(np.array(points_mm)))


def without_scene(headset: VirtualHeadset, folder: Path, true_pupils: bool) -> Rehearsal:
    def see(eye: Eye, time_s: float) -> EyeSample:
        if rehearsal.headset.truth(time_s).openness < 0.5:
            return EyeSample(EyeState.CLOSED)
        truth = rehearsal.headset.eye_truth(eye, time_s)
        return EyeSample(EyeState.OPEN, *truth.pupil, 1.0, iris_px=truth.iris[2])

    settings = CalibrationSettings(folder=folder, slippage=not true_pupils)
    rehearsal = Rehearsal(headset, settings, see if true_pupils else None, False)
    return rehearsal


def after_one_look(wearer: str, true_pupils: bool, scored_s: float = 20) -> tuple[float, ...]:
    """The mean error, its 95th percentile, and the share of samples with gaze."""
    with tempfile.TemporaryDirectory() as folder:
        about = VirtualHeadset(f"{wearer},{ABOUT}")
        rehearsal = without_scene(about, Path(folder), true_pupils)
        rehearsal.play(10)
        rehearsal.headset = Follower(wearer)
        if not (result := rehearsal.perform("recentre"))["ok"]:
            raise ValueError(result["message"])
        rehearsal.headset = about
        errors = errors_deg(about, samples := rehearsal.play(scored_s))
    return float(errors.mean()), float(np.quantile(errors, 0.95)), len(errors) / len(samples)


@click.command(help=__doc__)
@click.option("--wearers", type=click.IntRange(1), default=8)
@click.option("--true-pupils", is_flag=True)
def main(wearers: int, true_pupils: bool) -> None:
    rows: list[list[object]] = [["", "mean °", "worst wearer °", "p95 °", "with gaze %"]]
    for name, realistic in ("level cameras", 0), ("cameras rolled by up to 15°", 1):
        sources = (f"sim:wearer={n},eye_hz=30,realistic={realistic}" for n in range(wearers))
        means, tails, shares = np.transpose([after_one_look(it, true_pupils) for it in sources])
        rows.append([name, means.mean(), means.max(), tails.mean(), 100 * shares.mean()])
    click.echo(format_table(rows, decimals=2))


if __name__ == "__main__":
    main()
