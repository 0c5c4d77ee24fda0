"""On the virtual eye's exact outlines, so that only the model is under test."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.eye_clips import Clip, by_gazed, change_percent, rigid_error_deg
from calibration.lens import angles_deg
from edge.core.view import View
from edge.pipeline.eye_model import UNKNOWN, EyeModel, optics_of
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.sample import EyeSample, EyeState

RATE_HZ, SIZE = 20, (192, 192)


@cache
def truths(options="", seconds=12):
    headset = VirtualHeadset(f"sim:task=explore,anatomy=varied,{options}")
    return [headset.eye_truth("right", n / RATE_HZ) for n in range(seconds * RATE_HZ)]


def seen(truths, iris=True):
    return [
        EyeSample(EyeState.OPEN, *it.pupil, 1.0, iris_px=it.iris.major if iris else None)
        for it in truths
    ]


def read(eyes, hindsight=False):
    return by_gazed(Clip([n / RATE_HZ for n in range(len(eyes))], eyes, SIZE, 0), hindsight)


def measures(eyes, view=None, catching_up=False):
    model, rows = EyeModel(optics_of(view or View(), SIZE)), []
    for n, eye in enumerate(eyes):
        rows.append(model.measure(eye, n * 1_000_000_000 // RATE_HZ))
        if catching_up:
            model.catch_up()
    return np.array(rows, float)


def moved(eyes, shift_px=0j, scale=1.0):
    def move(eye):
        place = (complex(eye.x, eye.y) - 96 - 96j) * scale + 96 + 96j + shift_px
        sizes = {name: getattr(eye, name) * scale for name in ("major", "minor", "iris_px")}
        return replace(eye, x=place.real, y=place.imag, **sizes)

    return [move(eye) for eye in eyes]


@pytest.mark.parametrize("iris", [True, False], ids=["with an iris", "without"])
@pytest.mark.parametrize("options", ["wearer=0", "wearer=2,off_axis_deg=35", "wearer=4"])
def test_five_seconds_of_looking_about_give_angles_and_millimetres(options, iris):
    later, found = slice(5 * RATE_HZ, None), read(seen(truths(options), iris))
    axes = np.array([it.axis for it in truths(options)])[later]
    true_mm = np.array([it.pupil_mm for it in truths(options)])[later]
    assert rigid_error_deg(found.axes[later], axes) < 1
    assert angles_deg(found.axes[later], axes).max() < 15  # so no sign is wrong
    assert found.pupil_mm[later] == pytest.approx(true_mm, rel=0.06 if iris else 0.16)


def test_a_steady_pupil_keeps_its_size_wherever_the_eye_looks():
    changes = []
    for wearer in range(3):
        wide = truths(f"wearer={wearer},pupil_mm=4,reach_deg=37.5")
        axes, majors = np.array([it.axis for it in wide]), np.array([it.pupil.major for it in wide])
        changes.append(change_percent(read(seen(wide), hindsight=True).pupil_mm, axes))
        assert changes[-1] < change_percent(majors, axes) / 2
    assert np.mean(changes) < 1.5


def test_a_stare_gives_no_angles_and_only_an_iris_gives_it_millimetres():
    stare = truths()[:1] * 100
    assert np.isnan(measures(seen(stare, iris=False))).all()
    yaw_deg, _, pupil_mm, *ball = measures(seen(stare))[-1]
    assert np.isnan([yaw_deg, *ball]).all()
    assert pupil_mm == pytest.approx(stare[0].pupil_mm, rel=0.06)


def test_a_long_stare_and_blinks_leave_the_ball_where_it_is():
    eyes = seen(truths())
    lid = replace(eyes[-1], y=eyes[-1].y + 4, minor=eyes[-1].minor * 0.6, angle_deg=0)
    blink = [lid, EyeSample(EyeState.CLOSED), EyeSample(EyeState.CLOSED), lid, *eyes[-1:] * 20]
    balls = measures(eyes + eyes[-1:] * 600 + blink * 30)[len(eyes) + RATE_HZ :, 3:]
    assert np.ptp(balls, axis=0).max() < 0.2


@pytest.mark.parametrize(("shift_px", "scale"), [(9, 1), (-5 + 12j, 1), (6j, 0.85)])
def test_a_slip_is_followed_and_hindsight_mends_the_time_that_took(shift_px, scale):
    before = seen(truths())
    eyes, count = before + moved(before, shift_px, scale), len(before)
    live, late = read(eyes), read(eyes, hindsight=True)
    assert angles_deg(live.axes[-60:], live.axes[count - 60 : count]).mean() < 2
    assert np.median(angles_deg(late.axes[count:], late.axes[:count])[:60]) < 2
    assert live.pupil_mm[-60:] == pytest.approx(live.pupil_mm[count - 60 : count], rel=0.04)


def test_another_eye_is_learned_afresh():
    other = truths("wearer=2,off_axis_deg=35")
    mirrored = [replace(it, y=191 - it.y, angle_deg=180 - it.angle_deg) for it in seen(other)]
    found = read(seen(truths()) + mirrored * 2).axes[-100:]
    assert rigid_error_deg(found, np.array([it.axis for it in other[-100:]])) < 1.5


def test_with_hindsight_the_first_frame_is_as_good_as_the_last():
    eyes = seen(truths())
    found = read(eyes + eyes[:1], hindsight=True)
    assert np.isnan(read(eyes).axes[0]).all()
    assert found.axes[0] == pytest.approx(found.axes[-1])


def test_learning_makes_no_step_that_could_pass_for_a_saccade():
    axes, true_axes = read(seen(truths())).axes, np.array([it.axis for it in truths()])
    resting = angles_deg(true_axes[1:], true_axes[:-1]) < 0.1
    assert np.nanmax(angles_deg(axes[1:], axes[:-1])[resting]) * RATE_HZ < 20


def test_catching_up_changes_no_result():
    eyes = seen(truths())
    np.testing.assert_array_equal(measures(eyes), measures(eyes, catching_up=True))


def test_a_focal_length_is_used_when_it_is_given():
    model = EyeModel(optics_of(View(focal_px=400), SIZE))
    for n, eye in enumerate(seen(truths())):
        model.learn(eye, n * 50_000_000)
    assert model.learner.ball.perspective == pytest.approx(model.learner.ball.radius_px / 400)


@pytest.mark.filterwarnings("error")
def test_pupils_that_fit_no_ball_give_none():
    rng = np.random.default_rng(0)
    places = rng.uniform((0, 0, 20, 8, 0), (192, 192, 40, 20, 180), (60, 5)).tolist()
    eyes = [EyeSample(EyeState.OPEN, *place, 1.0) for place in places for _ in range(8)]
    assert np.isnan(measures(eyes)[:, 0]).mean() > 0.9
    centre_only = EyeSample(EyeState.OPEN, 90, 90, confidence=1)
    assert EyeModel(optics_of(View(), SIZE)).measure(centre_only, 0) == UNKNOWN


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", [{"x": 1e30}, {"minor": 1e-9}, {"iris_px": -3.0}])
def test_impossible_numbers_in_a_recording_do_no_harm(damage):
    eyes = [replace(eye, **damage) if n % 7 == 0 else eye for n, eye in enumerate(seen(truths()))]
    assert measures(eyes)[-1] == pytest.approx(measures(seen(truths()))[-1], abs=1)
