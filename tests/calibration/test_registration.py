import cmath
import math
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibration.following import Follower
from calibration.memory import Memory
from calibration.move import STILL, Move
from calibration.registration import Skin
from calibration.sketch import Sketch, blurred

RADIUS_PX = 45


@cache
def skin(shape=(192, 192), seed=0):
    grain = blurred(np.random.default_rng(seed).normal(0, 1, shape).astype(np.float32), 2.5)
    return cv2.convertScaleAbs(grain, alpha=12 / grain.std(), beta=120)


def middle_of(pixels):
    return complex(*pixels.shape[::-1]) / 2


def sketch(pixels, move=STILL):
    moved = cv2.warpAffine(pixels, move.matrix, pixels.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    return Sketch.of(moved, move(middle_of(pixels)))


@settings(max_examples=25)
@given(
    st.complex_numbers(max_magnitude=25),
    st.floats(-10, 10),
    st.floats(0.9, 1.12),
    st.sampled_from([(192, 192), (150, 200), (241, 199)]),
)
def test_a_search_finds_any_move_within_reach(shift, turn_deg, scale, shape):
    pixels, middle = skin(shape), middle_of(skin(shape))
    move = Move.about(middle, cmath.rect(scale, math.radians(turn_deg)), shift)
    found = Skin(Memory.of([sketch(pixels)], RADIUS_PX), RADIUS_PX).search(sketch(pixels, move))
    assert found.score > 0.8 and abs(found.move(middle) - move(middle)) < 0.3
    assert abs(found.move.factor - move.factor) < 0.005


@pytest.mark.parametrize("shape", [(96, 96), (400, 400), (480, 640), (1081, 1919)])
def test_a_sketch_knows_where_its_cells_lie(shape):
    place = complex(0.8 * shape[1], 0.7 * shape[0])
    rows, columns = np.indices(shape)
    dot = np.exp(-((abs(columns + 1j * rows - place) * 60 / math.sqrt(math.prod(shape))) ** 2))
    made = Sketch.of((50 + 150 * dot).round().astype(np.uint8), place)
    moments = cv2.moments(np.maximum(made.detail, 0))
    assert abs(complex(moments["m10"], moments["m01"]) / moments["m00"] - made.pupil) < 0.15


def striped():
    """A third of its skin is upright stripes, which no upright slip changes."""
    pixels = skin().copy()
    pixels[:, :64] = pixels[0, :64]
    pixels[:, 64:] = np.mean([pixels[:, 64:], np.roll(pixels[:, 64:], 10, axis=0)], axis=0)
    return pixels


def test_a_slip_along_a_straight_edge_is_a_slip():
    follower = Follower(Memory.of([sketch(striped())], RADIUS_PX), RADIUS_PX)
    for check in range(8):
        assert follower.see(sketch(striped()), check / 10)
    slipped = sketch(striped(), Move(offset=10j))
    assert [follower.see(slipped, 1 + check / 10) for check in range(3)] == [False, True, True]
    assert follower.shift_px == pytest.approx(10j, abs=0.5)


@pytest.mark.parametrize("misses", range(6))
def test_skin_that_was_lost_is_found_within_three_checks_or_after_a_pause(misses):
    for pause_s, checks in ((0, 4), (2, 2)):  # the last confirms it
        follower = Follower(Memory.of([sketch(skin())], RADIUS_PX), RADIUS_PX)
        assert not any(follower.see(sketch(skin(seed=1)), 0) for _ in range(misses))
        assert any(follower.see(sketch(skin(), Move(offset=20)), pause_s) for _ in range(checks))
