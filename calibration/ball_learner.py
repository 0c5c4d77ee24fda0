"""Learns the ball while the wearer looks about, and follows it when the headset slips."""

from collections.abc import Generator, Iterator
from copy import copy
from functools import partial
from math import inf, isnan, nan
from typing import Any

import numpy as np

from calibration.ball import Ball, Outline, Ruler
from calibration.ball_fit import SHAPE_KNEE, SHAPE_NOISE, BallFit, Look, Optics, median, slip_of
from calibration.solver import best_of, improve

REST_PUPILS = 0.1  # how far a resting pupil may stray, in its own diameters: about 2 degrees
LEAST_REST_NS, MOST_REST_NS = 40_000_000, 300_000_000
AFTER_BLINK_NS = 100_000_000
PLACE_RADII = 0.06  # looks that are nearer than this are averaged
MOST_PLACES, MOST_VISITS, MOST_WAITING = 48, 5, 16
LEAST_PLACES, YOUNG_LOOKS, LOOKS_PER_FIT = 4, 24, 4
MOST_DEVIATION, MOST_MISFIT, LEAST_SPREAD = 0.15, 0.06, 0.07
MOST_STEPS = 8
# Doubt grows with each look's squared misfit over the usual one, less an allowance.
ALLOWANCE, MOST_SURPRISE, SLIP_DOUBT = 3.0, 12.0, 24.0
STRANGE_LOOKS, MOST_DOUBTED = 10, 30
LEAST_MISFIT = 0.012
INDEPENDENT_NS = 300_000_000  # looks that are closer in time share their errors
# In radii. Real pupils change shape by as much for a while, so such a slip needs long evidence.
SMALL_SLIP, SMALL_SLIP_GAIN = 0.11, 50.0
SLIP_LEAD = 12.0  # in cost, over a ball that stayed where it was
SLIP_GAIN = 0.4  # the share of the doubted looks' cost that a slip may leave


class Rests:
    """Turns frames into looks. A stare is one look, however long it lasts."""

    def __init__(self) -> None:
        self._place_px, self._reach_px = 0j, -1.0
        self._looked_px = complex(inf)
        self._since_ns = self._last_ns = 0
        self._hidden_ns: int | None = None
        self._rows: list[tuple[complex, complex, float, float | None]] | None = None

    def hide(self, time_ns: int) -> None:
        """A lid bends the pupil's outline before it is noticed, and for a while afterwards."""
        self._hidden_ns = time_ns
        if self._rows:
            self._rows, self._reach_px = None, -1.0

    def add(
        self, pupil_px: complex, outline: Outline, iris_px: float | None, time_ns: int
    ) -> Look | None:
        if self._hidden_ns is not None and time_ns - self._hidden_ns < AFTER_BLINK_NS:
            return None
        look = None
        if abs(pupil_px - self._place_px) > self._reach_px:
            look = self._finish()
            self._place_px, self._reach_px = pupil_px, REST_PUPILS * outline[0]
            self._since_ns, self._rows = time_ns, []
        if self._rows is not None:
            self._rows.append((pupil_px, outline[1], outline[0], iris_px))
            self._last_ns = time_ns
            if time_ns - self._since_ns >= MOST_REST_NS:
                look = self._finish()
        return look

    def _finish(self) -> Look | None:
        rows, self._rows = self._rows, None
        if not rows or self._last_ns - self._since_ns < LEAST_REST_NS:
            return None
        *columns, irises_px = zip(*rows, strict=True)
        pupil_px, shape, size_px = (sum(column) / len(rows) for column in columns)
        iris_px = median(known) if (known := [it for it in irises_px if it]) else nan
        if abs(pupil_px - self._looked_px) <= REST_PUPILS * size_px:
            return None
        self._looked_px = pupil_px
        return Look(pupil_px, shape, size_px, iris_px, self._since_ns)


class BallLearner:
    """Give it looks with `add`, and call `think` while it is `busy`. Each call is one short step.

    It keeps one mean look for each place, so that much reading does not outweigh a few glances.
    `ball` is None while it does not know. `slipped_ns` is when the eye came to be where it is.
    """

    def __init__(self, optics: Optics) -> None:
        self.optics = optics
        self.ball: Ball | None = None
        self.slipped_ns: int | None = None
        self.busy = False
        self._waiting: list[Look] = []
        self._doubted: list[Look] = []
        self._work = self._working()
        self._forget()

    @property
    def known(self) -> Ball | Ruler | None:
        return self.ball or self.ruler

    def add(self, look: Look) -> None:
        self._waiting = [*self._waiting[-MOST_WAITING:], look]
        self.busy = True

    def think(self) -> None:
        next(self._work)

    def settle(self) -> None:
        """Takes in every look so far, as at the end of a recording."""
        while self.busy:
            self.think()
        for look in self._doubted:
            self._remember(look)
        self._doubt, self._doubted = 0.0, []
        if self._fit and self.ball:
            for _ in self._refit(self._fit, MOST_STEPS):
                pass

    def _forget(self) -> None:
        self.ball = None
        self.ruler: Ruler | None = None
        self._fit: BallFit | None = None
        self._places: list[tuple[Look, int]] = []  # with their visits; the latest come last
        self._doubted = []
        self._doubt, self._misfit, self._looks = 0.0, LEAST_MISFIT, 0

    def _working(self) -> Iterator[None]:
        while True:
            while self._waiting:
                yield from self._consider(self._waiting.pop(0))
            self.busy = False
            yield

    def _consider(self, look: Look) -> Iterator[None]:
        looks = [look]
        if self.ball and self._fit:
            looks = yield from self._weigh(look, self.ball, self._fit)
        if not looks:
            return
        due = self._looks // LOOKS_PER_FIT != (self._looks + len(looks)) // LOOKS_PER_FIT
        for each in looks:
            self._remember(each)
        if self.ball and self._fit:
            if due or self._looks < YOUNG_LOOKS:
                yield from self._refit(self._fit, 2)
        elif len(self._places) >= LEAST_PLACES and (due or self._looks < YOUNG_LOOKS):
            self._fit = BallFit([place for place, _ in self._places], self.optics)
            yield from self._refit(self._fit, MOST_STEPS)

    def _weigh(self, look: Look, ball: Ball, fit: BallFit) -> Generator[None, None, list[Look]]:
        """Holds back looks that do not fit, until it is clear why. Returns those to learn from."""
        doubted = self._doubted
        if doubted and look.time_ns - doubted[-1].time_ns < INDEPENDENT_NS:
            return []
        surprise = (_misfit(fit, ball, [look]) / self._misfit) ** 2
        self._doubt = max(self._doubt + min(surprise, MOST_SURPRISE) - ALLOWANCE, 0.0)
        doubted.append(look)
        if self._doubt >= SLIP_DOUBT and (yield from self._follow_slip(ball, fit)):
            self.slipped_ns = doubted[0].time_ns
        elif len(doubted) >= STRANGE_LOOKS and _misfit(fit, ball, doubted) > self._strange:
            self._forget()  # another eye, or a camera that was turned
            self.slipped_ns = doubted[0].time_ns
        elif self._doubt and len(doubted) < min(max(self._looks, STRANGE_LOOKS), MOST_DOUBTED):
            return []
        self._doubt, self._doubted = 0.0, []
        return doubted

    @property
    def _strange(self) -> float:
        return max(MOST_MISFIT, 3 * self._misfit)

    def _follow_slip(self, ball: Ball, fit: BallFit) -> Generator[None, None, bool]:
        errors, scores = partial(fit.misfits, ball, self._doubted), np.zeros(3)
        before = cost = best_of(errors, scores[None], SHAPE_NOISE, SHAPE_KNEE)[1]
        for _ in range(MOST_STEPS):
            yield
            previous, (scores, cost, _) = cost, improve(errors, scores, SHAPE_NOISE, SHAPE_KNEE)
            if previous - cost < 0.1:
                break
        shift_px, scale = (it.item() for it in slip_of(ball, scores))
        small = max(abs(shift_px) / ball.radius_px, abs(scale - 1)) < SMALL_SLIP
        if small and before - cost < SMALL_SLIP_GAIN:
            return False
        if cost > SLIP_GAIN * before or cost + SLIP_LEAD > (yield from self._cost_of_learning(fit)):
            return False
        fit.move(ball.centre_px, shift_px, scale)
        self.ball = ball.moved(shift_px, scale)
        # What is known of the eye's shape is kept, but gives way to the first new visit.
        self._places = [
            (_moved(place, ball.centre_px, shift_px, scale), 0) for place, _ in self._places
        ]
        self._looks = 0
        return True

    def _cost_of_learning(self, fit: BallFit) -> Generator[None, None, float]:
        """Of the doubted looks, if nothing slipped: they may only be the first from their side."""
        trial, places, costs = copy(fit), [place for place, _ in self._places], []
        for looks in (places, places + self._doubted):
            trial.take(looks)
            yield from _converge(trial, MOST_STEPS)
            costs.append(trial.cost)
        return costs[1] - costs[0]

    def _remember(self, look: Look) -> None:
        self._looks += 1
        places, visits = self._places, 1
        near_px = PLACE_RADII * (self.ball.radius_px if self.ball else 2 * look.size_px)
        distances_px = [abs(place.pupil_px - look.pupil_px) for place, _ in places]
        if places and (least_px := min(distances_px)) < near_px:
            place, visits = places.pop(distances_px.index(least_px))
            visits = min(visits + 1, MOST_VISITS)
            look = _blended(place, look, 1 / visits)
        self._places = [*places[1 - MOST_PLACES :], (look, visits)]
        if not self.ball:
            widths_px = [it.iris_px for it, _ in self._places if not isnan(it.iris_px)]
            self.ruler = Ruler(median(widths_px)) if widths_px else None

    def _refit(self, fit: BallFit, steps: int) -> Iterator[None]:
        looks = [place for place, _ in self._places]
        fit.take(looks)
        yield from _converge(fit, steps)
        yield
        ball, misfit, deviation = fit.result()
        # A young fit is closer to its own few looks than it will be to the next ones.
        self._misfit = max(misfit, LEAST_MISFIT) * (1 + LEAST_PLACES / len(looks))
        spread = float(np.std([look.pupil_px for look in looks])) / ball.radius_px
        sure = deviation < MOST_DEVIATION and misfit < MOST_MISFIT and spread > LEAST_SPREAD
        self.ball = ball if sure or (self.ball and misfit < 2 * MOST_MISFIT) else None


def _misfit(fit: BallFit, ball: Ball, looks: list[Look]) -> float:
    """The typical one."""
    errors = fit.misfits(ball, looks, np.zeros((1, 3)))[0]
    return median(np.linalg.norm(errors, axis=1).tolist())


def _converge(fit: BallFit, steps: int) -> Iterator[None]:
    for _ in range(steps):
        yield
        if fit.improve() < 0.1:
            break


def _moved(look: Look, about_px: complex, shift_px: complex, scale: float) -> Look:
    pupil_px = about_px + shift_px + (look.pupil_px - about_px) * scale
    return look._replace(pupil_px=pupil_px, iris_px=look.iris_px * scale)


def _blended(old: Look, new: Look, share: float) -> Look:
    pairs: Iterator[Any] = zip(old[:4], new[:4], strict=True)
    pupil_px, shape, size_px, iris_px = (a + share * (b - a) for a, b in pairs)
    if isnan(iris_px):
        iris_px = old.iris_px if isnan(new.iris_px) else new.iris_px
    return Look(pupil_px, shape, size_px, iris_px, new.time_ns)
