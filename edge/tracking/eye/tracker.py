"""The tracker of one eye, for the shipped models and for those that users train."""

import numpy as np

from edge.models.manifest import EYE_MODELS
from edge.tracking.eye.lids import EyeOutline
from edge.tracking.eye.pupil_only import PupilFollower
from edge.tracking.eye.whole_eye import EyeFollower
from edge.tracking.tracker import Steps, Tracker, run_alone
from firmware_bridge.sample import EyeSample

FRAMES_BETWEEN_SEARCHES = 30  # bounds how long a look-alike could be followed
MOST_FRAMES_LATE = 10
_FOLLOWERS: dict[str, type[EyeFollower | PupilFollower]] = {
    "whole-eye": EyeFollower,
    "default": PupilFollower,
}


class EyeTracker(Tracker[EyeSample]):
    """Finds the state of one eye, its pupil, its iris and its lids. Each pupil is measured in its
    own frame: earlier frames only say where to look, and what the pupil's edge looks like.
    """

    METHODS = tuple(_FOLLOWERS)
    SHIPPED = EYE_MODELS

    def reset(self) -> None:
        self._follower = self._new_follower()
        self._checked = self._two_eyes = False
        self._shape: tuple[int, ...] = ()
        self._frames_to_check = 1
        self._unchecked: np.ndarray | None = None  # the frame before

    @property
    def outline(self) -> EyeOutline | None:
        """The iris and the corners in the latest frame. None if it showed no eye."""
        return self._follower.outline

    @property
    def two_eyes(self) -> bool:
        """The tracker then keeps to the one that it found first."""
        return self._two_eyes

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        if self._unchecked is not None:
            yield from self._check(self._unchecked)
        if self.stills:
            self._follower = self._new_follower()
        elif pixels.shape != self._shape:
            self.reset()
            self._shape = pixels.shape
        found = yield from self._follower.steps(pixels)
        self._frames_to_check -= 1
        # A check waits a little for a frame that took no effort, so that no frame is slow.
        waits = self._follower.busy and self._checked and self._frames_to_check > -MOST_FRAMES_LATE
        if self._frames_to_check <= 0 and not waits:
            self._unchecked = pixels.copy()
        return found

    def catch_up(self) -> None:
        if self._unchecked is not None:
            run_alone(self._check(self._unchecked))

    def _check(self, pixels: np.ndarray) -> Steps[None]:
        self._unchecked, self._checked = None, True
        again = yield from self._follower.check(pixels)
        if again and self.stills:  # no later frame will confirm it
            again = yield from self._follower.check(pixels)
        self._two_eyes |= self._follower.two_eyes
        self._frames_to_check = 1 if again else FRAMES_BETWEEN_SEARCHES

    def _new_follower(self) -> EyeFollower | PupilFollower:
        return _FOLLOWERS[self.manifest.method](self.runners)
