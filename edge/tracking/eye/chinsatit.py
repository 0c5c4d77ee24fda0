"""Chinsatit and Saitoh (2017): a classifier names the eye's state, and so picks a regressor."""

from typing import NamedTuple

import numpy as np

from edge.models.manifest import EYE_MODELS
from edge.tracking.eye.views import overview
from edge.tracking.tracker import Steps, Tracker
from firmware_bridge.sample import EyeSample, EyeState

OPEN, MEDIUM, CLOSED = STATES = EyeState.OPEN, EyeState.MEDIUM, EyeState.CLOSED


class EyeClass(NamedTuple):
    states: tuple[EyeState, ...]  # the first is reported
    regressor: str | None  # its role


# In the order of the classifier's outputs. A method with one class has no classifier.
CLASSES = {
    "chinsatit-a": (
        EyeClass((OPEN,), "open"),
        EyeClass((MEDIUM,), "medium"),
        EyeClass((CLOSED,), None),
    ),
    "chinsatit-b": (EyeClass((OPEN, MEDIUM), "regressor"), EyeClass((CLOSED,), None)),
    "chinsatit-single": (EyeClass(STATES, "regressor"),),
}


class ChinsatitTracker(Tracker[EyeSample]):
    """Gives a centre but no outline. Confidence is the chance that the eye is not closed."""

    METHODS = tuple(CLASSES)
    SHIPPED = EYE_MODELS  # these methods ship none, so the default is refused by name

    def reset(self) -> None:
        self._known: EyeState | None = None

    def track_as(self, pixels: np.ndarray, state: EyeState) -> EyeSample:
        """With a perfect classifier, as in the paper's methods A* and B*."""
        self._known = state
        return self.track(pixels)

    def steps(self, pixels: np.ndarray) -> Steps[EyeSample]:
        known, self._known = self._known, None
        classes = CLASSES[self.manifest.method]
        _, height, width = next(iter(self.runners.values())).input_shape
        image = overview(pixels, width, height)
        if known or len(classes) == 1:
            chances = np.array([(known or OPEN) in each.states for each in classes], float)
        else:
            chances = (yield self.runners["classifier"], image).copy()
        states, regressor = classes[int(chances.argmax())]
        if regressor is None:
            return EyeSample(CLOSED)

        right, down = (yield self.runners[regressor], image).tolist()
        seen = chances[[each.regressor is not None for each in classes]].sum()
        return EyeSample(
            states[0],
            (right / width + 0.5) * pixels.shape[1] - 0.5,
            (down / height + 0.5) * pixels.shape[0] - 0.5,
            confidence=min(1.0, float(seen)),
        )
