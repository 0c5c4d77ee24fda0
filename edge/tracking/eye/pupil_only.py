"""Runs models of the `default` method, which have a classifier and a regressor and see no lids."""

import numpy as np

from edge.inference.runner import Runner
from edge.tracking.eye.pupil import Disc, Pupil, find_pupil, follow_pupil, sigmoid
from edge.tracking.eye.search import search
from edge.tracking.tracker import Steps
from firmware_bridge.sample import EyeSample, EyeState

SURELY_OPEN = -2.0  # the classifier's logit below which a lost pupil is not taken for a blink
CLOSED = EyeSample(EyeState.CLOSED)


class PupilFollower:
    """A find that is bright is dropped: these models take a sharpened glint for a small pupil."""

    two_eyes = busy = False
    outline = None

    def __init__(self, runners: dict[str, Runner]) -> None:
        self._classifier, self._regressor = runners["classifier"], runners["regressor"]
        self._followed: Disc | None = None

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        followed, self._followed = self._followed, None
        if followed:
            found = yield from follow_pupil(self._regressor, pixels, followed)
            if found and found.next_look and not found.bright:
                return self._report(found, found.absent, pixels)
        searched = yield from search(self._classifier, pixels)
        if searched.hidden > 0:
            return CLOSED
        found = yield from find_pupil(self._regressor, pixels, next(searched.places(0)).pupil)
        if found and not found.bright:
            absent = (searched.hidden + found.absent) / 2
            if sigmoid(-absent) * found.sharpness > 0.5:
                return self._report(found, absent, pixels)
        return CLOSED if searched.hidden > SURELY_OPEN else EyeSample(EyeState.MEDIUM)

    def check(self, pixels: np.ndarray) -> Steps[bool]:
        """Lets go of a pupil that a search would not have picked."""
        if followed := self._followed:
            searched = yield from search(self._classifier, pixels)
            best = next(searched.places(0)).pupil
            if searched.hidden > 0 or followed.distance_px(best) > followed.width / 2:
                self._followed = None
        return False

    def _report(self, found: Pupil, absent: float, pixels: np.ndarray) -> EyeSample:
        self._followed = found.next_look
        return EyeSample(found.state, *found[:5], sigmoid(-absent) * found.hit_chance(pixels.shape))
