"""What the virtual wearer does, as pure functions of time.

Time is cut into slots whose random draws are seeded by their number, so any instant can be
computed without those before it. Directions are (right, down) in degrees from the marker.
"""

import math
import random
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.simulator.options import SimOptions
from edge.simulator.scene import word_deg
from edge.simulator.screen import reading_head_deg

FIXATION_S = 0.5
FIXATIONS_PER_GLANCE = 10
POINT_S = 1.5
HEAD_TURN_S = 0.25
NINE_POINTS = [(0, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0)]
REACH_DEG = np.array([18.0, 13.0])
LID_CLOSING_S, LID_SHUT_S, LID_OPENING_S = 0.06, 0.1, 0.12
BLINK_S = LID_CLOSING_S + LID_SHUT_S + LID_OPENING_S
SQUINT_S, SQUINT_ONSET_S = 1.5, 0.2


@dataclass(frozen=True, slots=True)
class Posture:
    head_deg: np.ndarray
    look_deg: np.ndarray
    in_saccade: bool
    on_marker: bool
    openness: float
    pupil_scale: float
    squint: float  # 1 is a full squint, and -1 a raised brow
    light: float


def posture(options: SimOptions, time_s: float) -> Posture:
    slot = math.floor(time_s / FIXATION_S)
    start, end = _fixation(options, slot - 1), _fixation(options, slot)
    amplitude_deg = math.dist(start, end)
    onset_s = FIXATION_S * (slot + 0.5 * _draws(options.wearer, "onset", slot)[0])
    progress = (time_s - onset_s) / (0.021 + 0.0022 * amplitude_deg)  # the main sequence
    look_deg = start + (end - start) * ease(progress)
    drift_deg = 0.05 * np.sin(np.array([3.1, 2.3]) * time_s)
    return Posture(
        head_deg=_head_deg(options, time_s),
        look_deg=look_deg + drift_deg,
        in_saccade=amplitude_deg > 0 and 0 < progress < 1,
        on_marker=not look_deg.any(),
        openness=_openness(options, time_s),
        pupil_scale=1 + 0.12 * math.sin(0.37 * time_s) + 0.05 * math.sin(1.9 * time_s),
        squint=_squint(options, time_s) if options.squint_s else 0.0,
        light=_light(options, time_s) if options.light_s else 1.0,
    )


def ease(progress: float) -> float:
    """The minimum-jerk path from 0 to 1."""
    p = min(max(progress, 0.0), 1.0)
    return p**3 * (10 - 15 * p + 6 * p * p)


def _fixation(options: SimOptions, slot: int) -> np.ndarray:
    if options.task == "read":
        return word_deg(options, slot)
    glancing = options.task == "sweep" and slot % FIXATIONS_PER_GLANCE == FIXATIONS_PER_GLANCE - 1
    if not glancing and options.task != "explore":
        return np.zeros(2)
    right, down = _draws(options.wearer, "fixation", slot)
    if glancing:
        return 9 * np.array([math.cos(math.tau * right), math.sin(math.tau * right)])
    return 0.8 * _reach_deg(options) * (2 * np.array([right, down]) - 1)


def _head_deg(options: SimOptions, time_s: float) -> np.ndarray:
    if options.task == "read":
        return reading_head_deg(time_s)
    if options.task == "points":
        slot, within_s = divmod(time_s, POINT_S)
        start, end = (np.array(NINE_POINTS[(int(slot) + back) % 9]) for back in (-1, 0))
        return -_reach_deg(options) * (start + (end - start) * ease(within_s / HEAD_TURN_S))
    sweep = _reach_deg(options) * np.sin(math.tau * time_s / np.array([4.7, 3.3]))
    return sweep if options.task == "sweep" else 0.15 * sweep


def _openness(options: SimOptions, time_s: float) -> float:
    slot, within_s = divmod(time_s, options.blink_s)
    since_s = within_s - (options.blink_s - BLINK_S) * _draws(options.wearer, "blink", int(slot))[0]
    reopened = ease((since_s - LID_CLOSING_S - LID_SHUT_S) / LID_OPENING_S)
    return 1 - ease(since_s / LID_CLOSING_S) + reopened


def _reach_deg(options: SimOptions) -> np.ndarray:
    return REACH_DEG * (options.reach_deg / REACH_DEG[0])


def _squint(options: SimOptions, time_s: float) -> float:
    slot, within_s = divmod(time_s, options.squint_s)
    lasting_s = min(SQUINT_S, options.squint_s)
    when, kind = _draws(options.wearer, "squint", int(slot))
    since_s = within_s - (options.squint_s - lasting_s) * when
    depth = ease(min(since_s, lasting_s - since_s) / SQUINT_ONSET_S)
    return depth if kind < 2 / 3 else -depth


def _light(options: SimOptions, time_s: float) -> float:
    return 0.6 + 0.7 * _draws(options.wearer, "light", math.floor(time_s / options.light_s))[0]


@lru_cache(maxsize=64)
def _draws(wearer: int, purpose: str, slot: int) -> tuple[float, float]:
    generator = random.Random(f"{wearer} {purpose} {slot}")
    return generator.random(), generator.random()
