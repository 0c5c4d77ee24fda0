import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.mapper import GazeMapper
from calibration.model import Calibration
from firmware_bridge.sample import EyeSample, EyeState
from tests.calibration.wearer import LENS, true_eye

CLOSED = EyeSample(EyeState.CLOSED)


def looking_at(x, y=360, confidence=1.0):
    pupil_px = true_eye().pupils_px(LENS.rays(np.array([[x, y]], float)))[0].tolist()
    return EyeSample(EyeState.OPEN, *pupil_px, confidence=confidence)


def mapper(*eyes):
    return GazeMapper(Calibration(eyes=dict.fromkeys(eyes, true_eye()), lens=LENS))


def test_one_eye_maps_to_its_target_and_the_other_is_ignored():
    gaze = mapper("right").map(looking_at(100), looking_at(900, 200, 0.8))
    assert gaze == pytest.approx((900, 200, 0.8), abs=0.01)


@pytest.mark.parametrize(
    "pupil",
    [None, CLOSED, looking_at(640, confidence=0.3), EyeSample(EyeState.OPEN, 900, 0, confidence=1)],
    ids=["no frame", "closed", "unsure", "beyond the eye's reach"],
)
def test_no_usable_pupil_gives_no_gaze_however_recent_the_last(pupil):
    both = mapper("left", "right")
    assert both.map(looking_at(640), looking_at(640))
    assert both.map(pupil, pupil) is None


@given(st.lists(st.sampled_from(["both", "left", "right", "neither"]), max_size=20))
def test_gaze_does_not_jump_as_eyes_close_and_open(pattern):
    both, left, right = mapper("left", "right"), looking_at(680), looking_at(600)
    for _ in range(50):
        both.map(left, right)
    for eyes in pattern:
        gaze = both.map(
            left if eyes in ("both", "left") else CLOSED,
            right if eyes in ("both", "right") else CLOSED,
        )
        assert gaze is None if eyes == "neither" else gaze[0] == pytest.approx(640, abs=2)


def test_a_long_wink_ends_without_a_jump():
    both, left, right = mapper("left", "right"), looking_at(680), looking_at(600)
    lefts = [left] * 50 + [CLOSED] * 3000 + [left] * 50
    x = np.array([both.map(pupil, right)[0] for pupil in lefts])
    assert x[[49, 3049, -1]] == pytest.approx([640, 600, 640], abs=0.5)
    assert abs(np.diff(x)).max() < 10


@pytest.mark.parametrize("left_px", [(640, 100), (400, 400)], ids=["in height", "diverging"])
def test_eyes_that_cannot_both_be_right_give_no_gaze_even_while_one_blinks(left_px):
    both, right = mapper("left", "right"), looking_at(640, 400)
    assert {both.map(looking_at(*left_px, 0.7), right) for _ in range(200)} == {None}
    assert {both.map(None, right) for _ in range(40)} == {None}
    assert both.map(right, right)[:2] == pytest.approx((640, 400), abs=0.01)


def test_a_map_moves_with_its_image():
    matrix = np.array([[1.05, -0.15, 6.0], [0.15, 1.05, -9.0]])
    pupils_px = true_eye().centre_px + np.array([[0, 0], [20, -5], [-12, 18]])
    moved_px = pupils_px @ matrix[:, :2].T + matrix[:, 2]
    assert true_eye().moved(matrix).rays(moved_px) == pytest.approx(true_eye().rays(pupils_px))
