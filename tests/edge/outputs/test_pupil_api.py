import os
import signal
import socket
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import create_autospec

import msgpack
import numpy as np
import pytest

from benchmarks.recording import CALIBRATION, scanpath
from edge.calibrating.keeper import Keeper
from edge.core.notices import Annotation, ProcedureEnded, ProcedureStarted, ProcedureStopped
from edge.core.services import Control
from edge.outputs.output import Host
from edge.outputs.table import PupilApiSettings
from tests.edge.daemon.conftest import wait_for
from tests.edge.recording.running import running_daemon

client = pytest.importorskip("pupil_labs.pupil_core_network_client")
zmq = pytest.importorskip("zmq")


def subscribe(device, *topics):
    """Returns once the subscription has reached the daemon."""
    subscription = device.subscribe([*topics, "ping"])
    wait_for(lambda: device.send_message({"topic": "ping"}) and subscription.recv_new_message(50))
    return subscription


def receive_until(subscription, *topics):
    data = []
    while not set(topics) <= {datum["topic"] for datum in data}:
        message = subscription.recv_new_message(30_000)
        assert message.topic == message.payload["topic"]
        data.append(message.payload)
    return data


def last(subscription, topic):
    return receive_until(subscription, topic)[-1]


def request(port, *frames):
    with zmq.Context.instance().socket(zmq.REQ) as remote:
        remote.rcvtimeo, remote.linger = 30_000, 0
        remote.connect(f"tcp://127.0.0.1:{port}")
        remote.send_multipart(frames)
        return remote.recv_string()


@pytest.fixture
def device(live):
    device = client.Device("127.0.0.1", live.port)
    yield device
    device.disconnect()


@pytest.fixture
def api():
    from edge.outputs.pupil_api import PupilApi

    control = create_autospec(Control, instance=True)
    keeper = Keeper("headset", {"right": ""}, CALIBRATION)
    keeper.resize("right", (192, 192))
    with closing(PupilApi(PupilApiSettings(port=0), Host(control, keeper, {}, None))) as api:
        api.control = control
        yield api


def test_subscribers_and_their_clock_outlive_the_side_process():
    with running_daemon("--eye", "sim:eye_hz=30", "--pupil-api", 0) as daemon:
        before = daemon.ask("status")
        device = client.Device("127.0.0.1", before["pupil_api"])
        request(before["pupil_api"], b"T 1e9")
        with subscribe(device, "pupil.") as subscription:
            os.kill(before["side_pid"], signal.SIGKILL)
            wait_for(lambda: not Path(f"/proc/{before['side_pid']}").exists())
            assert daemon.ask("status")["side_restarts"] == 1
            now_s = float(request(before["pupil_api"], b"t"))
            assert 0 < now_s - 1e9 < 300
            wait_for(lambda: last(subscription, "pupil.0.2d")["timestamp"] > now_s)
        device.disconnect()


def test_pupils_and_gaze_are_right(live, device):
    with subscribe(device, "pupil.", "gaze.", "blinks", "fixations") as subscription:
        data = receive_until(subscription, "blinks") + receive_until(subscription, "blinks")
        data += receive_until(subscription, "blinks", "fixations")
    samples = {sample.capture_ns / 1e9: sample for sample in live.finish().samples()}

    for id_, eye in enumerate(("right", "left")):
        pupils = [d for d in data if d["topic"] == f"pupil.{id_}.2d" and d["confidence"] > 0.6]
        times_s = [live.headset.time_s(round(d["timestamp"] * 1e9)) for d in pupils]
        x, y, major, *_ = np.transpose([live.headset.pupil(eye, time_s) for time_s in times_s])
        errors = [d["norm_pos"] for d in pupils] - np.column_stack([x / 192, 1 - y / 192])
        assert np.median(np.abs(errors), axis=0) == pytest.approx([0, 0], abs=0.01)
        assert np.median([d["diameter"] for d in pupils] / major) == pytest.approx(1, abs=0.2)

    gaze = [(d, samples[d["timestamp"]]) for d in data if d["topic"].startswith("gaze.2d.")]
    assert {sample.reason for _, sample in gaze} >= {None, "closed"}
    assert "gaze.2d.01." in {datum["topic"] for datum, _ in gaze}
    for datum, sample in gaze:
        if sample.valid:
            assert datum["norm_pos"] == [sample.gaze_x / 320, 1 - sample.gaze_y / 180]
        elif sample.reason == "closed":
            assert {d["confidence"] for d in (datum, *datum["base_data"])} == {0}
        assert (datum["confidence"] > 0) == sample.valid
    blinks = [datum for datum in data if datum["topic"] == "blinks"]
    assert {blink["type"] for blink in blinks} == {"onset", "offset"}
    for onset_s in (blink["timestamp"] for blink in blinks if blink["type"] == "onset"):
        closing_s = [live.headset.time_s(round(onset_s * 1e9)) + later_s for later_s in (0, 0.08)]
        assert min(live.headset.truth(time_s).openness for time_s in closing_s) < 0.1


def test_setting_the_clock_shifts_only_this_output(live, device):
    assert abs(device.request_current_pupil_time() - time.monotonic()) < 5
    before_ns = time.monotonic_ns()
    assert request(live.port, b"T 100") == "Timesync successful."
    after_ns = time.monotonic_ns()
    with subscribe(device, "pupil.0", "annotation") as subscription:
        assert 95 < last(subscription, "pupil.0.2d")["timestamp"] < 130
        device.send_annotation("asked", timestamp=101.0, trial=7)
        assert last(subscription, "annotation")["trial"] == 7
        with device.high_frequency_message_sending():
            wait_for(
                lambda: (
                    device.send_annotation("published", timestamp=1.7e9)
                    and last(subscription, "pupil.0.2d")
                    and "published" in (next(live.folder.iterdir()) / "notices.jsonl").read_text()
                )
            )
    recording = live.finish()
    asked, published, *_ = recording.annotations()
    assert before_ns <= asked.time_ns - 1e9 <= after_ns
    assert asked.details == {"label": "asked", "trial": 7, "duration_s": 0}
    assert after_ns < published.time_ns < time.monotonic_ns()
    assert published.details["sender_timestamp"] == 1.7e9
    assert np.diff(times := [s.capture_ns for s in recording.samples()]).min() >= 0
    assert times[0] < before_ns < times[-1] < time.monotonic_ns()


def test_recording_and_calibration_commands(live, device, tmp_path):
    with subscribe(device, "notify.") as subscription:
        assert device.request_recording_stop() == "OK"
        last(subscription, "notify.recording.stopped")
        device.request_recording_start("../outside")
        assert "cannot name" in last(subscription, "notify.recording.failed")["reason"]
        device.request_recording_start("my walk")
        path = str(live.folder / "my walk")
        assert last(subscription, "notify.recording.started")["rec_path"] == path
        assert live.ask("status")["recording"]["active"]
        device.send_notification({"subject": "recording.should_stop"})
        assert last(subscription, "notify.recording.stopped")["rec_path"] == path
        device.request_calibration_start()
        assert "scene" in last(subscription, "notify.calibration.failed")["reason"]
    assert not (tmp_path / "outside").exists()


def test_notices_go_out_once_and_in_order(api):
    device = client.Device("127.0.0.1", api.address)
    with subscribe(device, "notify.calibration.", "annotation") as subscription:
        device.request_calibration_start()
        device.send_annotation("theirs")
        api.control.start.assert_called_once_with("calibrate")
        call = api.control.annotate.call_args
        api.on_notice(Annotation(*call.args, **call.kwargs))
        api.on_notice(Annotation(10**9, {"label": "ours", "self": 1, "topic": 2}))
        result = {"ok": True, "message": "fine", "cause": None, "quality": None}
        api.on_notice(ProcedureStarted(0, "calibrate", "ana", 0))
        api.on_notice(ProcedureEnded(0, "calibrate", result))
        api.on_notice(ProcedureStopped(0, "calibrate"))
        data = receive_until(subscription, "notify.calibration.stopped")
    device.disconnect()
    told = [d.get("label") or d["subject"].split(".")[1] for d in data if d["topic"] != "ping"]
    assert told == ["should_start", "theirs", "ours", "started", "successful", "stopped"]


@pytest.mark.parametrize(
    ("frames", "reply"),
    [
        ([b""], "Unknown command."),
        ([b"\xff\xfe"], "Unknown command."),
        ([b"Reboot"], "Unknown command."),
        ([b"T nan"], "Not a time."),
        ([b"T"], "Not a time."),
        ([b"R " + b"x" * 100_000], "Message too large"),
        ([b"notify.x", b"\xc1"], "Message forwarded, but not understood"),
        ([b"notify.x", b"\x91" * 5000], "Message forwarded, but not understood"),
        ([b"notify.x", msgpack.packb({"subject": "start_plugin"})], "Message forwarded."),
        ([b"annotation", msgpack.packb({"timestamp": 1})], "Message forwarded, but not"),
    ],
)
def test_every_request_gets_a_reply(api, frames, reply):
    assert request(api.address, *frames).startswith(reply)
    assert float(request(api.address, b"t")) == pytest.approx(time.monotonic(), abs=5)
    assert not api.control.method_calls


def test_a_stalled_subscriber_holds_up_nobody(api):
    device = client.Device("127.0.0.1", api.address)
    with subscribe(device, "") as _stalled, subscribe(device, "annotation") as attentive:
        for sample in scanpath(150):
            api.on_sample(sample)
        device.send_annotation("still here")
        assert last(attentive, "annotation")["label"] == "still here"
    device.disconnect()


def test_it_listens_on_loopback_only(api):
    listening = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines()]
    for port in (
        api.address,
        int(request(api.address, b"SUB_PORT")),
        int(request(api.address, b"PUB_PORT")),
    ):
        assert f"0100007F:{port:04X}" in listening and f"00000000:{port:04X}" not in listening


def test_a_port_in_use_is_named(gazed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = gazed("run", "--eye", "sim:", "--pupil-api", port, "--seconds", 1, fails=True)
    assert f"cannot listen on 127.0.0.1:{port}" in result.stderr
