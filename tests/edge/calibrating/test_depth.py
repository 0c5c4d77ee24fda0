"""A live calibration with exact pupils, and the marker found in rendered images."""

from dataclasses import replace

import numpy as np
import pytest

from calibration.lens import angles_deg
from calibration.mapper import GazeMapper
from edge.calibrating.files import load_calibration, save_calibration
from edge.calibrating.settings import CalibrationSettings
from edge.simulator.headset import VirtualHeadset
from firmware_bridge.sample import EYES, EyeSample, EyeState
from tests.edge.calibrating.test_live import QUICK, rehearse


def calibrated(folder):
    rig = rehearse(CalibrationSettings(folder=folder, sweep_s=5, slippage=False))
    assert rig.perform("calibrate")["ok"]
    return rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("wearers"))


def looking(rig, distance_m):
    rig.headset = VirtualHeadset(f"{QUICK},task=explore,blink_s=1000,distance_m={distance_m}")
    rig.play(0.3)
    return rig.play(1)


def test_the_marker_gives_the_distance_and_the_file_keeps_it(rig, tmp_path):
    save_calibration(tmp_path / "ana.json", rig.keeper.in_force)
    for eye in load_calibration(tmp_path / "ana.json").eyes.values():
        assert eye.placement.distance_mm == pytest.approx(1200, rel=0.04)


@pytest.mark.parametrize("distance_m", [0.4, 1.0, 3.0])
def test_gaze_rays_and_the_point_are_right_at_any_distance(rig, distance_m):
    samples = looking(rig, distance_m)
    assert rig.headset.errors_deg(samples).mean() < 0.5
    last, time_s = samples[-1], rig.headset.time_s(samples[-1].capture_ns)
    truths = {eye: rig.headset.eye_truth(eye, time_s) for eye in EYES}
    for eye, truth in ((getattr(last, name), truth) for name, truth in truths.items()):
        origin_mm = eye.origin_x_mm, eye.origin_y_mm, eye.origin_z_mm
        assert origin_mm == pytest.approx(truth.origin_mm, abs=6)
        assert angles_deg(np.array([eye.ray_x, eye.ray_y, eye.ray_z]), truth.ray) < 0.5
    true_deg = angles_deg(truths["left"].ray, truths["right"].ray)
    assert last.vergence_deg == pytest.approx(true_deg, abs=0.4)
    point_mm = np.array([last.point_x_mm, last.point_y_mm, last.point_z_mm])
    error_mm = np.linalg.norm(point_mm - rig.headset.truth(time_s).point_mm)
    assert error_mm < 2 * last.point_error_mm
    assert error_mm < 100 * distance_m or distance_m > 1


def settled(calibration, left, right):
    mapper = GazeMapper(calibration)
    return [mapper.look(left, right, step / 10) for step in range(200)][-1]


@pytest.mark.parametrize("fault", ["closed", "too high", "diverging"])
def test_vergence_that_cannot_be_trusted_leaves_the_calibrations_distance(rig, fault):
    sample, calibration = looking(rig, 0.4)[-1], rig.keeper.in_force
    left = {
        "closed": EyeSample(EyeState.CLOSED),
        "too high": replace(sample.left, y=sample.left.y - 5),
        "diverging": replace(sample.left, x=sample.left.x + 16),
    }[fault]
    eyes = {eye: it.model_copy(update={"placement": None}) for eye, it in calibration.eyes.items()}
    plain = settled(calibration.model_copy(update={"eyes": eyes}), left, sample.right)
    gaze = settled(calibration, left, sample.right)
    assert gaze[:2] == pytest.approx(plain[:2], abs=1)
    assert gaze.right_sight and not (gaze.fixation and gaze.fixation.point_mm)
    assert plain.right_sight is None


def test_recentring_at_arms_length_holds_far_away(tmp_path):
    rig = calibrated(tmp_path)
    rig.headset = VirtualHeadset(f"{QUICK},distance_m=0.6")
    assert rig.perform("recentre")["ok"]
    samples = looking(rig, 2.0)
    assert rig.headset.errors_deg(samples).mean() < 0.4
