"""Whoever began a procedure is told that it failed, however the daemon is cut short."""

import os
import signal

import pytest

from firmware_bridge import wire
from firmware_bridge.commands import Action, Command, Outcome, Reply
from tests.edge.daemon.conftest import wait_for

SIM = "sim:realistic=1,eye_hz=10,scene_hz=5"


@pytest.mark.parametrize(
    ("victim", "blow"),
    [("side_pid", signal.SIGSTOP), ("pid", signal.SIGKILL), ("pid", signal.SIGTERM)],
    ids=["the side process freezes", "the daemon dies", "the daemon is stopped"],
)
def test_every_client_is_told(start, line, stack, tmp_path, victim, blow):
    zmq = pytest.importorskip("zmq")
    (config := tmp_path / "gazed.toml").write_text(
        "[calibration]\nsweep_s = 120\n[pupil_api]\nport = 0\n"
    )
    arguments = "--config", config, "--eye", SIM, "--scene", SIM, "--serial", line.path
    daemon = start(*arguments)
    context = stack.enter_context(zmq.Context())
    context.linger, context.rcvtimeo = 0, 60_000

    def subscribe():
        with context.socket(zmq.REQ) as remote:
            remote.connect(f"tcp://127.0.0.1:{daemon.ask('status')['pupil_api']}")
            remote.send_string("SUB_PORT")
            subscriber = stack.enter_context(context.socket(zmq.SUB))
            subscriber.connect(f"tcp://127.0.0.1:{remote.recv_string()}")
        for topic in ("notify.calibration.failed", "pupil."):
            subscriber.subscribe(topic)
        subscriber.recv_multipart()
        return subscriber

    subscriber = subscribe()
    wait_for(lambda: daemon.ask("status")["cameras"]["scene"]["frames"])
    decoder = wire.StreamDecoder()

    def reply():
        return wait_for(lambda: [m for m in decoder.feed(line.read()) if isinstance(m, Reply)])[0]

    line.read()
    os.write(line.far, wire.frame(wire.encode(Command(Action.CALIBRATE, 7))))
    assert reply().outcome is Outcome.ACCEPTED
    os.kill(daemon.ask("status")[victim], blow)
    if blow == signal.SIGKILL:
        daemon.process.wait()
        daemon = start(*arguments)

    told = reply()
    assert (told.request, told.outcome, told.busy) == (7, Outcome.FAILED, False)
    assert told.message.startswith("interrupted")
    if blow != signal.SIGKILL:  # a new daemon publishes on another port
        wait_for(lambda: subscriber.recv_multipart()[0] == b"notify.calibration.failed")
    if blow != signal.SIGTERM:
        assert daemon.ask("status")["calibration"]["result"]["cause"] == "interrupted"
