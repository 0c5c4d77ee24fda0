"""Runs models of the `whole-eye` method: a pupil counts only inside an iris, inside an eye."""

import math
from itertools import islice

import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye.lids import EyeOutline, Lids, see_lids
from edge.tracking.eye.openness import UsualGap
from edge.tracking.eye.pupil import Disc, find_pupil, follow_pupil
from edge.tracking.eye.regions import Region
from edge.tracking.eye.search import Place, Thumbnail, search, search_closer
from edge.tracking.eye.sighting import (
    CONVINCING,
    LIKELY,
    PLAINLY_AN_EYE,
    REPORTED,
    SURE,
    Sighting,
    judged,
    outvoted,
)
from edge.tracking.tracker import Steps
from firmware_bridge.sample import EyeSample, EyeState

MOST_PLACES, MOST_HANDICAP = 3, 5.0  # of those that a search proposes
FULL_SEARCH_EVERY, CLOSER_SEARCH_EVERY = 8, 32  # frames, while one scene shows no pupil
MOST_TILES, EMPTY_TILE = 2, 1.0  # the logit of no pupil, above which one is not examined
# The classifier misjudges the iris of a narrow eye or a far glance, so other sizes are tried.
OTHER_ZOOMS, ZOOM_HANDICAP, PLAINLY_SHUT = (0.6, 1.5), 2.0, 1.5
MOST_LOOKS = 2  # at one place
HOPELESS = 0.5  # the logit of a hidden pupil above which the regressor is skipped
STILL_PUPIL = 0.35  # iris widths: the lids are looked at again when it has moved further
WIDER = 1.9  # a pupil, than a ring of glints inside it
SHRUNKEN = 0.75  # such a ring is narrower than this share of the last clear pupil
SLIGHT_LOSS = 0.1  # of a followed pupil's chance, from one frame to the next
FIRST_CHECKS, THOROUGH_EVERY = 2, 10  # these search only the other half of the frame
OTHER_EYE_IRISES = 1.2  # the least distance between two eyes
LEAST_CHANGE, CUT = 0.12, 0.5  # between thumbnails: worth a new search, and another scene
UNPLACED = EyeSample(EyeState.MEDIUM)


class EyeFollower:
    def __init__(self, runners: dict[str, Runner]) -> None:
        self._classifier, self._lids = runners["classifier"], runners["lids"]
        self._regressor = runners["regressor"]
        self._sides: tuple[Region, Region] | None = None  # this eye's, and a second one's
        self._region = Region(0, 0, 0, 0)  # all places count from its corner
        self._last: Sighting | None = None
        self._searched: Thumbnail | None = None  # the last frame that was searched in vain
        self._closed = False
        self._clear_px = math.inf  # the width of the last pupil that was followed clearly
        self._iris_due = False  # its width hardly changes, so it is fitted once for each check
        self._checks = 0
        self._usual_gap = UsualGap()
        self._outdone = False  # a check found a better eye than the last one
        self._vain_frames = 0  # since then, or since the scene changed
        self.two_eyes = False
        self.busy = False  # the latest frame took more than a look at the pupil

    @property
    def outline(self) -> EyeOutline | None:
        if not (last := self._last):
            return None
        pupil = last.pupil if last.pupil and last.chance > REPORTED else last.lids.pupil
        return last.lids.outline(*self._region[:2], None if self._closed else (pupil.x, pupil.y))

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        seen = last = None if self._outdone else self._last
        self._outdone = self.busy = False
        if last:
            seen = yield from self._follow(self._region.of(pixels), last)
            self.busy = seen.lids is not last.lids
        if not (seen and last and _goes_on(last, seen)):
            seen = yield from self._search_if_due(pixels, seen, seen is last)
        if seen and seen.chance > REPORTED:
            self._searched = None
        self._last = seen if seen and seen.shows_an_eye(last is not None) else None
        self._clear_px = self._clear_px if self._last else math.inf
        self._closed = self._last is not None and self._last.is_closed(self._closed)
        return self._sample(self._last, pixels.shape) if self._last else UNPLACED

    def _search_if_due(
        self, pixels: np.ndarray, followed: Sighting | None, unchanged: bool
    ) -> Steps[Sighting | None]:
        """A crease can pass for shut lids, so a change anywhere may be the real eye opening."""
        thumbnail = Thumbnail(pixels)
        change = self._searched.change(thumbnail) if self._searched else math.inf
        self._vain_frames = self._vain_frames + 1 if change < CUT else 0
        brief = self._vain_frames % FULL_SEARCH_EVERY > 0
        if unchanged and change <= LEAST_CHANGE and (followed or brief):
            return followed
        region = (self._sides[0] if self._sides else Region.whole(pixels)).without_border(pixels)
        followed = followed if region == self._region else None
        self._region, self._searched, self.busy = region, thumbnail, True
        return (yield from self._search(region.of(pixels), followed, brief))

    def check(self, pixels: np.ndarray) -> Steps[bool]:
        """Looks for another eye: a better one, or a second one. True asks for another check soon.

        The first sight of a second eye keeps it out of all searches, and the next confirms it.
        """
        self._iris_due = True
        if not (last := self._last) or self.two_eyes:
            return False
        thorough = self._checks < FIRST_CHECKS or self._checks % THOROUGH_EVERY == 0
        self._checks += last.chance > CONVINCING  # a blink hides a second eye too
        whole = Region.whole(pixels).without_border(pixels)
        own = self._region.in_frame(last.lids.next_window)
        # Two eyes side by side are squeezed out of shape in the classifier's view of the whole.
        region = self._sides[1] if self._sides else whole.half_without(own) if thorough else whole
        other = yield from self._other_eye(pixels, region, own)
        suspected, self._sides = self._sides is not None, None
        if not other:
            return False
        iris = region.in_frame(other.lids.next_window)
        alike = 0.6 < iris.width / own.width < 1 / 0.6
        apart = own.distance_px(iris) > OTHER_EYE_IRISES * own.width
        if alike and apart and last.chance > CONVINCING:
            self._sides = whole.side_of(own, iris), whole.side_of(iris, own)
            self.two_eyes = suspected
            return not suspected
        self._outdone = other.chance > last.chance
        return False

    def _other_eye(self, pixels: np.ndarray, region: Region, own: Disc) -> Steps[Sighting | None]:
        searched = yield from search(self._classifier, region.of(pixels))
        place = next(searched.places(0))
        if searched.hidden > SURE or own.distance_px(region.in_frame(place.pupil)) < own.width:
            return None
        other = yield from self._examine(region.of(pixels), place)
        return other if other.chance > CONVINCING else None

    def _follow(self, pixels: np.ndarray, last: Sighting) -> Steps[Sighting]:
        lids, unchanged = last.lids, last.lids.opening.still_holds_in(pixels)
        if unchanged and last.chance <= REPORTED:
            return last
        pupil = None
        if (before := last.pupil) and before.next_look:
            # A lid that moves over the pupil changes what is hidden, which no edge shows.
            pupil = before.resting_in(pixels) if unchanged or before.covered < 0 else None
            if pupil and unchanged:
                return Sighting(lids, pupil, last.chance)
            pupil = pupil or (yield from follow_pupil(self._regressor, pixels, before.next_look))
        if pupil and pupil.next_look:
            self._clear_px = pupil.major
            if unchanged and lids.pupil.distance_px(pupil) < STILL_PUPIL * lids.iris_px:
                return judged(lids, pupil, moved=True)
            window = Disc(pupil.x, pupil.y, lids.iris_px)
            lids = yield from see_lids(self._lids, pixels, window, refit=self._iris_due)
            self._iris_due = False
            return judged(lids, pupil)
        if not unchanged or last.chance > CONVINCING:
            refit = not (before and before.next_look)  # a window of the wrong size may be the cause
            lids = yield from see_lids(self._lids, pixels, lids.next_window, refit=refit)
        if pupil and lids.hidden <= HOPELESS and not _differ(lids.pupil, Disc(*pupil[:3])):
            return judged(lids, pupil)  # a new start from the lids' pupil would end at the same
        return (yield from self._measure(pixels, lids))

    def _search(
        self, pixels: np.ndarray, followed: Sighting | None, brief: bool
    ) -> Steps[Sighting]:
        """A `brief` one examines only the best place."""
        searched = yield from search(self._classifier, pixels)
        seen = [followed] if followed else []
        brief |= searched.hidden > SURE
        for place in islice(searched.places(MOST_HANDICAP), 1 if brief else MOST_PLACES):
            if followed and (followed.is_at(place) or min(followed.lids.shut, searched.hidden) > 0):
                break
            seen.append((yield from self._examine(pixels, place, searched.hidden)))
            if seen[-1].chance > CONVINCING or min(seen[-1].lids.shut, searched.hidden) > 0:
                break
        for zoom in () if brief or followed else OTHER_ZOOMS:
            shut = min(max(it.lids.shut for it in seen), searched.hidden)
            if max(map(_chance, seen)) > CONVINCING or shut > PLAINLY_SHUT:
                break
            best = next(searched.places(0))
            place = best._replace(iris_px=zoom * best.iris_px, handicap=ZOOM_HANDICAP)
            again = yield from self._examine(pixels, place, searched.hidden)
            barely = REPORTED < again.chance < LIKELY  # any picture may pass one of many tries
            if again.lids.present > PLAINLY_AN_EYE + 1 and not barely:
                seen.append(again)
        closer = not followed and self._vain_frames % CLOSER_SEARCH_EVERY == 0
        if closer and max(map(_chance, seen)) <= CONVINCING:
            seen += yield from self._search_closer(pixels)
        clearest = max(seen, key=_chance)
        if clearest.chance > REPORTED:
            return clearest
        return max(seen, key=lambda it: it.lids.present)._replace(hidden=searched.hidden)

    def _search_closer(self, pixels: np.ndarray) -> Steps[list[Sighting]]:
        """Only a clear find counts, since any picture may pass one of many tries."""
        for hidden, place in (yield from search_closer(self._classifier, pixels))[:MOST_TILES]:
            if hidden > EMPTY_TILE:
                break
            if (seen := (yield from self._examine(pixels, place, hidden))).chance > CONVINCING:
                return [seen]
        return []

    def _examine(self, pixels: np.ndarray, place: Place, hidden: float = 0.0) -> Steps[Sighting]:
        """`hidden` is the search's logit that no pupil shows anywhere."""
        window = Disc(place.pupil.x, place.pupil.y, place.iris_px)
        lids = yield from see_lids(self._lids, pixels, window, MOST_LOOKS)
        doubt = max(hidden, -SURE) + SURE + place.handicap
        seen = yield from self._measure(pixels, lids, doubt)
        pupil, sure = seen.pupil, hidden + place.handicap < -SURE
        unseen = _differ(place.pupil, lids.pupil) or (sure and not pupil)
        if seen.chance < CONVINCING and hidden < 0 and unseen:
            pupil = yield from find_pupil(self._regressor, pixels, place.pupil)
            seen = max(seen, judged(lids, pupil, doubt), key=_chance)
        if sure and pupil and not _differ(place.pupil, Disc(*pupil[:3])):
            seen = max(seen, outvoted(lids, pupil), key=_chance)
        return seen

    def _measure(self, pixels: np.ndarray, lids: Lids, doubt: float = 0.0) -> Steps[Sighting]:
        if lids.hidden > HOPELESS:
            return Sighting(lids)
        pupil = yield from find_pupil(self._regressor, pixels, lids.pupil)
        if pupil and pupil.major < SHRUNKEN * self._clear_px and pupil.may_be_glints(pixels):
            wider = Disc(pupil.x, pupil.y, WIDER * pupil.major)
            around = yield from find_pupil(self._regressor, pixels, wider)
            pupil = around if around and around.error_px < pupil.error_px else pupil
        return judged(lids, pupil, doubt)

    def _sample(self, seen: Sighting, shape: tuple[int, ...]) -> EyeSample:
        lids, pupil = seen.lids, seen.pupil if seen.chance > REPORTED else None
        gap_px = lids.opening.gap_px
        if self._closed:
            openness = self._usual_gap.openness(gap_px, lids.window.width)
            return EyeSample(EyeState.CLOSED, aperture_px=gap_px, openness=openness)
        if pupil:
            self._usual_gap.add(gap_px)
        around = gap_px, self._usual_gap.openness(gap_px, lids.iris_px), lids.iris_px
        if not pupil:
            return EyeSample(EyeState.MEDIUM, None, None, None, None, None, 0.0, *around)
        x, y = pupil.x + self._region.left, pupil.y + self._region.top
        return EyeSample(pupil.state, x, y, *pupil[2:5], seen.hit_chance(shape), *around)


def _goes_on(last: Sighting, seen: Sighting) -> bool:
    """Whether following gave what the frame before leads one to expect, so no search is due."""
    if seen.chance <= REPORTED:
        return False
    if seen.chance > CONVINCING or REPORTED < last.chance < seen.chance + SLIGHT_LOSS:
        return True
    return seen.lids.present > PLAINLY_AN_EYE and seen.lids.settled


def _chance(seen: Sighting) -> float:
    return seen.chance


def _differ(one: Disc, other: Disc) -> bool:
    return one.distance_px(other) > 0.3 * one.width or not 0.7 < one.width / other.width < 1.4
