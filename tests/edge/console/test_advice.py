import cv2
import numpy as np
import pytest

from edge.console.advice import advise, look_at
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.sample import EyeSample, EyeState

HEADSET = VirtualHeadset("sim:")
PIXELS, PUPIL = HEADSET.pixels("left", 0), HEADSET.pupil("left", 0)
SHUT = EyeSample(EyeState.CLOSED)


def complaints(looks):
    return {advice.topic: advice.text for advice in advise(looks) if advice.good is False}


def look(pixels, shift_x=0):
    return look_at(pixels, EyeSample(EyeState.OPEN, PUPIL.x + shift_x, *PUPIL[1:]))


def test_a_centre_without_an_outline_is_judged_as_far_as_it_can_be():
    advice = advise([look_at(PIXELS, EyeSample(EyeState.OPEN, PUPIL.x, PUPIL.y))])
    assert [each.good for each in advice] == [True, True, None]


def test_a_good_picture_stays_good_through_a_blink():
    advice = advise([look(PIXELS)] * 8 + [look_at(PIXELS, SHUT)] * 3)
    assert [each.good for each in advice] == [True] * 3


@pytest.mark.parametrize(
    ("seen", "topic", "words"),
    [
        (look(PIXELS // 5), "Exposure", "Too dark"),
        (look(cv2.convertScaleAbs(PIXELS, alpha=2.2)), "Exposure", "Too bright"),
        (look(PIXELS // 4 + 160), "Exposure", "Too bright"),
        (look(cv2.GaussianBlur(PIXELS, (0, 0), 6)), "Focus", "Blurred"),
        (look(np.roll(PIXELS, -72, axis=1), -72), "Framing", "left edge"),
        (look_at(PIXELS, SHUT), "Framing", "No pupil"),
    ],
    ids=["dark", "burnt", "washed out", "blurred", "off centre", "no pupil"],
)
def test_one_fault_gives_one_complaint(seen, topic, words):
    found = complaints([seen])
    assert list(found) == [topic] and words in found[topic]
