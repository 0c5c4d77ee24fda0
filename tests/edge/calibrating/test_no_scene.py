"""Procedures on an application's targets, and on one look ahead, for a headset with no scene."""

import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.vr import ABOUT, Follower, after_one_look, errors_deg, without_scene
from calibration.ahead import SeenEye, maps_from_look
from calibration.pairs import Pairs
from calibration.refusal import Refused
from edge.calibrating.ahead import Glances
from edge.calibrating.files import load_calibration
from edge.calibrating.keeper import Keeper
from edge.calibrating.live import LiveCalibrator
from edge.calibrating.wearers import Wearers
from edge.core.services import Target
from edge.core.view import View
from edge.daemon.mounting import calibration_settings
from edge.daemon.settings import Settings
from edge.simulator.headset import VirtualHeadset
from firmware_bridge import EyeSample, EyeState, GazeSample
from firmware_bridge.sample import EYES

FIXTURE = Path(__file__).parents[2] / "fixtures/calibration-v2/ana.json"
WEARER = "sim:wearer=1,eye_hz=30,realistic=1"
GRID = [(x, y) for x in (-0.3, 0, 0.3) for y in (-0.25, 0, 0.25)]


def grid(*depths_mm, scale=1):
    depths = np.resize(depths_mm, len(GRID))
    return [(scale * x * z, scale * y * z, z) for (x, y), z in zip(GRID, depths, strict=True)]


def perform(rehearsal, procedure, points, hold_s=1.0, follows=True):
    calibrator, headset = rehearsal.calibrator, rehearsal.headset
    rehearsal.play(0.1)
    calibrator.start_with_targets(procedure)
    for point_mm in points:
        headset.point_mm = point_mm if follows else headset.point_mm
        calibrator.add_targets([Target(round(rehearsal.time_s * 1e9), point_mm, hold_s - 0.02)])
        rehearsal.play(hold_s)
    calibrator.finish()
    rehearsal.play(0.5)
    while calibrator.status()["procedure"]:
        time.sleep(0.01)
    return calibrator.status()["result"]


def error_deg(rehearsal, point_mm):
    rehearsal.headset.point_mm = point_mm
    samples = rehearsal.play(1)[15:]
    return errors_deg(rehearsal.headset, samples).mean(), [it for it in samples if it.valid][-1]


@pytest.fixture
def rehearsal(tmp_path):
    return without_scene(Follower(WEARER), tmp_path, true_pupils=True)


def test_targets_at_any_depths_calibrate_validate_and_recentre(rehearsal):
    made = perform(rehearsal, "calibrate", grid(400, 1000, 3000, 600))
    assert made["ok"] and made["quality"]["accuracy_deg"] < 0.3
    for point_mm in (100, -60, 500), (-500, 300, 2500):
        error, sample = error_deg(rehearsal, point_mm)
        assert error < 0.3 and sample.point_z_mm == pytest.approx(point_mm[2], rel=0.3)
    assert (
        perform(rehearsal, "validate", grid(2000, 500, scale=0.7))["quality"]["accuracy_deg"] < 0.3
    )

    rehearsal.headset = Follower(f"{WEARER},slip_mm=1.5,slip_s=0")
    assert perform(rehearsal, "validate", grid(1000))["cause"] == "inaccurate"
    assert perform(rehearsal, "recentre", [(50, 50, 700)], hold_s=2.5)["message"] == "Recentred."
    assert error_deg(rehearsal, (50, 50, 700))[0] < 0.3

    rehearsal.headset = Follower(WEARER)  # a look ahead moves this calibration, and keeps it
    assert rehearsal.perform("recentre")["message"] == "Recentred."
    assert error_deg(rehearsal, (0, 0, 2000))[0] < 0.3
    assert rehearsal.keeper.in_force.quality


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ([], {}, "no_targets"),
        (grid(1000), {"hold_s": 0.3}, "no_targets"),
        (grid(1000)[:3], {}, "too_few_targets"),
        (grid(1000), {"follows": False}, "wearer_not_following"),
    ],
)
def test_the_usual_refusals(rehearsal, points, options, cause):
    assert perform(rehearsal, "calibrate", points, **options)["cause"] == cause
    assert not rehearsal.keeper.chosen


def test_bad_targets_are_refused(rehearsal):
    calibrator = rehearsal.calibrator
    with pytest.raises(ValueError, match="let an application"):
        calibrator.start("calibrate")
    with pytest.raises(ValueError, match="under way"):
        calibrator.add_targets([])
    calibrator.start_with_targets("calibrate")
    for target, cause in [
        (Target(10**18, (0, 0, 1000)), "another clock"),
        (Target(0, (0, 0, -1000)), "not in view"),
        (Target(0, (np.nan, 0, 1000)), "not in view"),
        (Target(0, (0, 0, 1000), 1e9), "seconds"),
    ]:
        with pytest.raises(ValueError, match=cause):
            calibrator.add_targets([target])


@pytest.mark.parametrize("wearer", ["wearer=0", "wearer=1,realistic=1"])
def test_one_look_ahead_gives_usable_angles(wearer):
    mean_deg, _, with_gaze = after_one_look(f"sim:eye_hz=30,{wearer}", True, scored_s=8)
    assert mean_deg < 2.5 and with_gaze > 0.9


def test_a_look_ahead_needs_a_steady_eye_that_has_also_looked_about(rehearsal):
    assert rehearsal.perform("recentre")["cause"] == "eye_not_known"
    rehearsal.headset = VirtualHeadset(f"{WEARER},{ABOUT}")
    assert rehearsal.perform("recentre")["cause"] == "wearer_not_following"
    assert not rehearsal.keeper.chosen


@pytest.mark.parametrize("view", [View(rotation=90), View(rotation=270, flip="horizontal")])
def test_a_camera_is_turned_upright_as_its_settings_say(view):
    glances, eye = Glances(), EyeSample(EyeState.OPEN, 5, 5, confidence=1)
    glances.add(GazeSample(0, 0, right=replace(eye, ball_x=5, ball_y=5, ball_px=50)))
    look = Pairs(np.zeros(1), np.ones((1, 2)), np.ones(1), np.ones((1, 2)))
    upright = glances.seen({"right": look}, {"right": view})["right"].upright
    pixels = np.zeros((9, 9), np.uint8)
    pixels[4 + 1, 4 + 3] = 1
    assert tuple(np.argwhere(view.apply(pixels))[0][::-1] - 4) == tuple(upright @ (3, 1))


def looking_about(left_image):
    """The left camera's image is the right one's, transformed by that matrix."""
    pupils_px = np.random.default_rng(0).uniform(-20, 20, (100, 2))
    images = {"right": np.eye(2), "left": np.array(left_image)}
    return {
        eye: SeenEye((0, 0), 60, np.eye(2), np.zeros(2), pupils_px @ image.T)
        for eye, image in images.items()
    }


@pytest.mark.parametrize(
    "left_image",
    [[[-1, 0], [0, -1]], [[0, 1], [-1, 0]], [[-1, 0], [0, 1]], [[1, 0], [0, -1]]],
    ids=["upside down", "on its side", "mirrored", "mirrored and upside down"],
)
def test_a_look_ahead_is_refused_if_one_camera_is_not_upright(left_image):
    with pytest.raises(Refused, match=r"cameras not upright: .* rotation and flip"):
        maps_from_look(looking_about(left_image))


@pytest.mark.parametrize("turn", [View(rotation=180), View(rotation=90), View(flip="vertical")])
def test_a_look_ahead_is_refused_if_both_cameras_are_turned_alike(rehearsal, turn):
    rehearsal.headset = VirtualHeadset(f"{WEARER},{ABOUT}")
    glances, samples = Glances(), rehearsal.play(10)
    for sample in samples:
        glances.add(sample)
    pupils_px = {eye: Follower(WEARER).pupil(eye, 0)[:2] for eye in EYES}
    looks = {
        eye: Pairs(np.zeros(1), np.array([it]), np.ones(1), np.ones((1, 2)))
        for eye, it in pupils_px.items()
    }
    assert maps_from_look(glances.seen(looks, {}))
    turned = glances.seen(looks, dict.fromkeys(EYES, turn))
    with pytest.raises(Refused, match="both cameras seem"):
        maps_from_look(turned)
    assert maps_from_look(turned, upright=True)


def test_a_look_ahead_names_the_scene_camera_that_a_calibration_needs(rehearsal, tmp_path):
    Wearers(tmp_path).save("ana", load_calibration(FIXTURE))
    with pytest.raises(ValueError, match=r"made with a scene camera, .* add it with --scene"):
        rehearsal.calibrator.start("recentre", "ana")
    assert rehearsal.keeper.wearer == "default"


def test_a_look_ahead_shares_out_a_moderate_turn_between_the_cameras():
    maps = maps_from_look(looking_about([[0.6, -0.8], [0.8, 0.6]]))
    right, left = maps["right"].rays(np.array([[10, 0]])), maps["left"].rays(np.array([[6, 8]]))
    assert right == pytest.approx(left, abs=0.02)


def test_a_lone_eye_must_be_said_to_be_upright():
    lone = {"right": looking_about(np.eye(2))["right"]}
    with pytest.raises(Refused, match="upright = true"):
        maps_from_look(lone)
    assert list(maps_from_look(lone, upright=True)) == ["right"]


@pytest.mark.parametrize(
    ("changes", "starts"),
    [
        ({}, False),
        ({"calibration.upright": True}, True),
        ({"cameras.right.rotation": 180}, True),
        ({"cameras.right.source": "sim:"}, True),
    ],
)
def test_the_settings_say_whether_a_lone_eye_is_upright(changes, starts):
    settings = Settings().changed({"cameras.right.source": "/dev/video0"} | changes)
    keeper, notices = Keeper("headset", {"right": ""}), []
    table = calibration_settings(settings)
    calibrator = LiveCalibrator(table, keeper, notices.append, views=settings.views)
    with nullcontext() if starts else pytest.raises(ValueError, match="which way is up"):
        calibrator.start("recentre")
    assert bool(notices) == starts
