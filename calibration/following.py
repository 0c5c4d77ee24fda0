"""Decides, from one sketch after another, how the skin around an eye has moved."""

import cmath
import math
from collections import deque
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibration.ball_fit import Look
from calibration.eyeball import EyeMap
from calibration.memory import Memory
from calibration.move import STILL, Move
from calibration.registration import Match, Skin
from calibration.shapes import BallFinder
from calibration.sketch import Sketch
from calibration.slip import Seen

# Other people's eyes score up to 0.3, and the same eye on another day 0.6 to 0.9.
MIN_SCORE, SURE_SCORE = 0.45, 0.58
MIN_LEAD = 0.06  # of a new place's score over the old one's
SEARCH_LEAD = 0.15  # after a larger change, the nearest match may be of the lids alone
# Of failed checks in quick succession, the first two search, and then every third.
FIRST_SEARCHES, SEARCH_EVERY, QUICK_S = 2, 3, 0.25
MIN_SECTOR_LEAD, MIN_SECTOR_SHARE = 0.2, 0.05
EXPRESSION_LEAD = 0.3  # a raised cheek that every side agrees with leads by up to a quarter
STRAINED_LEAD, SECTOR_NOISE = 0.2, 0.08
MAX_TURN_DEG, MAX_SCALE, MAX_SHIFT = 14.0, 1.22, 0.75  # the last in radii of the eyeball
# Real skin creeps by this much with no slip. Less is left alone.
MIN_SHIFT_DEG, MIN_STRAIN = 0.9, 0.025
OTHER_DAY, OTHER_DAY_DEG = 0.03, 1.8  # how much lower the skin then scores, and what that costs
OTHER_LIGHT = 1.4  # in light that differs by this factor, a lower score says half as much of that
UNLIKE_STRAIN = 0.4  # the false turn and scale that comes with a lower score
PLAIN_SHIFT_DEG, FAMILIAR_DEG = 6.0, 1.0
SIGHTS_A_GLANCE, KEPT_LOOKS, FADE_S = 10, 40, 15.0
AGREEMENT_DEG = 1.5
# What a correction leaves, of its own size and at least: the skin is not where the pupil is.
LEFT_SHARE, LEFT_DEG = 0.03, 0.8
NEW_GLANCE, MAX_GLANCES = 0.16, 30  # the first in radii


class Sight(NamedTuple):
    move: Move
    score: float
    pivot_px: complex
    time_s: float
    glance: int  # sights of one glance share their errors
    error_deg: float
    unfamiliar_deg: float  # the part of that which comes of a glance that is not remembered


class Follower:
    """`move` holds for the last sketch that `see` accepted."""

    def __init__(self, memory: Memory, radius_px: float, move: Move = STILL) -> None:
        self.skin, self.move = Skin(memory, radius_px), move
        self.measured = move  # the same, with what is too small to be believed left in
        self.jumps = 0  # how often the skin was found in a new place
        self.doubt_deg = 0.0  # what may be left of the slip, once the move is undone
        self._radius_px, self._usual_score = radius_px, memory.usual_score
        self._usual_light = memory.light
        self._remembered_px = self.skin.pupils_px
        self._sights: list[Sight] = []
        self._misses = 0  # in quick succession
        self._seen_s = -math.inf
        self._rumour: Move | None = None  # a new place that only one sketch has shown
        self._shapes = memory.shapes
        self.looks: deque[Look] = deque(maxlen=KEPT_LOOKS)  # since the last jump

    @property
    def sights(self) -> int:
        """How many the move rests on."""
        return len(self._sights)

    @property
    def has_rumour(self) -> bool:
        return self._rumour is not None

    @property
    def shift_px(self) -> complex:
        """Of the skin, where the pupil usually is."""
        return self.move(self.skin.centre_px) - self.skin.centre_px

    @property
    def error_deg(self) -> float:
        """What gaze may be off by for the fit, once the move is corrected."""
        left_deg = math.hypot(LEFT_DEG, LEFT_SHARE * self.degrees(self.shift_px))
        return math.hypot(self.doubt_deg, left_deg * (self.move != STILL))

    def see(self, sketch: Sketch, time_s: float) -> bool:
        """Whether the skin was recognised."""
        held = self.skin.compare(sketch, self.measured)
        rumour, self._rumour = self._rumour, None
        best = self._best_match(sketch, time_s, held, rumour)
        elsewhere = held.score < MIN_SCORE or self._moved_everywhere(held, best)
        if not self._within_reach(best.move) or best.score < MIN_SCORE:
            return False
        if elsewhere:
            if best.score < min(SURE_SCORE, 0.75 * self._usual_score):
                return False
            # A blink drags all the skin too, but not twice to the same place.
            pivot_px = self.skin.pivot_px(best)
            if not rumour or self.degrees(rumour(pivot_px) - best.move(pivot_px)) > AGREEMENT_DEG:
                self._rumour = best.move
                return False
            self._sights.clear()
            self.looks.clear()
            self.looks.extend(sketch.looks)
            self.jumps += 1
        sight = self._sight(sketch, best, time_s, 0 if elsewhere else held.score)
        alike = [n for n, it in enumerate(self._sights) if it.glance == sight.glance]
        if len(alike) >= SIGHTS_A_GLANCE:  # a stare must not push out what other glances showed
            del self._sights[alike[0]]
        self._sights.append(sight)
        self._conclude(time_s, sketch.light)
        # Skin that plainly prefers another place must not be remembered as lying in this one.
        if not elsewhere and self.sights > 2 and best.score - held.score < STRAINED_LEAD:
            self._learn(sketch)
        return True

    def seen(self, eye_map: EyeMap, alone: bool) -> Seen:
        """The eyeball's place is slow to find, and of no use for an eye that is `alone`."""
        if alone or self._ball_finder is None:
            return Seen(eye_map, self.move)
        located = self._ball_finder.locate(list(self.looks), self.move) if self.looks else None
        return Seen(eye_map, self.move, self._ball_finder.ball, located)

    def degrees(self, length_px: complex) -> float:
        return math.degrees(abs(length_px) / self._radius_px)

    @cached_property
    def _ball_finder(self) -> BallFinder | None:
        return BallFinder(self._shapes) if self._shapes else None

    def _best_match(self, sketch: Sketch, time_s: float, held: Match, rumour: Move | None) -> Match:
        """A search takes several times as long as all the rest, so a run of vain ones thins out."""
        if abs(time_s - self._seen_s) > QUICK_S:
            self._misses = 0
        best = self.skin.refine(sketch, rumour or self.measured)
        if rumour and best.score <= held.score:
            best, rumour = self.skin.refine(sketch, self.measured), None
        expected = self._sights[-1].score if self._sights else self._usual_score
        changed = max(best.score - held.score, expected - best.score) > SEARCH_LEAD
        doubtful = best.score < SURE_SCORE or (changed and not rumour)
        due = self._misses < FIRST_SEARCHES or self._misses % SEARCH_EVERY == 0
        if doubtful and (due or best.score >= MIN_SCORE):
            best = max(best, self.skin.search(sketch), key=lambda match: match.score)
        self._misses, self._seen_s = 0 if best.score >= MIN_SCORE else self._misses + 1, time_s
        return best

    def _moved_everywhere(self, held: Match, best: Match) -> bool:
        """A slip moves the skin on every side of the eye. A squint, a frown or speech does not."""
        if (lead := best.score - held.score) < MIN_LEAD:
            return False
        (before, held_shares), (after, best_shares) = map(self.skin.sectors, (held, best))
        counted = np.minimum(held_shares, best_shares) >= MIN_SECTOR_SHARE
        # A straight edge looks the same after a slip along it, so it need only look no worse.
        least = -SECTOR_NOISE if lead >= EXPRESSION_LEAD else MIN_SECTOR_LEAD * lead
        return bool(((after - before)[counted] >= least).all())

    def _within_reach(self, move: Move) -> bool:
        centre_px = self.skin.centre_px
        return (
            abs(move.turn_deg) <= MAX_TURN_DEG
            and 1 / MAX_SCALE <= move.scale <= MAX_SCALE
            and abs(move(centre_px) - centre_px) <= MAX_SHIFT * self._radius_px
        )

    def _sight(self, sketch: Sketch, best: Match, time_s: float, held_score: float) -> Sight:
        glance, apart_px = _nearest(self._remembered_px, best.move.undone()(sketch.pupil_px))
        unfamiliar_deg = 0.25 * self.degrees(apart_px)
        unlike_deg = 8 * max(self._usual_score - best.score, 0)
        # If only a part of the skin prefers another place, the face has changed its expression.
        strained_deg = 15 * max(best.score - held_score - MIN_LEAD, 0) if held_score else 0
        error_deg = math.hypot(0.5, unfamiliar_deg, unlike_deg, strained_deg)
        return Sight(*best[:2], self.skin.pivot_px(best), time_s, glance, error_deg, unfamiliar_deg)

    def _conclude(self, now_s: float, light: float) -> None:
        """Averages the sights, so that a long stare counts no more than a short one."""
        moves, *columns = zip(*self._sights, strict=True)
        scores, pivots_px, times_s, glances, errors_deg, unfamiliar_deg = map(np.array, columns)
        weights = np.exp(-abs(times_s - now_s) / FADE_S) / np.square(errors_deg)
        same = np.equal.outer(glances, glances)
        weights *= (same * weights).max(axis=1) / (same @ weights + 1e-30)
        error_deg, shares = weights.sum() ** -0.5, weights / weights.sum()
        pivot_px = complex(shares @ pivots_px)
        shift_px = complex(shares @ [move(pivot_px) for move in moves]) - pivot_px
        strain = complex(shares @ [cmath.log(move.factor) for move in moves])
        familiar = scores[unfamiliar_deg < FAMILIAR_DEG]
        unlike = max(self._usual_score - float(shares @ scores), 0)
        least_unlike = max(self._usual_score - familiar.max(), 0) if len(familiar) else 0
        if self._usual_light and light > 0:  # a dim picture is noisy, and a bright one washed out
            least_unlike /= 1 + math.log(light / self._usual_light, OTHER_LIGHT) ** 4
        shift_deg = self.degrees(shift_px)
        # Skin that matches as well as ever has probably not moved at all.
        floor_deg = max(MIN_SHIFT_DEG, error_deg) / (1 + (least_unlike / OTHER_DAY) ** 2)
        floor_deg = math.hypot(floor_deg, max(2 * (shares @ unfamiliar_deg - FAMILIAR_DEG), 0))
        kept_px = shift_px * _believed(shift_deg, floor_deg)
        # Once the headset has plainly moved, it has probably turned a little too.
        floor = math.hypot(
            MIN_STRAIN / (1 + (shift_deg / PLAIN_SHIFT_DEG) ** 2), UNLIKE_STRAIN * unlike
        )
        factor = cmath.exp(strain * _believed(abs(strain), floor))
        self.measured = Move.about(pivot_px, cmath.exp(strain), shift_px)
        self.move = Move.about(pivot_px, factor, kept_px) if kept_px or factor != 1 else STILL
        unlike_deg = OTHER_DAY_DEG * unlike / (unlike + OTHER_DAY)
        self.doubt_deg = math.hypot(error_deg / 2, self.degrees(shift_px - kept_px), unlike_deg)

    def _learn(self, sketch: Sketch) -> None:
        """Glances that the calibration never saw are recognised better the next time."""
        known_px = self.skin.pupils_px
        _, apart_px = _nearest(known_px, self.move.undone()(sketch.pupil_px))
        if apart_px > NEW_GLANCE * self._radius_px and len(known_px) < MAX_GLANCES:
            self.skin.learn(sketch, self.measured)


def _nearest(places_px: list[complex], place_px: complex) -> tuple[int, float]:
    """Its number, and how far away it is."""
    apart_px = [abs(it - place_px) for it in places_px]
    return apart_px.index(least_px := min(apart_px)), least_px


def _believed(size: float, floor: float) -> float:
    """The share to apply: none below the floor, and soon all of it, with no step between."""
    return 1 - (floor / size) ** 4 if size > floor else 0.0
