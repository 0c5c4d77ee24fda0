import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.simulator.paint import Ellipse, blur, spot
from edge.tracking.eye.edge_fit import fit_edge
from edge.tracking.eye.resting import Rest

PUPIL = Ellipse(60.3, 59.6, 40, 32, 30)
STEP = st.floats(-0.6, 0.6)


def picture(pupil=PUPIL, blur_px=0.8, tone=20, noise=0.0, seed=0):
    light = np.full((120, 120), 120, np.float32)
    spot(light, pupil, tone, 1, 1)
    grain = np.random.default_rng(seed).normal(0, noise, light.shape)
    return (blur(light, blur_px) + grain).round().clip(0, 255).astype(np.uint8)


def moved(right, down=0.0, size=1.0):
    return Ellipse(PUPIL.x + right, PUPIL.y + down, 40 * size, 32 * size, 30)


def resting(**looks):
    fit = fit_edge(picture(**looks), *PUPIL, bright=looks.get("tone", 0) > 120)
    return Rest(fit), fit


@given(STEP, STEP, st.floats(0.98, 1.02), st.floats(0.8, 3), st.sampled_from((20, 220)))
def test_a_small_move_is_measured_in_full(right, down, size, blur_px, tone):
    rest, fit = resting(blur_px=blur_px, tone=tone)
    x, y, major, minor = rest.move_in(picture(moved(right, down, size), blur_px, tone))
    assert (x - fit.x, y - fit.y) == pytest.approx((right, down), abs=0.08)
    assert (major / fit.major, minor / fit.minor) == pytest.approx((size, size), abs=0.004)


def test_noise_does_not_make_a_tremor_look_smaller():
    shares = []
    for seed in range(40):
        rest, _ = resting(tone=90, noise=2, seed=seed)
        one, other = (
            rest.move_in(picture(moved(right), tone=90, noise=2, seed=100 * side + seed))
            for side, right in ((1, -0.2), (2, 0.2))
        )
        shares.append((other[0] - one[0]) / 0.4)
    assert np.mean(shares) == pytest.approx(1, abs=0.05)


def test_errors_do_not_add_up():
    rest, fit = resting()
    for frame in range(300):
        assert rest.move_in(picture(moved(math.sin(frame / 5)), noise=2, seed=frame))
    assert rest.move_in(picture()) == pytest.approx(fit[:4], abs=0.03)


@pytest.mark.parametrize("gain", [0.93, 1.07])
def test_a_change_of_light_is_no_change_of_size(gain):
    rest, fit = resting()
    assert rest.move_in(cv2.convertScaleAbs(picture(), alpha=gain)) == pytest.approx(
        fit[:4], abs=0.08
    )


@pytest.mark.parametrize("phase", range(6))
def test_a_band_of_flicker_is_no_move(phase):
    rest, fit = resting(tone=60)
    bands = 1 + 0.05 * np.sin(np.arange(120)[:, None] / 20 + phase)
    lit = (picture(tone=60) * bands).round().astype(np.uint8)
    assert rest.move_in(lit)[:2] == pytest.approx(fit[:2], abs=0.04)


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(picture(moved(3)), id="a glance"),
        pytest.param(picture(moved(45)), id="a far one"),
        pytest.param(picture(moved(0, size=1.1)), id="wider"),
        pytest.param(picture(PUPIL._replace(major=44, minor=28)), id="another shape"),
        pytest.param(np.where(np.arange(120)[:, None] < 52, 120, picture()), id="a lid"),
        pytest.param(np.full((120, 120), 70, np.uint8), id="blank"),
    ],
)
def test_any_other_change_is_left_to_the_network(later):
    assert resting()[0].move_in(later) is None


def test_a_patch_with_no_edge_is_never_followed():
    blank = np.full((120, 120), 70, np.uint8)
    assert Rest(fit_edge(blank, *PUPIL)).move_in(blank) is None
