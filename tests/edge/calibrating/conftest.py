import pytest

from edge.calibrating.settings import CalibrationSettings
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from firmware_bridge.sample import EyeSample, EyeState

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
