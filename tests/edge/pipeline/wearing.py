"""A virtual wearer whose calibration remembers how the headset sat."""

import tempfile
from functools import cache
from pathlib import Path

from edge.calibrating.settings import CalibrationSettings
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal

RATE_HZ = 20


def headset(options="wearer=0", task="explore"):
    return VirtualHeadset(f"sim:eye_hz={RATE_HZ},scene_hz=10,task={task},slip_s=0,{options}")


@cache
def remembered(options="wearer=0"):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rehearsal(headset(options, "sweep"), CalibrationSettings(folder=Path(folder)))
        result = rig.perform("calibrate")
    assert result["ok"], result["message"]
    return rig.keeper.in_force


def forgetful():
    """As version 1 stored it."""
    return remembered().model_copy(update={"memories": {}})
