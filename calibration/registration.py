"""Finds where the remembered skin lies in a new sketch.

Alignment is that of Lucas and Kanade (1981), for a shift, turn and scale, with robust weights.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from calibration.finder import SkinFinder
from calibration.glances import POINTS_TO_CELLS, Expected, Glances
from calibration.memory import Memory
from calibration.move import Move
from calibration.sketch import Sketch, blurred, inside, pulled

OUTLIER = 0.6  # a mean squared difference in detail, at which a patch counts a quarter
FAINTEST = 0.25  # a sum of squared detail, below which a match fades to nothing
SETTLED, SAME_PLACE = 0.06, 0.16  # in cells
ROUNDS, STEPS = 3, 4  # each round works out anew what to expect
HOPELESS = 0.25  # a score that ends the rounds
USUAL_GAIN, MOST_GAIN = 1.5, 4.0  # noise steepens the slopes, so that a plain step falls short
SECTORS = 6
_STEADYING = np.eye(4, dtype=np.float32) * FAINTEST / OUTLIER**2


class Match(NamedTuple):
    move: Move  # of the skin, in the eye image
    score: float  # a weighted correlation, at most 1
    products: np.ndarray  # (3, points): seen times expected, and the square of each


class Skin:
    """A memory's glances, and their place in the eye image."""

    def __init__(self, memory: Memory, radius_px: float) -> None:
        self.placement = memory.placement
        self.glances = glances = Glances(memory, radius_px / self.placement.scale)
        arms = (glances.points.ravel() - glances.centre) / np.float32(glances.radius)
        self._arms = arms.real.copy(), arms.imag.copy()
        self._sectors = ((np.angle(arms) / math.tau + 0.5) * SECTORS).astype(int) % SECTORS
        self._expected: Expected | None = None
        self._finder: SkinFinder | None = None

    @property
    def centre_px(self) -> complex:
        """Where the pupil was, on average."""
        return self.placement(self.glances.centre)

    @property
    def pupils_px(self) -> list[complex]:
        return [self.placement(pupil) for pupil in self.glances.pupils]

    def learn(self, sketch: Sketch, move: Move) -> None:
        """Adds a glance, which was seen while the skin had moved so."""
        onto, shape = self._onto(sketch, move), self.glances.shape
        seen = pulled(inside(sketch.detail.shape), onto, shape)
        self.glances.add(onto.undone()(sketch.pupil), pulled(sketch.detail, onto, shape), seen)
        self._expected = self._finder = None

    def compare(self, sketch: Sketch, move: Move) -> Match:
        """How well the skin matches if it has moved just so."""
        onto = self._onto(sketch, move)
        _, then, weights, _ = self._expect(onto.undone()(sketch.pupil))
        now = self._pulled(sketch.detail, onto)
        seen = self._pulled(inside(sketch.detail.shape), onto)
        seen_now, whole = weights * seen * now, weights * then * then
        products = np.array([seen_now * then, seen_now * now, seen * whole]).reshape(3, -1)
        both, ours, theirs = products.sum(axis=1).tolist()
        # Skin that has left the picture is not held against the match, up to a half.
        theirs = max(theirs, cv2.sumElems(whole)[0] / 2)
        return Match(move, both / max(math.sqrt(max(ours * theirs, 0)), FAINTEST), products)

    def refine(self, sketch: Sketch, move: Move) -> Match:
        """The best match within a few pixels of this move."""
        for _ in range(ROUNDS):
            onto = self._onto(sketch, move)
            expected = self._expect(onto.undone()(sketch.pupil))
            onto, settled = self._aligned(sketch.detail, onto, expected)
            move = self.placement.undone().then(onto).then(sketch.placement)
            if not settled and (match := self.compare(sketch, move)).score < HOPELESS:
                return match
            if settled and abs(onto.undone()(sketch.pupil) - expected.pupil) <= SAME_PLACE:
                break
        return self.compare(sketch, move)

    def search(self, sketch: Sketch) -> Match:
        """The best match anywhere within reach."""
        if self._finder is None:
            centre, detail, weights, _ = self.glances.expect(self.glances.centre)
            radius = self.glances.radius / POINTS_TO_CELLS.scale
            self._finder = SkinFinder(
                blurred(detail, 0.5) * weights, POINTS_TO_CELLS.undone()(centre), radius
            )
        smooth = blurred(sketch.detail * inside(sketch.detail.shape), 1.0)
        to_eye = POINTS_TO_CELLS.then(self.placement)
        found = self._finder.find(smooth, to_eye.then(sketch.placement.undone()))
        matches = [self.refine(sketch, to_eye.undone().then(it).then(to_eye)) for it in found]
        return max(matches, key=lambda match: match.score)

    def pivot_px(self, match: Match) -> complex:
        """The remembered point whose shift is known best."""
        agreement = np.maximum(match.products[0], 1e-9)
        arm = complex(*(agreement.dot(it) for it in self._arms)) / float(agreement.sum())
        return self.placement(self.glances.centre + arm * self.glances.radius)

    def sectors(self, match: Match) -> tuple[np.ndarray, np.ndarray]:
        """For each direction from the eye: the skin's score, and its share of the detail."""
        both, ours, theirs = (np.bincount(self._sectors, it, SECTORS) for it in match.products)
        scores = both / np.sqrt(np.maximum(ours * theirs, FAINTEST**2))
        return scores, theirs / max(theirs.sum(), FAINTEST)

    def _aligned(self, detail: np.ndarray, onto: Move, expected: Expected) -> tuple[Move, bool]:
        """And whether it has settled."""
        (right, below), (across, down) = self._arms, expected.slopes.reshape(2, -1)
        swell, twist = across * right + down * below, down * right - across * below
        slopes = np.array([across, down, swell, twist])
        weights = expected.weights * self._pulled(inside(detail.shape), onto)
        gain, before = USUAL_GAIN, None
        for _ in range(STEPS):
            misses = expected.detail - self._pulled(detail, onto)
            doubt = cv2.blur(misses * misses, (3, 3)) + OUTLIER
            weighted = slopes * (weights / (doubt * doubt)).ravel()
            normal, pull = weighted.dot(slopes.T) + _STEADYING, weighted.dot(misses.reshape(-1, 1))
            step = cv2.solve(normal, pull)[1].ravel()
            if before is not None:  # what is left of the last step tells how far it fell short
                left = float(step.dot(before) / before.dot(before))
                gain = min(max(gain / max(1 - left, 0.1), 1.0), MOST_GAIN)
            before, moved = step, (gain * step).tolist()
            factor = 1 + complex(*moved[2:]) / self.glances.radius
            onto = Move.about(self.glances.centre, factor, complex(*moved[:2])).then(onto)
            if max(map(abs, moved)) < SETTLED:
                return onto, True
        return onto, False

    def _onto(self, sketch: Sketch, move: Move) -> Move:
        """From the memory's cells to the sketch's."""
        return self.placement.then(move).then(sketch.placement.undone())

    def _pulled(self, image: np.ndarray, onto: Move) -> np.ndarray:
        return pulled(image, POINTS_TO_CELLS.then(onto), self.glances.points.shape)

    def _expect(self, pupil: complex) -> Expected:
        """A check asks many times for nearly the same place, so the last answer is kept."""
        if self._expected is None or abs(self._expected.pupil - pupil) > SAME_PLACE:
            self._expected = self.glances.expect(pupil)
        return self._expected
