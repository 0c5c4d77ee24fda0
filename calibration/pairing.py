"""From an eye's trace and a marker's trace, each on its own camera's times, to pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from calibration.eyeball import EyeMap, fit_eye, residuals_deg
from calibration.fit import TOLERANCE_DEG
from calibration.lens import Lens, angles_deg, directions_deg
from calibration.model import Calibration, Eye
from calibration.pairs import JUMP_DEG, Pairs, groups
from calibration.refusal import MIN_FOLLOWED_SHARE, Refused

MAX_GAP_S = 0.15  # in the marker's trace, that may be bridged
MAX_PURSUIT_DEG_S = 80.0
REACTION_S = 0.4  # for the eye to reach a marker that has jumped
BLINK_S, BLINK_MARGIN_S = 0.08, 0.05  # the lid displaces the pupil on its way down and up
SACCADE_DEG, SACCADE_S = 1.5, 0.04  # a move against the marker, and the time that it takes
MAX_GLANCE_S = 1.2
DELAYS_S = np.arange(-0.1, 0.2501, 0.002)
MIN_TIMING_S = 2.5  # a shorter path does not turn back, and so cannot show a delay
MIN_SAMPLES = 10
ROUGH_SAMPLES = 80
BRIEF_S = 8.0


@dataclass(frozen=True)
class Trace:
    """Positions in time order. A pupil that was not found is NaN; a marker is left out."""

    time_s: np.ndarray  # (n,)
    position_px: np.ndarray  # (n, 2)
    confidence: np.ndarray  # (n,)

    def at(self, time_s: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(time_s, self.time_s, v) for v in self.position_px.T])


def pair_traces(
    eyes: Mapping[Eye, Trace],
    marker: Trace,
    lens: Lens,
    current: Calibration | None,
    swept: bool,
    keep_glances: bool = False,
) -> tuple[dict[Eye, Pairs], float]:
    """The pairs, and how late the scene camera's times are against the eyes', in seconds.

    Samples taken while the marker was unseen or had just jumped are left out. Blinks, saccades
    and brief glances away stay, with confidence 0, so that they count as data loss. They
    are found with the current calibration or, without one, with a rough fit. A single look is too
    brief to tell a glance from the look itself, and must `keep_glances`.
    """
    if len(marker.time_s) < 2:
        raise _marker_not_seen()
    maps, known_s = (current.eyes, current.scene_delay_s) if current else ({}, 0.0)
    jump_deg = np.inf if swept else JUMP_DEG

    def pairs_at(delay_s: float) -> dict[Eye, Pairs]:
        found = {
            eye: _paired(trace, marker, lens, delay_s, jump_deg) for eye, trace in eyes.items()
        }
        if not any(found.values()):
            raise _marker_not_seen()
        return {
            e: _without_blinks(rows)
            if keep_glances
            else _without_lapses(rows, lens, maps.get(e), jump_deg)
            for e, rows in found.items()
            if rows
        }

    pairs = pairs_at(known_s)
    delay_s = _delay_s(list(pairs.values()), marker, lens, known_s)
    return pairs if delay_s == known_s else pairs_at(delay_s), delay_s


def _marker_not_seen() -> Refused:
    return Refused(
        "marker_not_seen",
        "the scene camera did not hold it in view; bring it nearer, light it, and move more slowly",
    )


def _paired(eye: Trace, marker: Trace, lens: Lens, delay_s: float, jump_deg: float) -> Pairs:
    rays, gaps_s = lens.rays(marker.position_px), np.diff(marker.time_s)
    steps_deg = angles_deg(rays[1:], rays[:-1])
    jumped = (steps_deg > jump_deg) | (steps_deg > np.maximum(MAX_PURSUIT_DEG_S * gaps_s, 2))
    bridged = ~jumped & (gaps_s <= max(MAX_GAP_S, 2.5 * float(np.median(gaps_s))))
    arrived_s = np.maximum.accumulate(np.where(jumped, marker.time_s[1:], marker.time_s[0]))

    time_s = eye.time_s + delay_s
    step = np.searchsorted(marker.time_s, time_s).clip(1, len(gaps_s)) - 1
    kept = bridged[step] & (time_s >= arrived_s[step] + REACTION_S) & (time_s <= marker.time_s[-1])
    return Pairs(eye.time_s, eye.position_px, eye.confidence, marker.at(time_s))[kept]


def _without_blinks(rows: Pairs) -> Pairs:
    blinking = _near_blinks(rows.time_s, np.flatnonzero(rows.seen))
    return replace(rows, confidence=np.where(blinking, 0, rows.confidence))


def _without_lapses(rows: Pairs, lens: Lens, eye: EyeMap | None, jump_deg: float) -> Pairs:
    seen = np.flatnonzero(rows.seen)
    if len(seen) < MIN_SAMPLES:
        return rows
    lapse = _near_blinks(rows.time_s, seen)
    pupil_px, rays = rows.pupil_px[seen], lens.rays(rows.target_px[seen])
    eye = eye or _rough_map(pupil_px, rays, brief=np.ptp(rows.time_s) < BRIEF_S)
    offsets_deg = directions_deg(eye.rays(pupil_px)) - directions_deg(rays)
    jumps = np.r_[0, angles_deg(rays[1:], rays[:-1]) > jump_deg].cumsum()
    away = np.concatenate(
        [_off_marker(rows.time_s[seen[run]], offsets_deg[run]) for run in groups(jumps)]
    )
    if away.mean() <= 1 - MIN_FOLLOWED_SHARE:  # more is no lapse, and the fit must see it
        lapse[seen[away]] = True
    return replace(rows, confidence=np.where(lapse, 0, rows.confidence))


def _rough_map(pupil_px: np.ndarray, rays: np.ndarray, brief: bool) -> EyeMap:
    """A brief path lets a map bend to a glance. One made without it fits the rest far better."""
    some = np.linspace(0, len(rays) - 1, ROUGH_SAMPLES).astype(int)

    def fitted(rows: np.ndarray, handicap: float = 1) -> tuple[float, EyeMap]:
        eye = fit_eye(pupil_px[rows], rays[rows], TOLERANCE_DEG)
        return handicap * float(np.median(residuals_deg(eye, pupil_px[some], rays[some]))), eye

    quarter = ROUGH_SAMPLES // 4
    starts = range(0, ROUGH_SAMPLES - quarter + 1, quarter // 2) if brief else ()
    partial = (fitted(np.delete(some, np.s_[n : n + quarter]), handicap=1.5) for n in starts)
    return min([fitted(some), *partial], key=lambda fit: fit[0])[1]


def _near_blinks(time_s: np.ndarray, seen: np.ndarray) -> np.ndarray:
    near = np.zeros(len(time_s), bool)
    for gap in np.flatnonzero(np.diff(seen) > 1):
        shut_s, open_s = time_s[seen[gap] + 1], time_s[seen[gap + 1]]
        if open_s - shut_s >= BLINK_S:
            first, last = np.searchsorted(
                time_s, [shut_s - BLINK_MARGIN_S, open_s + BLINK_MARGIN_S]
            )
            near[first:last] = True
    return near


def _off_marker(time_s: np.ndarray, offsets_deg: np.ndarray) -> np.ndarray:
    """Saccades, and short rests between them away from where the eye otherwise is.

    Neither an error that lasts nor a single stray pupil is marked, so both stay in the accuracy.
    """
    count = len(time_s)
    if count < MIN_SAMPLES:
        return np.zeros(count, bool)
    neighbours = (np.arange(count)[:, None] + np.arange(-2, 3)).clip(0, count - 1)
    steady_deg = np.median(offsets_deg[neighbours], axis=1)
    reach = max(round(SACCADE_S / 2 / np.median(np.diff(time_s))), 1)
    before, after = ((np.arange(count) + shift).clip(0, count - 1) for shift in (-reach, reach))
    away = np.linalg.norm(steady_deg[after] - steady_deg[before], axis=1) > SACCADE_DEG
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(away)) + 1), count]):
        start_s, end_s = time_s[first], time_s[end - 1]
        if not away[first] and end_s - start_s < MAX_GLANCE_S:
            around = slice(*np.searchsorted(time_s, [start_s - MAX_GLANCE_S, end_s + MAX_GLANCE_S]))
            apart = np.median(steady_deg[first:end], axis=0) - np.median(steady_deg[around], axis=0)
            away[first:end] = np.hypot(*apart) > TOLERANCE_DEG
    return away


def _delay_s(eyes: list[Pairs], marker: Trace, lens: Lens, known_s: float) -> float:
    """The delay at which a smooth function of the pupil best predicts the marker."""
    turning = replace(marker, position_px=directions_deg(lens.rays(marker.position_px)))
    costs = np.zeros(len(DELAYS_S))
    for rows in eyes:
        rows = rows[rows.seen]
        if len(rows) < 4 * MIN_SAMPLES or np.ptp(rows.time_s) < MIN_TIMING_S:
            continue
        x, y = ((rows.pupil_px - rows.pupil_px.mean(axis=0)) / (rows.pupil_px.std() + 1e-9)).T
        terms = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])
        solver = np.linalg.pinv(terms)
        for index, delay_s in enumerate(DELAYS_S):
            targets_deg = turning.at(rows.time_s + delay_s)
            misses_deg = np.linalg.norm(terms @ (solver @ targets_deg) - targets_deg, axis=1)
            costs[index] += np.minimum(misses_deg, TOLERANCE_DEG).mean()
    # A still marker, or steady circles, fit every delay alike: then the known one stays.
    best, known = costs.argmin(), abs(DELAYS_S - known_s).argmin()
    return round(float(DELAYS_S[best]), 3) if costs[best] < 0.9 * costs[known] else known_s
