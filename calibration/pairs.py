"""Pupil positions paired with target positions, and their division into targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibration.lens import Lens, angles_deg, directions_deg, unit
from calibration.mapper import MIN_CONFIDENCE
from calibration.model import Eye
from calibration.refusal import Refused

JUMP_DEG = 4.5  # a marker that wobbles or is swept moves less than this between samples
HOLD_S = 0.3  # a position repeated exactly for this long is a target, however near the next
SAME_PLACE_DEG = 1.0
SWEEP_DEG = 10.0  # a run that wanders further is a sweep
SWEEP_BLOCK_S, MAX_SWEEP_BLOCKS = 1.0, 30
KNOT_S, MAX_KNOTS = 0.15, 300  # more would add time, but no accuracy
MIN_KNOT_SHARE = 0.2  # the few pupils of a target that is mostly unseen are often false
MAX_TARGETS = 1000


@dataclass(frozen=True)
class Pairs:
    """One eye's samples. A pupil that was not found is NaN."""

    time_s: np.ndarray  # (n,)
    pupil_px: np.ndarray  # (n, 2)
    confidence: np.ndarray  # (n,)
    target_px: np.ndarray  # (n, 2)

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: Any) -> "Pairs":
        return Pairs(*(column[rows] for column in vars(self).values()))

    @property
    def seen(self) -> np.ndarray:
        return (self.confidence >= MIN_CONFIDENCE) & np.isfinite(self.pupil_px).all(axis=1)


@dataclass(frozen=True)
class Knots:
    """What a map is fitted to: medians over each target, or over moments of a sweep."""

    pupil_px: np.ndarray
    rays: np.ndarray
    target: np.ndarray


class Session:
    """Both eyes' pairs on one time line, with each instant given to a target.

    Pairs that are known to be `swept` are cut by time alone, since a gap would pass for a jump.
    """

    def __init__(self, pairs: Mapping[Eye, Pairs], lens: Lens, swept: bool = False) -> None:
        self.pairs = {
            eye: rows[rows.time_s.argsort(kind="stable")] for eye, rows in pairs.items() if rows
        }
        times_s = np.concatenate([rows.time_s for rows in self.pairs.values()])
        self.time_s, firsts = np.unique(times_s, return_index=True)
        self.target_px = np.concatenate([rows.target_px for rows in self.pairs.values()])[firsts]
        self.rays = lens.rays(self.target_px)
        runs = [np.arange(len(firsts))] if swept else _runs(self.time_s, self.rays)
        self.target, self._knot, self.swept = _divide(self.time_s, self.rays, runs)
        self.target_count = int(self.target.max()) + 1

    def knots(self, eye: Eye) -> Knots:
        rows = self.pairs[eye]
        instants, seen = np.searchsorted(self.time_s, rows.time_s), rows.seen
        kept = [
            group[seen[group]]
            for group in _thinned(groups(self._knot[instants]))
            if seen[group].mean() >= MIN_KNOT_SHARE
        ]
        return Knots(
            _medians(rows.pupil_px, kept),
            unit(_medians(self.rays[instants], kept)),
            np.array([self.target[instants[group[0]]] for group in kept], int),
        )

    def target_rays(self) -> np.ndarray:
        """One for each knot, whether or not a pupil was seen."""
        return unit(_medians(self.rays, _thinned(groups(self._knot))))


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The indices of each label, in order."""
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _medians(values: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    found = [np.median(values[part], axis=0) for part in parts]
    return np.reshape(found, (len(parts), values.shape[1]))


def _thinned(knots: list[np.ndarray]) -> list[np.ndarray]:
    return knots[:: len(knots) // MAX_KNOTS + 1]


def _divide(time_s: np.ndarray, rays: np.ndarray, runs: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Each instant's target, knot, and whether it is swept. Visits to one place are one target."""
    target, knot = np.zeros((2, len(time_s)), int)
    places = np.empty((0, 3))  # NaN for a block of a sweep
    for run in runs:
        if np.hypot(*np.ptp(directions_deg(rays[run]), axis=0)) > SWEEP_DEG:
            elapsed_s = time_s[run] - time_s[run[0]]
            count = int(np.clip(elapsed_s[-1] / SWEEP_BLOCK_S, 1, MAX_SWEEP_BLOCKS) + 0.5)
            progress = np.minimum(elapsed_s / elapsed_s[-1], 1 - 1e-9)
            per_block = int(elapsed_s[-1] / count / KNOT_S) + 1
            moments = (progress * count * per_block).astype(int)
            target[run] = len(places) + moments // per_block
            places = np.vstack([places, np.full((count, 3), np.nan)])
        else:
            place, moments = unit(np.median(rays[run], axis=0)), np.zeros(len(run), int)
            near = np.flatnonzero(angles_deg(places, place) < SAME_PLACE_DEG)
            target[run] = near[0] if near.size else len(places)
            places = places if near.size else np.vstack([places, place])
        knot[run] = knot[run[0] - 1] + 1 + moments
    return np.unique(target, return_inverse=True)[1], knot, np.isnan(places[target, 0])


def _runs(time_s: np.ndarray, rays: np.ndarray) -> list[np.ndarray]:
    steps_deg = angles_deg(rays[1:], rays[:-1])
    moves = np.flatnonzero(steps_deg) + 1
    held = time_s[np.r_[moves, len(rays)] - 1] - time_s[np.r_[0, moves]] >= HOLD_S
    jumps = moves[(steps_deg[moves - 1] > JUMP_DEG) | (held[:-1] & held[1:])]
    if len(jumps) >= MAX_TARGETS:
        raise Refused(
            "too_many_targets",
            f"the target jumps {len(jumps)} times, and the limit is {MAX_TARGETS}; check that "
            "the times and positions are those of one marker",
        )
    return np.split(np.arange(len(rays)), jumps)
