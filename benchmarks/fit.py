"""How well the fit of the headset is checked and corrected: python -m benchmarks.fit"""

import cmath
import logging
import tempfile
import timeit
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np

from benchmarks.fit_cases import RATE_HZ, Player, Sitting, frames_of, knocked
from benchmarks.options import with_real_data
from edge.calibrating.settings import CalibrationSettings
from edge.pipeline.guard import Guard
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from firmware_bridge.sample import GazeSample, NoGaze

Rows = Iterator[tuple[str, str]]
WRONG_DEG = 3.0
BEFORE_S, AFTER_S, VIRTUAL_S = 2, 14, 8
SIZES = {"15 px, 10°, 10%": (15, 10, 0.1), "10 px, 5°, 5%": (10, 5, 0.05)}
STRANGERS = "pupil-core/reading/eye0.mp4", "videos/three-blinks.mp4", "videos/diy-5.mp4"


class Outcome(NamedTuple):
    """For each frame that is scored; NaN without gaze."""

    errors_deg: np.ndarray
    estimates_deg: np.ndarray

    @property
    def mean_deg(self) -> float:
        return float(np.nanmean(self.errors_deg)) if self.with_gaze else np.nan

    @property
    def with_gaze(self) -> float:
        return float(np.isfinite(self.errors_deg).mean())

    @property
    def wrong(self) -> float:
        return float((self.errors_deg > WRONG_DEG).mean())


class Bench:
    def __init__(self) -> None:
        self._outcomes: list[Outcome] = []

    def other_sittings(self, sittings: list[Sitting]) -> Rows:
        pairs = [(Player(a.calibration), b) for a, b in permutations(sittings, 2)]
        outcomes = [self._score(b, player.play(b.frames)) for player, b in pairs]
        each = ", ".join(f"{it.mean_deg:.2f}" for it in outcomes)
        yield "another recording's calibration", f"{_mean_deg(outcomes)} ({each})"
        yield "  with gaze, at least", f"{min(it.with_gaze for it in outcomes):.1%}"
        yield "  within twice the estimate", _within(outcomes)

    def undisturbed(self, sittings: list[Sitting]) -> Rows:
        outcomes = [self._score(it, Player(it.calibration).play(it.frames)) for it in sittings]
        for sitting, outcome in zip(sittings, outcomes, strict=True):
            unchecked = Player(sitting.calibration).without_check().play(sitting.frames)
            plain_deg = np.nanmean(sitting.errors_deg(unchecked))
            figures = f"{outcome.mean_deg:.2f}°, against {plain_deg:.2f}° with no check"
            yield "undisturbed", f"{figures}; gaze for {outcome.with_gaze:.1%}"

    def knocks(self, sittings: list[Sitting], count: int) -> Rows:
        """Each is of the full size, in a random direction. Half are there from the start."""
        rng = np.random.default_rng(0)
        for name, (shift_px, turn_deg, scale) in SIZES.items():
            outcomes, waits_s = [], []
            for number in range(count):
                sitting = sittings[number % len(sittings)]
                on_target = np.flatnonzero(sitting.on_target)
                at = rng.choice(on_target[on_target < on_target[-1] - AFTER_S * RATE_HZ])
                player, signs = Player(sitting.calibration), rng.choice((-1, 1), 2)
                player.play(sitting.frames[at - BEFORE_S * RATE_HZ * (number % 2) : at])
                frames = sitting.frames[at : at + AFTER_S * RATE_HZ]
                shift = cmath.rect(shift_px, rng.uniform(0, cmath.tau))
                samples = player.play(
                    knocked(frames, shift, signs[0] * turn_deg, 1 + signs[1] * scale)
                )
                outcomes.append(self._score(sitting, samples, at))
                waits_s.append(_withheld_s(samples, RATE_HZ))
            yield f"knocked by {name}", f"{_mean_deg(outcomes)}; back within {max(waits_s):.2f} s"
            yield "  the worst knock", f"{max(it.mean_deg for it in outcomes):.2f}°"
            yield "  valid and over 3° off, at most", f"{max(it.wrong for it in outcomes):.1%}"
            yield "  with gaze, at least", f"{min(it.with_gaze for it in outcomes):.1%}"

    def strangers(self, sittings: list[Sitting], data: Path) -> Rows:
        own, shares = sittings[0], []
        videos = [frames_of(data / name)[:300] for name in STRANGERS]
        videos.append([cv2.flip(frame, 1) for frame in sittings[1].frames[500:800]])
        first = int(own.on_target.argmax())
        for video in videos:
            frames = [
                cv2.resize(it, own.frames[0].shape[::-1], interpolation=cv2.INTER_AREA)
                for it in video
            ]
            for lead in (0, BEFORE_S * RATE_HZ):
                player = Player(own.calibration)
                player.play(own.frames[first : first + lead])
                shares.append(np.mean([sample.valid for sample in player.play(frames)]))
        yield "another eye: valid frames, at most", f"{max(shares):.1%}"

    def virtual(self, wearers: int, options: str) -> Rows:
        outcomes, waits_s = [], []
        for wearer in range(wearers):
            source = f"sim:wearer={wearer},eye_hz=30,scene_hz=15,{options}"
            with tempfile.TemporaryDirectory() as folder:
                settings = CalibrationSettings(folder=Path(folder))
                first = Rehearsal(VirtualHeadset(source), settings)
                first.perform("calibrate")
                headset = VirtualHeadset(f"{source},task=explore,seat=1,slip_s=0")
                second = Rehearsal(headset, settings)
                second.calibrator.select_wearer(first.keeper.wearer)
            samples = second.play(VIRTUAL_S)
            errors_deg = np.full(len(samples), np.nan)
            errors_deg[[sample.valid for sample in samples]] = headset.errors_deg(samples)
            outcomes.append(self._keep(errors_deg, samples))
            waits_s.append(_withheld_s(samples, 30))
        name = f"{wearers} virtual wearers, {options}"
        yield name, f"{_mean_deg(outcomes)}; gaze within {max(waits_s):.2f} s"
        yield "  the worst wearer", f"{max(it.mean_deg for it in outcomes):.2f}°"
        yield "  with gaze, at least", f"{min(it.with_gaze for it in outcomes):.1%}"
        yield "  within twice the estimate", _within(outcomes)

    def estimates(self) -> Rows:
        yield "all of these: within twice the estimate", _within(self._outcomes)

    def _score(self, sitting: Sitting, samples: list[GazeSample], first: int = 0) -> Outcome:
        scored = np.flatnonzero(sitting.on_target[first : first + len(samples)])
        return self._keep(sitting.errors_deg(samples, first)[scored], [samples[n] for n in scored])

    def _keep(self, errors_deg: np.ndarray, samples: list[GazeSample]) -> Outcome:
        self._outcomes.append(
            Outcome(errors_deg, np.array([it.error_deg for it in samples], float))
        )
        return self._outcomes[-1]


def guard_time(sitting: Sitting) -> Rows:
    player, first = Player(sitting.calibration), int(sitting.on_target.argmax())
    player.play(sitting.frames[first : first + AFTER_S * RATE_HZ])
    glimpses = player.keeper.wearing.seats["right"].glimpses
    assert glimpses
    guard, frame = Guard(glimpses), sitting.frames[first]
    seconds = min(timeit.repeat(lambda: guard.passes(frame), number=100, repeat=20))
    yield "the guard's look at a frame", f"{seconds * 1e4:.0f} µs"


def _withheld_s(samples: list[GazeSample], rate_hz: float) -> float:
    """How long a pupil was seen before gaze came, or came back after the knock was noticed."""
    withheld = [sample.reason in (NoGaze.UNCHECKED, NoGaze.MISFIT) for sample in samples]
    noticed = withheld.index(True) if any(withheld) else 0
    back = next((n for n in range(noticed, len(samples)) if samples[n].valid), None)
    return np.inf if back is None else sum(withheld[:back]) / rate_hz


def _mean_deg(outcomes: list[Outcome]) -> str:
    return f"{np.mean([outcome.mean_deg for outcome in outcomes]):.2f}°"


def _within(outcomes: list[Outcome]) -> str:
    errors_deg, estimates_deg = map(np.concatenate, zip(*outcomes, strict=True))
    share = np.mean((errors_deg <= 2 * estimates_deg)[np.isfinite(errors_deg)])
    return f"{share:.1%}, of {np.nanmean(estimates_deg):.2f}° on average"


@click.command()
@with_real_data
@click.option("--knocks", default=12, show_default=True, help="Of each size.")
@click.option("--wearers", default=20, show_default=True, help="Virtual ones, of each kind.")
def main(data: Path | None, knocks: int, wearers: int) -> None:
    """Prints the error of gaze after a headset is put on again or knocked."""
    logging.disable(logging.WARNING)
    bench, parts = Bench(), []
    if data:
        sittings = [Sitting.read(it.parent) for it in sorted(data.glob("nine-point/*/eye.avi"))]
        parts += [
            bench.other_sittings(sittings),
            bench.undisturbed(sittings),
            bench.knocks(sittings, knocks),
            bench.strangers(sittings, data),
            guard_time(sittings[0]),
        ]
    parts += [bench.virtual(wearers, f"realistic={level}") for level in (0, 1) if wearers]
    for part in (*parts, bench.estimates()):
        for case, figures in part:
            click.echo(f"{case:42}{figures}")


if __name__ == "__main__":
    main()
