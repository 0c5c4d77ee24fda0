"""Where a label's pupil comes from, when nobody has drawn it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from edge.labels.eyes import PERSON, Label
from firmware_bridge.sample import EyeSample, EyeState

ELLIPSE = ("x", "y", "major", "minor", "angle_deg")
USUAL_PUPIL = 0.1  # of the frame's diagonal


def with_pupil(label: Label, of: Label | EyeSample | None) -> Label:
    ellipse: dict[str, Any] = {key: getattr(of, key, None) for key in ELLIPSE}
    return replace(label, **ellipse)


def lacks_a_pupil(label: Label) -> bool:
    return label.x is None and label.state is not EyeState.CLOSED


def usual_width_px(labels: Iterable[Label], shape: tuple[int, ...]) -> float:
    """People's outlines count first: on a camera that needs mending, the model's may be glints."""
    widths = [(label.major, label.labelled_by) for label in labels if label.major]
    diagonal = math.hypot(*shape)
    plausible = [it for it, _ in widths if 0.03 < it / diagonal < 0.4]
    drawn = [it for it, author in widths if author == PERSON and it < diagonal / 2]
    return median(drawn or plausible or [USUAL_PUPIL * diagonal])


def inherit_through_blinks(labels: Sequence[Label]) -> list[Label]:
    """Blink frames take the pupil of the last open frame, or of the first if none came before.

    The eye is taken to hold still through a blink (Chinsatit and Saitoh 2017, section 4.1). A
    half-covered pupil stays where it is if a person placed it, or if the eye plainly moved.
    """
    donors = [label for label in labels if label.state is EyeState.OPEN and label.x is not None]
    if not donors:
        return list(labels)
    passed, result = 0, []
    for label in labels:
        before, after = donors[max(passed - 1, 0)], donors[min(passed, len(donors) - 1)]
        if label is after:
            passed += 1
        elif label.state is EyeState.CLOSED or (
            label.labelled_by != PERSON and _held_still(before, after)
        ):
            label = with_pupil(label, before)
        result.append(label)
    return result


def _held_still(before: Label, after: Label) -> bool:
    centres = np.array([(before.x, before.y), (after.x, after.y)], float)
    return math.dist(*centres) <= max((before.major or 0) / 4, 2)
