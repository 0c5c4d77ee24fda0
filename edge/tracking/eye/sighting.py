"""Whether a pupil makes sense in the iris and between the lids that were seen around it."""

import math
from typing import NamedTuple

from edge.tracking.eye.layout import PUPIL_PX
from edge.tracking.eye.lids import Lids
from edge.tracking.eye.pupil import Pupil, sigmoid
from edge.tracking.eye.search import Place

REPORTED, DISPUTED, LIKELY, CONVINCING = 0.33, 0.4, 0.5, 0.85  # chances that a find is the pupil
SURE = 2.5  # a logit that needs no second opinion
# Logits for a first frame, and for one that follows a frame of the same kind.
SHUT = 0.55, -1.2  # from which an eye that gave no pupil is closed
SOME_EYE = 3.3, 0.5  # high, because the network has seen few things that are no eye
PLAINLY_AN_EYE = 4.9
CRISP_ERROR_PX = 0.8  # the crisper a pupil is than this, the less of an eye it needs round it
HALF_HIDDEN, VAGUE_ERROR_PX = -2.0, 2.0
# In widths of the iris.
AGREEMENT = 0.15  # between the two networks' pupils
WIDEST_GLINT, WIDEST_VAGUE = 0.3, 0.7
MOST_ERROR = 0.1
WIDE_OPEN = 0.5
# A centre that lies less than this far inside the lids, in pupil widths, is partly a guess.
CLEAR_DEPTH, GUESSED_CHANCE = 0.3, 0.78


class Sighting(NamedTuple):
    lids: Lids
    pupil: Pupil | None = None
    chance: float = 0.0  # that it is the pupil
    hidden: float = 0.0  # a search's logit that no pupil shows, if there was a search

    def shows_an_eye(self, did_before: bool) -> bool:
        return (
            self.chance > REPORTED
            or self.lids.present + max(self.lids.shut, 0) > SOME_EYE[did_before]
        )

    def is_closed(self, was_before: bool) -> bool:
        if self.chance > REPORTED:
            return False
        lids = self.lids
        narrow = lids.opening.gap_px < WIDE_OPEN * lids.window.width
        absent = min(max(self.pupil.absent, -1), 1) if self.pupil else 1
        shut = lids.shut + self.hidden / 2 + absent
        return shut > (SHUT[was_before] if narrow else 2 * SURE)

    def is_at(self, place: Place) -> bool:
        """Whether it has already measured what a search proposes."""
        window = self.lids.window
        return bool(self.pupil) and window.distance_px(place.pupil) < 0.3 * window.width

    def hit_chance(self, shape: tuple[int, ...]) -> float:
        if not (pupil := self.pupil):
            return 0.0
        chance = self.chance * pupil.hit_chance(shape)
        if (
            pupil.covered > 0
            and self.lids.opening.depth_px(pupil.x, pupil.y) < CLEAR_DEPTH * pupil.major
        ):
            return chance * GUESSED_CHANCE
        return chance


def judged(lids: Lids, pupil: Pupil | None, doubt: float = 0.0, moved: bool = False) -> Sighting:
    """`doubt` is what a search holds against this place, as a logit. `moved` says that the lids
    are those of an earlier frame, when the pupil may have been elsewhere.
    """
    if not pupil:
        return Sighting(lids)
    absent = 0.75 * (pupil.absent + lids.hidden) + 2 + 0.2 * doubt
    if not moved:
        absent += 20 * max(0.0, lids.pupil.distance_px(pupil) / lids.iris_px - AGREEMENT)
    crispness = min(max(math.log(CRISP_ERROR_PX / pupil.error_px), 0), 1)
    absent += SURE * max(0.0, PLAINLY_AN_EYE * (1 - crispness) - lids.present)
    if pupil.bright and pupil.major < WIDEST_GLINT * lids.iris_px:
        absent += SURE
    if pupil.major > WIDEST_VAGUE * lids.iris_px and not pupil.next_look:
        absent += SURE / 2  # it is likelier to be the iris, or lashes
    useless = pupil.error_px * pupil.major / PUPIL_PX > MOST_ERROR * lids.iris_px
    useless &= lids.opening.gap_px > lids.iris_px  # behind narrow lids, even a rough centre helps
    if useless or (pupil.error_px > VAGUE_ERROR_PX and lids.hidden > HALF_HIDDEN):
        absent += SURE  # neither network is sure, so it is likelier to be a shadow
    return Sighting(lids, pupil, sigmoid(-absent) * pupil.sharpness**0.3)


def outvoted(lids: Lids, pupil: Pupil) -> Sighting:
    """For a pupil that the classifier is sure of. Odd light can fool the lid network alone."""
    crisp = pupil.error_px < CRISP_ERROR_PX and pupil.absent < 0
    return Sighting(lids, pupil, DISPUTED if crisp else 0.0)
