import socket
from contextlib import closing, suppress

import pytest

from edge.calibrating.keeper import Keeper
from edge.outputs.osc import OscSender
from edge.outputs.output import Host
from edge.outputs.table import OscSettings
from firmware_bridge import EyeSample, EyeState, GazeSample

OscMessage = pytest.importorskip("pythonosc.osc_message").OscMessage


def sent(**eyes):
    messages = {}
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(0.2)
        settings = OscSettings(address="{}:{}".format(*listener.getsockname()), parameters="v1")
        with closing(OscSender(settings, Host(None, Keeper("headset", {}), {}, None))) as sender:
            sender.on_sample(GazeSample(0, 10**9, **eyes))
        with suppress(TimeoutError):
            while message := OscMessage(listener.recv(1000)):
                messages[message.address] = message.params[0]
    return messages


def test_lids_are_measured_where_the_model_can_and_need_no_calibration():
    squinting = EyeSample(EyeState.OPEN, openness=0.5, pupil_mm=5)
    assert sent(left=EyeSample(EyeState.CLOSED), right=squinting) == {
        "/tracking/eye/EyesClosedAmount": 0.75,
        "/avatar/parameters/LeftEyeLidExpandedSqueeze": 0,
        "/avatar/parameters/RightEyeLidExpandedSqueeze": 0.5,
        "/avatar/parameters/EyesDilation": 0.5,
    }
    assert sent(right=EyeSample(EyeState.OPEN))["/avatar/parameters/LeftEyeLidExpandedSqueeze"] == 1
    assert sent() == {}


def test_a_bad_address_is_named(gazed):
    assert "HOST:PORT" in gazed("run", "--eye", "sim:", "--osc", "9000", fails=True).stderr
