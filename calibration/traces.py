"""An eye's speed and its cleaned pupil size, from arrays over time in which NaN is unknown."""

import numpy as np

GAP_STEPS = 3.5  # usual steps between frames; no difference is taken across a longer one
BLINK_S = 0.04  # a shorter loss is a frame or two of glare, and has no edges
BEFORE_BLINK_S, AFTER_BLINK_S = 0.1, 0.15
LONGEST_FILLED_S = 1.0
JUMP_MADS, LEAST_JUMP = 16, 0.02  # the latter as a share of the size


def speeds_deg_s(
    time_s: np.ndarray, yaw_deg: np.ndarray, pitch_deg: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rates of yaw and pitch and the axis's own speed, between each frame's two neighbours."""
    rates = np.full((2, len(time_s)), np.nan, np.float32)
    if len(time_s) > 2:
        spans_s = time_s[2:] - time_s[:-2]
        whole = (spans_s < GAP_STEPS * np.median(spans_s) / 2) & np.isfinite(yaw_deg[1:-1])
        for rate, angle_deg in zip(rates, (yaw_deg, pitch_deg), strict=True):
            rate[1:-1] = np.where(whole, (angle_deg[2:] - angle_deg[:-2]) / spans_s, np.nan)
    return rates[0], rates[1], np.hypot(rates[0] * np.cos(np.radians(pitch_deg)), rates[1])


def cleaned(
    time_s: np.ndarray, sizes: np.ndarray, clear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sizes without blinks, their edges and sudden jumps, and where a gap was filled by a line.

    It follows Kret and Sjak-Shie 2019, "Preprocessing pupil size data".
    """
    rows = np.flatnonzero(clear & (sizes > 0))
    if len(rows) > 2:
        rows = rows[~(_near_blinks(time_s, rows) | _jumps(sizes[rows]))]
    if not len(rows):
        return np.full_like(sizes, np.nan), np.zeros(len(sizes), bool)
    kept_s = time_s[rows]
    line = np.interp(time_s, kept_s, sizes[rows], np.nan, np.nan).astype(sizes.dtype)
    filled = np.isfinite(line)
    filled[rows] = False
    after = kept_s.searchsorted(time_s[filled])
    line[np.flatnonzero(filled)[kept_s[after] - kept_s[after - 1] > LONGEST_FILLED_S]] = np.nan
    return line, filled & np.isfinite(line)


def _near_blinks(time_s: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of the `rows` that have a pupil."""
    seen_s, step_s = time_s[rows], np.median(np.diff(time_s))
    ends_s = np.r_[time_s[0] - step_s, seen_s, time_s[-1] + step_s]
    gaps = np.flatnonzero(np.diff(ends_s) > BLINK_S + step_s)
    closed_s, opened_s = np.r_[ends_s[gaps], np.inf], np.r_[-np.inf, ends_s[gaps + 1]]
    following = closed_s.searchsorted(seen_s)
    return (closed_s[following] - seen_s < BEFORE_BLINK_S) | (
        seen_s - opened_s[following] < AFTER_BLINK_S
    )


def _jumps(sizes: np.ndarray) -> np.ndarray:
    steps = abs(np.diff(np.log(sizes)))
    usual = np.median(steps)
    sudden = steps > max(usual + JUMP_MADS * np.median(abs(steps - usual)), LEAST_JUMP)
    return np.r_[sudden, False] | np.r_[False, sudden]
