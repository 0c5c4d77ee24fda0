"""Runs models of the `whole-eye` method: a pupil counts only inside an iris, inside an eye."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye.lids import EyeOutline, Lids, see_lids
from edge.tracking.eye.openness import UsualGap
from edge.tracking.eye.pupil import Disc, Pupil, find_pupil, follow_pupil, sigmoid
from edge.tracking.eye.regions import Region
from edge.tracking.eye.search import Place, Search, search
from edge.tracking.tracker import Steps
from firmware_bridge.sample import EyeSample, EyeState

MOST_PLACES, MOST_HANDICAP = 3, 5.0  # of those that a search proposes
SURE = 2.5  # a logit that needs no second opinion
REPORTED, CONVINCING = 0.35, 0.85  # chances that a find is the pupil
NO_EYE = -2.0  # the logit of an eye below which nothing is said about lids
OTHER_EYE_HANDICAP = 9.0
OTHER_EYE_IRISES = 2.0  # the least distance between two eyes
UNPLACED = EyeSample(EyeState.MEDIUM)


class Sighting(NamedTuple):
    lids: Lids
    pupil: Pupil | None = None
    chance: float = 0.0  # that it is the pupil

    @property
    def surely_shut(self) -> bool:
        return min(self.lids.shut, self.lids.present) > SURE


class EyeFollower:
    def __init__(self, runners: dict[str, Runner]) -> None:
        self._classifier, self._lids = runners["classifier"], runners["lids"]
        self._regressor = runners["regressor"]
        self._side: Region | None = None  # of a frame with two eyes
        self._region = Region(0, 0, 0, 0)  # all places count from its corner
        self._last: Sighting | None = None
        self._usual_gap = UsualGap()
        self.two_eyes = False

    @property
    def outline(self) -> EyeOutline | None:
        return self._last and self._last.lids.outline(*self._region[:2])

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        seen = None
        if self._last:
            seen = yield from self._follow(self._region.of(pixels), self._last)
        if not seen or not (seen.chance > CONVINCING or seen.surely_shut):
            region = (self._side or Region.whole(pixels)).without_border(pixels)
            seen = yield from self._search(
                region.of(pixels), seen if region == self._region else None
            )
            self._region = region
        self._last = seen if seen.chance > REPORTED or seen.lids.present > NO_EYE else None
        return self._sample(seen, pixels.shape) if self._last else UNPLACED

    def check(self, pixels: np.ndarray) -> Steps[bool]:
        """Looks for another eye: a better one, or a second one. True asks for another check soon.

        The first sight of a second eye keeps it out of all searches, and the next confirms it.
        """
        if not (last := self._last) or self.two_eyes:
            return False
        region = Region.whole(pixels).without_border(pixels)
        right, down = self._region.left - region.left, self._region.top - region.top
        window = last.lids.next_window
        own, part = Disc(window.x + right, window.y + down, window.width), region.of(pixels)
        places = islice((yield from search(self._classifier, part)).places(OTHER_EYE_HANDICAP), 4)
        place = next((it for it in places if own.distance_px(it.pupil) > own.width), None)
        other = place and (yield from self._examine(part, place))
        if not (place and other and other.chance > CONVINCING and other.lids.present > SURE):
            self._side = None
            return False
        iris = other.lids.next_window
        alike = 0.6 < iris.width / own.width < 1 / 0.6
        apart = own.distance_px(iris) > OTHER_EYE_IRISES * own.width
        if alike and apart and last.chance > CONVINCING and last.lids.present > SURE:
            self.two_eyes, self._side = self._side is not None, region.side_of(own, iris)
            return not self.two_eyes
        if place.handicap == 0 and other.chance > last.chance and not self._side:
            self._last = None
        return False

    def _follow(self, pixels: np.ndarray, last: Sighting) -> Steps[Sighting]:
        lids, unchanged = last.lids, last.lids.still_hold_in(pixels)
        if unchanged and last.surely_shut:
            return last
        if last.pupil and last.pupil.next_look:
            pupil = yield from follow_pupil(self._regressor, pixels, last.pupil.next_look)
            if pupil and pupil.next_look:
                if not unchanged or lids.pupil.distance_px(pupil) > 0.1 * lids.iris_px:
                    window = Disc(pupil.x, pupil.y, (lids.window.width + lids.iris_px) / 2)
                    lids = yield from see_lids(self._lids, pixels, window)
                return _sighting(lids, pupil)
        if not unchanged:
            lids = yield from see_lids(self._lids, pixels, lids.next_window, 2)
        return (yield from self._measure(pixels, lids))

    def _search(self, pixels: np.ndarray, best: Sighting | None) -> Steps[Sighting]:
        searched: Search = yield from search(self._classifier, pixels)
        seen = [best] if best else []
        for place in islice(searched.places(MOST_HANDICAP), MOST_PLACES):
            if best and best.lids.window.distance_px(place.pupil) < 0.3 * best.lids.window.width:
                if best.pupil:
                    break
            seen.append((yield from self._examine(pixels, place, searched.hidden)))
            if seen[-1].chance > CONVINCING or (seen[-1].lids.shut > 0 and searched.hidden > 0):
                break
        clearest = max(seen, key=lambda it: it.chance)
        return clearest if clearest.chance > REPORTED else max(seen, key=lambda it: it.lids.present)

    def _examine(self, pixels: np.ndarray, place: Place, hidden: float = 0.0) -> Steps[Sighting]:
        window = Disc(place.pupil.x, place.pupil.y, place.iris_px)
        lids = yield from see_lids(self._lids, pixels, window, 2)
        seen = yield from self._measure(pixels, lids, hidden + place.handicap)
        if seen.chance < CONVINCING and hidden < 0 and _differ(place.pupil, lids.pupil):
            pupil = yield from find_pupil(self._regressor, pixels, place.pupil)
            seen = max(
                seen, _sighting(lids, pupil, hidden + place.handicap), key=lambda it: it.chance
            )
        return seen

    def _measure(self, pixels: np.ndarray, lids: Lids, hidden: float = 0.0) -> Steps[Sighting]:
        """`hidden` is what a search holds against there being a pupil, as a logit."""
        if lids.hidden + hidden / 2 > SURE:
            return Sighting(lids)
        return _sighting(lids, (yield from find_pupil(self._regressor, pixels, lids.pupil)), hidden)

    def _sample(self, seen: Sighting, shape: tuple[int, ...]) -> EyeSample:
        lids, pupil = seen.lids, seen.pupil if seen.chance > REPORTED else None
        if not pupil and lids.shut > 0:
            openness = self._usual_gap.openness(lids.aperture_px, lids.window.width)
            return EyeSample(EyeState.CLOSED, aperture_px=lids.aperture_px, openness=openness)
        if pupil:
            self._usual_gap.add(lids.aperture_px)
        whole = (
            lids.aperture_px,
            self._usual_gap.openness(lids.aperture_px, lids.iris_px),
            lids.iris_px,
        )
        if not pupil:
            return EyeSample(EyeState.MEDIUM, None, None, None, None, None, 0.0, *whole)
        x, y = pupil.x + self._region.left, pupil.y + self._region.top
        confidence = seen.chance * pupil.hit_chance(shape)
        return EyeSample(pupil.state, x, y, *pupil[2:5], confidence, *whole)


def _differ(one: Disc, other: Disc) -> bool:
    return one.distance_px(other) > 0.3 * one.width or not 0.7 < one.width / other.width < 1.4


def _sighting(lids: Lids, pupil: Pupil | None, hidden: float = 0.0) -> Sighting:
    if not pupil:
        return Sighting(lids)
    astray = max(0.0, lids.pupil.distance_px(pupil) / lids.iris_px - 0.15)
    absent = 0.5 * (pupil.absent + lids.hidden) + 0.25 * hidden + 8 * astray
    return Sighting(lids, pupil, sigmoid(-absent) * pupil.sharpness)
