import json

import pytest

from benchmarks.daemon_rig import true_calibration
from calibration.model import MountedCamera
from edge.calibrating.keeper import Keeper
from edge.calibrating.live import LiveCalibrator
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import Wearers, starting_calibration
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from firmware_bridge.sample import EyeSample, EyeState
from tests.edge.daemon.conftest import wait_for

QUICK = "sim:eye_hz=30,scene_hz=10"


@pytest.fixture
def settings(tmp_path):
    return CalibrationSettings(folder=tmp_path / "wearers", sweep_s=5, slippage=False)


def rehearse(settings, options="task=sweep"):
    """With exact pupils, which is quick. The marker is still found in rendered images."""

    def see(eye, time_s):
        if rig.headset.truth(time_s).openness < 0.5:
            return EyeSample(EyeState.CLOSED)
        return EyeSample(EyeState.OPEN, *rig.headset.pupil(eye, time_s), 1.0)

    rig = Rehearsal(VirtualHeadset(f"{QUICK},{options}"), settings, see)
    return rig


def error_deg(rig, options="wearer=0", seconds=2):
    rig.headset = VirtualHeadset(f"{QUICK},task=explore,{options}")
    return rig.headset.errors_deg(rig.play(seconds)).mean()


@pytest.mark.parametrize("camera", ["right", "scene"])
def test_a_camera_that_changes_size_ends_the_calibration(settings, camera):
    rig = rehearse(settings)
    rig.calibrator.start("calibrate")
    rig.play(4.4)
    rig.keeper.resize(camera, tuple(2 * side for side in rig.keeper.cameras[camera].size))
    rig.play(0.1)
    result = wait_for(lambda: rig.calibrator.status()["result"])
    assert result["cause"] == "resized" and camera in result["message"]
    assert rig.keeper.in_force is None


def test_a_sweep_and_then_a_slip_through_rendered_images(tmp_path):
    rig = Rehearsal(VirtualHeadset(f"{QUICK},delay_ms=60"), CalibrationSettings(folder=tmp_path))
    result = rig.perform("calibrate")
    assert result["ok"] and rig.time_s < 10.5
    assert rig.keeper.in_force.scene_delay_s == pytest.approx(0.06, abs=0.01)
    assert result["quality"]["accuracy_deg"] < 0.5
    assert error_deg(rig) < 0.4
    assert rig.slippage.status()["state"] == "watching"

    slip = "slip_mm=2,slip_s=0"
    assert error_deg(rig, slip) < 1
    assert json.loads(json.dumps(rig.slippage.status()))["state"] == "compensating"
    assert [notice.subject for notice in rig.notices[:4]] == [
        *(f"calibration.{what}" for what in ("started", "successful", "stopped")),
        "slippage.compensated",
    ]


@pytest.mark.parametrize("points", [5, 9])
def test_points_advance_as_each_is_held(settings, points):
    rig, shown = rehearse(settings, "task=points"), []
    rig.calibrator.start("calibrate", points=points)
    for _ in range(2):
        shown.append(rig.calibrator.status()["procedure"]["target"])
        rig.play(1.5)
    assert shown == [[0.5, 0.5], [0.1, 0.1]]
    rig.calibrator.cancel()
    assert len(rig.perform("calibrate", points=points)["quality"]["targets"]) == points
    assert error_deg(rig) < 0.5


def test_validation_shows_a_slip_and_recentring_mends_it(settings):
    rig = rehearse(settings)
    rig.perform("calibrate")
    assert rig.perform("validate")["quality"]["accuracy_deg"] < 0.4
    slip = "slip_mm=1,slip_s=0"
    rig.headset = VirtualHeadset(f"{QUICK},{slip}")
    result = rig.perform("validate")
    assert result["cause"] == "inaccurate" and result["quality"]["accuracy_deg"] > 4
    assert rig.perform("recentre")["ok"]
    assert error_deg(rig, slip) < 0.7
    assert starting_calibration(settings) == rig.keeper.in_force


def test_a_refusal_keeps_the_previous_calibration_and_wearer(settings):
    rig = rehearse(settings)
    rig.perform("calibrate", "Zoë")
    good = rig.keeper.in_force
    rig.headset = VirtualHeadset(f"{QUICK},task=explore")
    assert not rig.perform("calibrate", "Ben")["ok"]
    assert rig.keeper.in_force == good == starting_calibration(settings)
    assert rig.notices[-2].subject == "calibration.failed"

    status = rig.calibrator.status()
    assert (status["wearer"], status["wearers"]) == ("Zoë", ["Zoë"])
    rig.calibrator.select_wearer("Ben")
    assert rig.keeper.in_force is starting_calibration(settings) is None
    rig.calibrator.select_wearer("Zoe\u0308 ")
    assert rig.keeper.in_force == good

    from_file = settings.model_copy(update={"file": settings.folder / "Zoë.json"})
    assert rehearse(from_file).calibrator.status()["wearer"] == "default"

    rig.keeper.resize("left", (320, 240))
    assert "left camera was 192×192" in rig.calibrator.status()["problem"]
    with pytest.raises(ValueError, match="calibrate again"):
        rig.calibrator.start("recentre")

    (settings.folder / "Zoë.json").write_text("{")
    assert starting_calibration(settings) is None


def test_a_rehearsal_never_replaces_a_calibration_made_with_real_cameras(settings):
    real = true_calibration(192)
    real = real.model_copy(
        update={"views": {"right": MountedCamera(size=(192, 192), device="/dev/video0")}}
    )
    Wearers(settings.folder).save("ana", real)
    rig = rehearse(settings)
    assert "the one that ana made with real cameras" in rig.perform("calibrate")["message"]
    assert rig.keeper.in_force != real == starting_calibration(settings)


def test_with_no_marker_it_gives_up_and_says_why(settings):
    rig = rehearse(settings)
    rig.headset = VirtualHeadset("sim:eye_hz=2,scene_hz=1")
    rig.headset.pixels = lambda camera, time_s: VirtualHeadset().pixels("left", 0)
    assert rig.perform("calibrate")["cause"] == "marker_not_seen"


def test_a_calibration_that_cannot_be_saved_is_still_used(settings):
    settings.folder.write_text("not a folder")
    rig = rehearse(settings)
    assert "will not survive a restart" in rig.perform("calibrate")["message"]
    assert rig.keeper.in_force


def test_requests_that_cannot_be_met_say_why(settings):
    rig = rehearse(settings)
    calibrator = rig.calibrator
    for request, message in [
        (calibrator.finish, "is under way"),
        (lambda: calibrator.start("recentre"), "calibrate first"),
        (lambda: calibrator.start("calibrate", points=7), "5 or 9 points"),
        (lambda: calibrator.start("calibrate", "../ana"), "cannot name a wearer"),
        (lambda: [calibrator.start("calibrate") for _ in range(2)], "finish or cancel it first"),
    ]:
        with pytest.raises(ValueError, match=message):
            request()
    calibrator.cancel()
    calibrator = LiveCalibrator(settings, Keeper("headset", {"right": ""}), print)
    with pytest.raises(ValueError, match="no scene camera"):
        calibrator.start("calibrate")
