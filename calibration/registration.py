"""Finds where the remembered skin lies in a new sketch.

Alignment is that of Lucas and Kanade (1981), for a shift, turn and scale, with robust weights.
"""

import cmath
import itertools
import math
from typing import NamedTuple

import cv2
import numpy as np

from calibration.memory import Memory, skin_mask
from calibration.move import Move
from calibration.sketch import Sketch, blurred, cells, inside, pulled

# In radii of the eyeball
BLEND, REACH, FURTHEST_DRAG = 0.1, 0.7, 0.3
FAR_SKIN = 2.5  # beyond this, it may be housing
LOOSE_DRAG = 0.5  # skin that moves by this share of the pupil's motion counts half
OUTLIER = 0.6  # a mean squared difference in detail, at which a patch counts a quarter
STEPS, SETTLED = 12, 0.04  # the latter in cells
SEARCH_FACTORS = [
    cmath.rect(scale, math.radians(turn_deg))
    for scale, turn_deg in itertools.product((1, 0.91, 1.1), (0, -8, 8))
]
CANDIDATES = 2
SECTORS = 6


class Match(NamedTuple):
    move: Move  # of the skin, in the eye image
    score: float  # a weighted correlation, at most 1
    pivot_px: complex  # the remembered point whose shift is known best
    sectors: np.ndarray  # the scores of the skin in each direction from the eye
    shares: np.ndarray  # the part of the detail that each sector has


class Expected(NamedTuple):
    detail: np.ndarray
    weights: np.ndarray


class Skin:
    """A memory, unpacked: what the skin should look like, for any direction of gaze."""

    def __init__(self, memory: Memory, radius_px: float) -> None:
        self.placement = memory.placement
        self._radius = radius_px / self.placement.scale
        self._details = list(memory.details())
        self._pupils = [complex(*pupil) for pupil in memory.pupils]
        self._shape = self._details[0].shape
        self._masks = [skin_mask(self._shape, pupil, self._radius) for pupil in self._pupils]
        self._centre = sum(self._pupils) / len(self._pupils)
        arms = (cells(self._shape) - self._centre) / np.float32(self._radius)
        self._arms, self._from_eye = (arms.real.copy(), arms.imag.copy()), abs(arms)
        self._nearness = (0.1 + self._from_eye**3) ** -2
        self._cells = cells(self._shape).view(np.float32).reshape(*self._shape, 2)
        bearing = np.angle(arms).ravel() / math.tau + 0.5
        self._sectors = np.eye(SECTORS, dtype=np.float32)[(bearing * SECTORS).astype(int) % SECTORS]
        self._expected: tuple[complex, Expected] | None = None
        # Of the pupil's steps between glances: their sums of squares, and the flows weighed by them
        self._spread = (BLEND * self._radius) ** 2 * np.eye(2) / 4
        self._flow = np.zeros((2, *cv2.pyrDown(self._from_eye).shape, 2), np.float32)
        for glance in range(1, len(self._pupils)):
            self._follow(glance)
        self._fit_drag()

    @property
    def centre_px(self) -> complex:
        """Where the pupil was, on average."""
        return self.placement(self._centre)

    @property
    def pupils_px(self) -> np.ndarray:
        return self.placement(np.array(self._pupils))

    def learn(self, sketch: Sketch, move: Move) -> None:
        """Adds a glance, which was seen while the skin had moved so."""
        onto = self._onto(sketch, move)
        pupil = onto.undone()(sketch.pupil)
        seen = pulled(inside(sketch.detail.shape), onto, self._shape)
        self._masks.append(seen * skin_mask(self._shape, pupil, self._radius))
        self._details.append(pulled(sketch.detail, onto, self._shape) * self._masks[-1])
        self._pupils.append(pupil)
        self._follow(len(self._pupils) - 1)
        self._fit_drag()

    def compare(self, sketch: Sketch, move: Move) -> Match:
        """How well the skin matches if it has moved just so."""
        onto = self._onto(sketch, move)
        then, weights = self._expect(onto.undone()(sketch.pupil))
        now = pulled(sketch.detail, onto, self._shape)
        seen = weights * pulled(inside(sketch.detail.shape), onto, self._shape)
        seen_now = seen * now
        agreement = seen_now * then
        both, ours, theirs = (
            (it.ravel() @ self._sectors).astype(float)
            for it in (agreement, seen_now * now, seen * then * then)
        )
        # Skin that has left the picture is not held against the match, up to a half.
        whole = max(theirs.sum(), 0.5 * float(np.vdot(weights * then, then)))
        agreement = np.maximum(agreement, 0).ravel() + 1e-9
        pivot = complex(*(agreement @ self._cells.reshape(-1, 2) / agreement.sum()).tolist())
        return Match(
            move,
            float(both.sum() / math.sqrt(max(ours.sum() * whole, 1))),
            self.placement(pivot),
            both / np.sqrt(np.maximum(ours * theirs, 1)),
            theirs / max(theirs.sum(), 1),
        )

    def refine(self, sketch: Sketch, move: Move) -> Match:
        """The best match within a few pixels of this move."""
        onto, drawn_for = self._onto(sketch, move), complex(math.inf)
        for _ in range(STEPS):
            if abs((pupil := onto.undone()(sketch.pupil)) - drawn_for) > 4 * SETTLED:
                drawn_for, (then, weights) = pupil, self._expect(pupil)
                slopes = self._slopes(then)
            misses = then - pulled(sketch.detail, onto, self._shape)
            trust = weights * pulled(inside(sketch.detail.shape), onto, self._shape)
            trust /= (1 + cv2.blur(misses * misses, (7, 7)) / OUTLIER) ** 2
            weighted = slopes * trust.ravel()
            # Noise steepens the slopes, so that a plain step falls short.
            step = 1.5 * np.linalg.solve(weighted @ slopes.T + np.eye(4), weighted @ misses.ravel())
            factor = 1 + complex(*step[2:]) / self._radius
            onto = Move.about(self._centre, factor, complex(*step[:2])).then(onto)
            if abs(step).max() < SETTLED:
                break
        return self.compare(sketch, self.placement.undone().then(onto).then(sketch.placement))

    def search(self, sketch: Sketch) -> Match:
        """The best match anywhere within reach."""
        halving = Move(2, 0)
        then, weights = (cv2.pyrDown(it) for it in self._expect(self._centre))
        reach = math.ceil(REACH * self._radius / 2)
        reach = min(reach, min(then.shape) // 2)
        shape = then.shape[0] + 2 * reach, then.shape[1] + 2 * reach
        smooth = blurred(sketch.detail * inside(sketch.detail.shape), 1.0)
        found = []
        for factor in SEARCH_FACTORS:
            turned = Move.about(self.centre_px, factor, 0)
            onto = Move(1, -reach * (1 + 1j)).then(halving).then(self._onto(sketch, turned))
            now = pulled(smooth, onto, shape)
            scores = cv2.matchTemplate(now, then * weights, cv2.TM_CCORR)
            _, best, _, peak = cv2.minMaxLoc(scores)
            shift_px = self.placement.factor * 2 * (complex(*peak) - reach * (1 + 1j))
            found.append((best, Move(1, shift_px).then(turned)))
        found.sort(key=lambda it: -it[0])
        matches = [self.refine(sketch, move) for _, move in found[:CANDIDATES]]
        return max(matches, key=lambda match: match.score)

    def _onto(self, sketch: Sketch, move: Move) -> Move:
        """From the memory's cells to the sketch's."""
        return self.placement.then(move).then(sketch.placement.undone())

    def _slopes(self, detail: np.ndarray) -> np.ndarray:
        """(4, cells): how it changes with a shift across and down, a swelling and a twist."""
        across, down, swell, twist = slopes = np.zeros((4, *self._shape), np.float32)
        half, (right, below) = detail / 2, self._arms
        np.subtract(half[:, 2:], half[:, :-2], out=across[:, 1:-1])
        np.subtract(half[2:], half[:-2], out=down[1:-1])
        np.add(across * right, down * below, out=swell)
        np.subtract(down * right, across * below, out=twist)
        return slopes.reshape(4, -1)

    def _expect(self, pupil: complex) -> Expected:
        """A check compares and then refines from the same place, so the last answer is kept."""
        if self._expected is None or self._expected[0] != pupil:
            self._expected = pupil, self._blend(pupil)
        return self._expected[1]

    def _blend(self, pupil: complex) -> Expected:
        """A blend of the nearest glances, each dragged as far as the pupil lies from its own."""
        offsets = [pupil - it for it in self._pupils]
        squares = [(abs(it) / (BLEND * self._radius)) ** 2 for it in offsets]
        order = sorted(range(len(squares)), key=squares.__getitem__)[:3]
        shares = {glance: math.exp((squares[order[0]] - squares[glance]) / 2) for glance in order}
        shares = {glance: share for glance, share in shares.items() if share > 0.1}
        detail, shown = np.zeros((2, *self._shape), np.float32)
        for glance, share in shares.items():
            offset, share = offsets[glance], share / sum(shares.values())
            offset /= max(abs(offset) / (FURTHEST_DRAG * self._radius), 1)
            places = self._cells - offset.real * self._drag[0] - offset.imag * self._drag[1]
            detail += share * cv2.remap(self._details[glance], places, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
            shown += share * self._masks[glance]
        skin = skin_mask(self._shape, pupil, self._radius)
        # The further the eye looks from every glance, the less is known of the lids.
        unknown = abs(offsets[order[0]]) / (FURTHEST_DRAG * self._radius)
        skin /= 1 + unknown**2 * self._nearness
        return Expected(detail, self._weights * shown * shown * skin)

    def _follow(self, glance: int) -> None:
        """Measures how the skin flows to a glance from the nearest of the earlier ones."""
        offsets = self._pupils[glance] - np.array(self._pupils[:glance])
        for other in np.argsort(abs(offsets))[:2].tolist():
            pair = (cv2.pyrDown(self._details[it]) * 100 + 128 for it in (other, glance))
            flow = cv2.calcOpticalFlowFarneback(*pair, None, 0.5, 1, 7, 3, 5, 1.1, 0)  # type: ignore[call-overload]
            step = np.array([offsets[other].real, offsets[other].imag])
            self._spread += np.outer(step, step)
            self._flow += np.multiply.outer(2 * step, flow)

    def _fit_drag(self) -> None:
        """How far each cell moves for a step of the pupil to the right, and for one downwards."""
        coarse = np.tensordot(np.linalg.inv(self._spread).astype(np.float32), self._flow, 1)
        drag = np.array([cv2.resize(it, self._shape[::-1]) for it in coarse])
        self._drag = drag
        self._expected = None
        self._weights = 1 / (1 + (drag**2).sum(axis=(0, 3)) / LOOSE_DRAG**2)
        self._weights /= 1 + (self._from_eye / FAR_SKIN) ** 4
        # How much detail each cell has that stays put as the eye turns
        detail = np.sqrt(blurred(np.mean(self._details, axis=0) ** 2, 2.0))
        away = self._weights * np.minimum(self._from_eye, 1.5)
        self.steadiness = detail * np.mean(self._masks, axis=0) ** 4 * away**2
