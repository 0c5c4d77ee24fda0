import numpy as np
import pytest

from calibration.fit import calibrate, validate
from calibration.model import Calibration
from calibration.pairing import Trace, pair_traces
from calibration.refusal import Refused
from tests.calibration.wearer import HZ, LENS, NINE, held, pairs_along, sweep_px, true_eye

TIME_S = np.arange(10 * HZ) / HZ
TRUE = Calibration(eyes={"right": true_eye()}, lens=LENS)


def eye_trace(looked_px):
    rows = pairs_along(looked_px)
    return {"right": Trace(rows.time_s, rows.pupil_px, rows.confidence)}


def marker_trace(delay_s=0.0, hz=30):
    time_s = np.arange(10 * hz) / hz
    return Trace(time_s, sweep_px(time_s - delay_s), np.ones(len(time_s)))


@pytest.mark.parametrize(("delay_s", "hz"), [(-0.04, 30), (0.0, 30), (0.12, 30), (0.06, 5)])
def test_the_scene_delay_is_found(delay_s, hz):
    eyes, marker = eye_trace(sweep_px(TIME_S)), marker_trace(delay_s, hz)
    pairs, found_s = pair_traces(eyes, marker, LENS, None, swept=True)
    assert found_s == pytest.approx(delay_s, abs=0.004)
    quality = calibrate(pairs, LENS, swept=True).quality
    assert quality.accuracy_deg < 0.25
    assert len(quality.targets) >= 9


def test_a_glance_and_a_blink_become_data_loss():
    looked_px = sweep_px(TIME_S)
    looked_px[300:360] += (90, 40)
    eyes = eye_trace(looked_px)
    eyes["right"].position_px[697:700] += 4  # the lid drags the pupil
    eyes["right"].position_px[700:720] = np.nan
    quality = calibrate(pair_traces(eyes, marker_trace(), LENS, None, True)[0], LENS).quality
    assert quality.accuracy_deg < 0.15
    assert 0.08 < quality.data_loss < 0.12


@pytest.mark.parametrize("first", [50, 200, 330])
def test_a_glance_does_not_bend_a_brief_sweep(first):
    looked_px = sweep_px(TIME_S[: 4 * HZ])
    looked_px[first : first + 60] += (-60, 90)
    pairs, _ = pair_traces(eye_trace(looked_px), marker_trace(), LENS, None, swept=True)
    glancing = np.isin(np.round(pairs["right"].time_s * HZ), range(first, first + 60))
    assert pairs["right"].seen[glancing].mean() < 0.1
    assert pairs["right"].seen[~glancing].mean() > 0.9


def test_a_lasting_error_and_stray_pupils_stay_in_the_accuracy():
    looked_px = sweep_px(TIME_S)
    looked_px[600:] += (60, 0)
    looked_px[100:500:20] += (0, 100)
    pairs, _ = pair_traces(eye_trace(looked_px), marker_trace(), LENS, TRUE, swept=True)
    quality = validate(TRUE, pairs, swept=True)
    assert quality.data_loss < 0.02
    assert quality.accuracy_deg > 2


def test_the_eye_is_given_time_to_reach_each_point():
    target_px = held(NINE, 1.2)
    marker = Trace(np.arange(len(target_px))[::3] / HZ, target_px[::3], np.ones(360))
    pairs, _ = pair_traces(eye_trace(np.roll(target_px, 30, axis=0)), marker, LENS, TRUE, False)
    quality = validate(TRUE, pairs)
    assert (len(quality.targets), quality.data_loss) == (9, 0)
    assert quality.accuracy_deg < 0.1


def test_nothing_is_paired_while_the_marker_is_lost():
    marker = marker_trace()
    kept = (marker.time_s < 4) | (marker.time_s > 6)
    gappy = Trace(marker.time_s[kept], marker.position_px[kept], marker.confidence[kept])
    time_s = pair_traces(eye_trace(sweep_px(TIME_S)), gappy, LENS, TRUE, True)[0]["right"].time_s
    assert not ((time_s > 4) & (time_s < 6)).any()
    with pytest.raises(Refused, match="marker not seen"):
        late = Trace(marker.time_s + 20, marker.position_px, marker.confidence)
        pair_traces(eye_trace(sweep_px(TIME_S)), late, LENS, TRUE, True)
