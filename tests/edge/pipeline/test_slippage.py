"""Gaze is right or absent, however the virtual headset is put on."""

import math

import numpy as np
import pytest

from benchmarks.fit_cases import Player, knocked
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import Wearers
from edge.core.services import Services
from edge.core.view import View
from edge.pipeline.guard import Guard
from edge.pipeline.slippage import Slippage
from edge.simulator import behaviour
from edge.simulator.rehearsal import Rehearsal
from firmware_bridge.sample import EYES, EyeSample, EyeState, NoGaze
from tests.edge.pipeline.wearing import RATE_HZ, forgetful, headset, remembered

BOTH = dict.fromkeys(EYES, View())


class Wearer(Player):
    def __init__(self, calibration, views=BOTH):
        super().__init__(calibration, views, RATE_HZ)
        self.frames = 0

    def wear(self, seconds, options="wearer=0", films=lambda right, left: (right, left)):
        """`films` may change each eye's frames. Returns the samples and their errors."""
        worn, first = headset(options), self.frames
        self.frames += round(seconds * RATE_HZ)
        times_s = np.arange(first, self.frames) / RATE_HZ
        samples = self.play(*films(*([worn.pixels(eye, t) for t in times_s] for eye in EYES)))
        return samples, worn.errors_deg(samples)

    @property
    def states(self):
        return {eye: fit["state"] for eye, fit in self.slippage.status()["eyes"].items()}


def valid_share(samples):
    return np.mean([sample.valid for sample in samples])


def test_the_first_frame_is_unchecked_and_gaze_follows_at_once():
    samples, errors_deg = (wearer := Wearer(remembered())).wear(1)
    assert samples[0].reason is NoGaze.UNCHECKED and samples[1].valid
    assert errors_deg.mean() < 0.5 and 0 < samples[-1].error_deg < 1.5
    assert wearer.states == dict.fromkeys(EYES, "watching")


@pytest.mark.parametrize("before_s", [0, 1], ids=["at the start", "midway"])
@pytest.mark.parametrize(
    "slip",
    ["slip_mm=3", "slip_pitch_deg=4,slip_mm=2", "slip_yaw_deg=4,slip_roll_deg=3,slip_out_mm=2"],
)
def test_a_slip_is_corrected(slip, before_s):
    wearer = Wearer(remembered())
    wearer.wear(before_s)
    _, first_errors_deg = wearer.wear(1.5, slip)
    samples, errors_deg = wearer.wear(1.5, slip)
    assert first_errors_deg.max() < 6  # of about 18 with no correction
    assert valid_share(samples) > 0.8 and errors_deg.mean() < 1.5
    status = wearer.slippage.status()
    assert status["state"] == "compensating" and status["error_deg"] > errors_deg.mean() / 2


@pytest.mark.parametrize("stare_frames", range(100, 160, 20))
def test_a_stare_is_seldom_looked_at_and_a_knock_ends_it_at_once(stare_frames, monkeypatch):
    looks, passes = [], Guard.passes
    monkeypatch.setattr(Guard, "passes", lambda *both: looks.append(1) or passes(*both))
    player, pixels = Player(remembered(), rate_hz=200), headset().pixels("right", 0)
    player.play([pixels] * 200)
    looks.clear()
    assert valid_share(player.play([pixels] * stare_frames)) == 1 and len(looks) < 10
    assert valid_share(player.play(knocked([pixels] * 3, 8))) == 0


def test_a_blink_after_an_underflow_elsewhere_does_not_end_the_run():
    player = Player(remembered(), rate_hz=200)
    player.play([headset().pixels("right", 0)] * 50)
    gate = player._pipeline.gate
    for eye in EyeSample(EyeState.CLOSED), EyeSample(EyeState.OPEN, 96, 96, confidence=1):
        gate.admit({"right": eye})
        assert math.exp(-1000) == 0  # leaves C's errno set, which abs(complex("nan")) then reports
        gate.catch_up()
    assert gate.admit({"right": eye})[1] == {"right": eye}


def test_squints_brows_and_light_are_no_slip():
    options = "wearer=2,lids_follow=1"
    wearer = Wearer(remembered(options))
    samples, errors_deg = wearer.wear(8, f"{options},squint_s=2,light_s=3")
    assert errors_deg.mean() < 0.7 and errors_deg.max() < 3
    assert np.mean([it.reason in (NoGaze.UNCHECKED, NoGaze.MISFIT) for it in samples]) < 0.1


@pytest.mark.parametrize(
    ("options", "films"),
    [
        pytest.param("wearer=1", lambda *both: both, id="another person"),
        pytest.param("wearer=0", lambda right, left: (left, right), id="swapped cameras"),
        pytest.param("slip_roll_deg=25", lambda *both: both, id="far askew"),
    ],
)
def test_what_cannot_be_corrected_has_no_gaze_until_it_is_put_right(options, films):
    wearer = Wearer(remembered())
    wearer.wear(0.5)
    samples, _ = wearer.wear(1.5, options, films)
    assert valid_share(samples) == 0 and NoGaze.MISFIT in {it.reason for it in samples}
    status = wearer.slippage.status()
    assert (status["state"], status["error_deg"]) == ("lost", None)
    samples, errors_deg = wearer.wear(1)
    assert valid_share(samples) > 0.4 and errors_deg.max() < 2


def test_a_headset_on_the_desk_has_no_gaze():
    wearer = Wearer(remembered())
    wearer.wear(0.5)
    assert valid_share(wearer.wear(3.5, "slip_s=9,off_s=9")[0]) == 0
    assert wearer.slippage.status()["state"] in ("checking", "lost")


@pytest.mark.parametrize(
    ("turn_deg", "left"), [(4, "compensating"), (30, "lost")], ids=["a little", "too far"]
)
def test_one_knocked_camera_does_not_spoil_the_other_eye(turn_deg, left):
    wearer = Wearer(remembered())
    wearer.wear(0.5)
    samples, errors_deg = wearer.wear(2, films=lambda r, l: (r, knocked(l, 12j, turn_deg)))  # noqa: E741
    assert valid_share(samples) > 0.85 and errors_deg.mean() < 1 and errors_deg.max() < 3
    assert wearer.states == {"right": "watching", "left": left}


def test_two_eyes_in_one_frame_slip_each_its_own_way():
    shifted = remembered().eyes["left"].shifted((192, 0))
    memory = remembered().memories["left"].model_copy(update={"shapes": None})
    memory = memory.model_copy(
        update={"origin_px": (memory.origin_px[0] + 192, memory.origin_px[1])}
    )
    changes = {"eyes": {"left": shifted}, "memories": {"left": memory}}
    calibration = remembered().model_copy(
        update={name: getattr(remembered(), name) | it for name, it in changes.items()}
        | {"views": {}}
    )
    wearer = Wearer(calibration, {"right": View(half="left"), "left": View(half="right")})

    def side_by_side(right, left):
        return [list(map(np.hstack, zip(knocked(right, 8), knocked(left, -6j), strict=True)))] * 2

    wearer.wear(1, films=side_by_side)
    eyes = wearer.slippage.status()["eyes"]
    assert eyes["right"]["shift_px"] == pytest.approx((8, 0), abs=0.7)
    assert eyes["left"]["shift_px"] == pytest.approx((0, -6), abs=0.7)


@pytest.mark.parametrize("calibration", [remembered, forgetful])
def test_gaze_stays_honest_while_the_slow_stage_is_away(calibration):
    wearer = Wearer(calibration())
    wearer.wear(4.5)
    wearer.wear(1, "slip_mm=1")
    wearer.services = Services()
    samples, errors_deg = wearer.wear(1, "slip_mm=1")
    assert valid_share(samples) > 0.7 and errors_deg.mean() < 1.5
    assert valid_share(wearer.wear(0.5, "slip_mm=2")[0]) == 0

    wearer.services = Services(Slippage(wearer.keeper, BOTH))
    samples, errors_deg = wearer.wear(1, "slip_mm=1")
    assert valid_share(samples) > 0.7 and errors_deg.mean() < 1.5


def test_with_no_memory_gaze_is_doubted_and_the_eyeball_tells_a_gross_misfit():
    samples, _ = (wearer := Wearer(forgetful())).wear(0.5)
    assert samples[0].valid and samples[0].error_deg > 2
    assert not wearer.slippage.status()["remembered"]

    wearer = Wearer(forgetful())
    wearer.wear(6, "slip_mm=6,slip_deg=0")
    samples, _ = wearer.wear(0.5, "slip_mm=6,slip_deg=0")
    assert valid_share(samples) == 0 and wearer.slippage.status()["state"] == "lost"


def rehearse(folder, calibration, options):
    rig = Rehearsal(headset(options, "sweep"), CalibrationSettings(folder=folder, sweep_s=4))
    rig.keeper.choose("ana", calibration)
    return rig


def recentre(rig):
    """One is refused if the wearer glances away."""
    assert any(rig.perform("recentre")["ok"] for _ in range(4))


def test_a_good_validation_completes_a_calibration_and_a_bad_one_does_not(tmp_path):
    assert not rehearse(tmp_path, forgetful(), "slip_mm=1").perform("validate")["ok"]
    assert Wearers(tmp_path).load("ana") is None
    assert rehearse(tmp_path, forgetful(), "wearer=0").perform("validate")["ok"]
    samples, errors_deg = Wearer(Wearers(tmp_path).load("ana")).wear(2, "slip_mm=2")
    assert valid_share(samples) > 0.7 and errors_deg.mean() < 1.5


@pytest.mark.parametrize("calibration", [remembered, forgetful])
def test_recentring_remembers_the_new_seat_and_corrects_nothing_twice(tmp_path, calibration):
    recentre(rehearse(tmp_path, calibration(), "slip_mm=1.5"))
    for options in ("slip_mm=1.5", "wearer=0"):
        samples, errors_deg = Wearer(Wearers(tmp_path).load("ana")).wear(2, options)
        assert valid_share(samples) > 0.7 and errors_deg.mean() < 1.5


@pytest.mark.parametrize("slip_s", [7.8, 9.6])
def test_a_slip_during_a_sweep_is_not_remembered_as_right(tmp_path, slip_s):
    wearer = headset(f"seat=1,slip_s={slip_s}", "sweep")
    rig = Rehearsal(wearer, CalibrationSettings(folder=tmp_path))
    assert rig.perform("calibrate")["ok"]
    for options in ("seat=1", "wearer=0"):
        samples, errors_deg = Wearer(rig.keeper.chosen).wear(2, options)
        assert valid_share(samples) > 0.7 and errors_deg.max() < 3


def test_one_look_cannot_make_a_calibration_another_persons(tmp_path):
    rig = rehearse(tmp_path, remembered(), "wearer=1")
    rig.headset = headset("wearer=1,reach_deg=0", "points")
    assert rig.perform("recentre")["cause"] == "not_recognised"
    assert rig.keeper.chosen == remembered() and valid_share(rig.play(0.5)) == 0


@pytest.mark.parametrize("slip", ["slip_mm=0", "slip_mm=2"])
def test_a_steady_stare_beside_the_marker_does_not_recentre(tmp_path, monkeypatch, slip):
    rig = rehearse(tmp_path, remembered(), slip)
    rig.headset = headset(f"{slip},reach_deg=0", "points")
    monkeypatch.setattr(behaviour, "_fixation", lambda *_: np.array([7.0, 0]))
    assert rig.perform("recentre")["cause"] == "looked_elsewhere"
    assert rig.headset.errors_deg(rig.play(0.5)).mean() < 1.5


def test_a_lone_eye_owns_to_the_turn_that_it_cannot_see():
    wearer = Wearer(remembered(), {"right": View()})
    samples, errors_deg = wearer.wear(2, "slip_pitch_deg=4,slip_mm=2", lambda right, _: [right])
    assert 2 < np.median(errors_deg) < 2 * [it for it in samples if it.valid][-1].error_deg
