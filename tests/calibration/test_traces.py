import numpy as np
import pytest

from calibration.traces import cleaned, speeds_deg_s

TIME_S = np.arange(0, 6, 0.01)
PUPIL_MM = 4 + 0.3 * np.sin(TIME_S)


def test_a_blink_its_edges_and_a_spike_are_filled_in_and_the_rest_is_untouched():
    sizes = PUPIL_MM.copy()
    sizes[192:232] *= np.interp(np.arange(40), (0, 8, 28, 39), (1, 0.9, 0.9, 1))
    sizes[200:220], sizes[400] = np.nan, 6
    clean, filled = cleaned(TIME_S, sizes, np.isfinite(sizes))
    assert clean == pytest.approx(PUPIL_MM, abs=0.02)
    assert filled[192:232].all() and filled[400] and filled.mean() < 0.1
    assert (clean[~filled] == sizes[~filled]).all()


def test_a_long_closure_stays_empty():
    clean, filled = cleaned(TIME_S, PUPIL_MM, (TIME_S < 2) | (TIME_S > 4))
    assert np.isnan(clean[195:410]).all() and np.isfinite(clean[:180]).all() and not filled.any()


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_few_frames_with_no_pupil_give_nothing(count):
    nothing = np.full(count, np.nan)
    assert np.isnan(cleaned(TIME_S[:count], nothing, np.zeros(count, bool))[0]).all()
    assert np.isnan(speeds_deg_s(TIME_S[:count], nothing, nothing)).all()


def test_speed_is_the_axis_own_and_bridges_no_gap():
    time_s = np.delete(TIME_S[:100], range(50, 60))
    yaw, pitch, speed = speeds_deg_s(time_s, 40 * time_s, np.full(90, 60.0))
    assert np.flatnonzero(np.isnan(speed)).tolist() == [0, 49, 50, 89]
    assert (yaw[10], pitch[10], speed[10]) == pytest.approx((40, 0, 20))
