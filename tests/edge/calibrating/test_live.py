import json
from dataclasses import replace

import pytest

from benchmarks.daemon_rig import true_calibration
from calibration.model import MountedCamera
from edge.calibrating.keeper import Keeper
from edge.calibrating.live import LiveCalibrator
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import Wearers, starting_calibration
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from tests.edge.calibrating.conftest import QUICK, error_deg, rehearse
from tests.edge.daemon.conftest import wait_for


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
    assert any(rig.perform("recentre")["ok"] for _ in range(2))  # the wearer may glance away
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


@pytest.fixture(params=["intrinsics=1", "realistic=1,wearer=1"])
def worn(request, settings):
    """A calibrated rig, and a way to change what its wearer does."""
    rig = rehearse(settings, request.param)
    assert rig.perform("calibrate", "Ana")["ok"]

    def change(options):
        rig.headset = VirtualHeadset(f"{QUICK},{request.param},{options}")

    return rig, change


def test_no_validation_passes_wrongly(worn):
    rig, change = worn
    assert rig.perform("validate")["ok"]
    change("slip_mm=1,slip_s=0")
    assert rig.perform("validate")["cause"] == "inaccurate"
    change("reach_deg=1")
    assert "turn the head further" in rig.perform("validate")["message"]

    change("")
    truth, shut_s = rig.headset.truth, rig.time_s + 1
    rig.headset.truth = lambda time_s: replace(truth(time_s), openness=time_s < shut_s)
    result = rig.perform("validate")
    assert result["cause"] == "pupil_rarely_seen" and result["quality"]["data_loss"] > 0.8


def test_looking_about_never_recentres(worn, settings):
    rig, change = worn
    good = rig.keeper.chosen
    change("task=explore")
    for _ in range(8):
        assert rig.perform("recentre")["cause"] == "wearer_not_following"
    rig.calibrator.start("recentre")
    rig.play(0.7)
    rig.calibrator.finish()
    wait_for(lambda: not rig.calibrator.status()["procedure"])
    assert rig.calibrator.status()["result"]["cause"] == "too_brief"
    assert rig.keeper.chosen == good == starting_calibration(settings)


def test_a_refused_sweep_says_what_to_do_and_what_stays(settings):
    rig = rehearse(settings)
    rig.perform("calibrate", "Ana")
    rig.headset = VirtualHeadset(f"{QUICK},reach_deg=1")
    message = rig.perform("calibrate")["message"]
    assert "turn the head further" in message and "corners" not in message
    assert message.endswith("The earlier calibration of Ana stays.")


def test_a_procedure_fails_when_samples_stop_coming(settings):
    rig = rehearse(settings.model_copy(update={"sweep_s": 10}))
    rig.calibrator.start("calibrate")
    rig.play(0.5)
    for camera, frame in rig.headset.frames(0.5, 6, ["scene"]):
        rig.calibrator.on_frame(camera, frame)
    assert rig.calibrator.status()["result"]["cause"] == "interrupted"
