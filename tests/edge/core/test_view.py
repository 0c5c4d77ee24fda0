import cv2
import numpy as np
import pytest

from edge.cameras.settings import CameraSettings
from firmware_bridge import EyeSample, EyeState

FRAME = cv2.ellipse(np.zeros((90, 241), np.uint8), ((170, 35), (40, 16), 25), 255, -1)


def view(**settings):
    return CameraSettings(source="sim:", **settings).view


def measure(pixels):
    moments = cv2.moments(pixels)
    angle_deg = np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])) / 2
    x, y = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    return EyeSample(EyeState.OPEN, x, y, 40, 16, angle_deg % 180, 1.0)


@pytest.mark.parametrize("region", [{}, {"half": "right"}, {"crop": (130, 5, 100, 70)}])
@pytest.mark.parametrize("flip", [None, "horizontal", "vertical"])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_pupil_is_reported_where_the_camera_saw_it(rotation, flip, region):
    turned = view(rotation=rotation, flip=flip, **region)
    found, truth = turned.restore(measure(turned.apply(FRAME)), FRAME.shape), measure(FRAME)
    assert (found.x, found.y, found.angle_deg) == pytest.approx((truth.x, truth.y, truth.angle_deg))


def test_rotation_is_clockwise():
    assert view(rotation=90).apply(np.uint8([[1, 2], [3, 4]])).tolist() == [[3, 1], [4, 2]]


def test_two_eyes_share_a_frame():
    left, right = (CameraSettings(source="a.mp4", half=half) for half in ("left", "right"))
    assert left.capture == right.capture
    assert not left.view.apply(FRAME).any() and right.view.apply(FRAME).shape == (90, 120)


def test_a_closed_eye_has_nothing_to_move():
    closed = EyeSample(EyeState.CLOSED)
    assert view(rotation=90).restore(closed, FRAME.shape) == closed


def test_a_crop_outside_the_frame_is_refused():
    with pytest.raises(ValueError, match="outside the 241×90 frames"):
        view(crop=(200, 0, 50, 50)).apply(FRAME)
