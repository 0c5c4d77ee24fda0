"""A running daemon, driven from the command line, its socket and its serial line."""

import json
import os
import socket
import stat
from pathlib import Path

import msgpack
import pytest
from click.testing import CliRunner

from edge.commands.control import control
from edge.daemon.control_socket import MAX_REQUEST_BYTES, find_socket, listening
from edge.files.folders import runtime_folder
from edge.recording.reader import open_recording
from edge.simulator.headset import VirtualHeadset
from firmware_bridge import NoGaze, wire
from firmware_bridge.commands import Action, Command, Outcome, Reply
from tests.edge.daemon.conftest import wait_for

REALISTIC = "sim:realistic=1,eye_hz=30,scene_hz=15"


def test_a_live_calibration_reaches_the_stream_and_the_next_run(start, play, gazed, tmp_path):
    config = tmp_path / "gazed.toml"
    config.write_text("smoothing = true")
    arguments = ["--config", config, "--eye", REALISTIC, "--scene", REALISTIC]
    daemon = start(*arguments)
    assert "Healthy" in gazed("control", "health", "--wait", 60).stdout
    daemon.stream.until(lambda s: s.reason is NoGaze.UNCALIBRATED)

    result = json.loads(gazed("control", "calibrate", "--wearer", "ada", "--json").stdout)
    assert result["quality"]["accuracy_px"] < 14

    def on_target(sample):
        truth = VirtualHeadset(REALISTIC).truth(sample.capture_ns / 1e9).gaze_px
        return sample.valid and (sample.gaze_x, sample.gaze_y) == pytest.approx(truth, abs=10)

    daemon.stream.until(on_target)
    shown = gazed("control", "status").stdout
    assert "wearer ada, in use" in shown and "estimated error" in shown and "accuracy" not in shown
    assert "Accuracy" in gazed("control", "validate").stdout
    # The virtual wearer sometimes glances away, and that look is rightly refused.
    wait_for(lambda: CliRunner().invoke(control, ["recentre"]).exit_code == 0, "a recentring")
    daemon.stream.until(on_target)
    assert "previous calibration of ada" in gazed("control", "restore").stdout
    daemon.stream.until(on_target)
    assert "Stored: ada." in gazed("control", "wearer", "bob").stderr
    daemon.stream.until(lambda s: s.reason is NoGaze.UNCALIBRATED)
    daemon.ask("select_wearer", wearer="ada")
    daemon.process.terminate()
    start(*arguments).stream.until(on_target)
    real = start(*play("right", "scene").arguments())
    assert "was sim:" in wait_for(lambda: real.ask("status")["calibration"]["problem"])


def test_a_button_can_start_and_cancel_a_calibration(start, play, line):
    daemon = start(*play("right", "scene").arguments(), "--serial", line.path)
    wait_for(lambda: daemon.ask("status")["cameras"].get("scene", {}).get("frames"))
    wait_for(lambda: daemon.ask("status")["healthy"])
    decoder = wire.StreamDecoder()

    def press(action, request, replies=1):
        line.read()
        os.write(line.far, wire.frame(wire.encode(Command(action, request))))
        got = []

        def gather():
            got.extend(m for m in decoder.feed(line.read()) if isinstance(m, Reply))
            return len(got) >= replies

        wait_for(gather)
        return [(reply.request, reply.outcome, reply.busy) for reply in got]

    assert press(Action.STATUS, 1) == [(1, Outcome.SUCCEEDED, False)]
    assert press(Action.RECENTRE, 2) == [(2, Outcome.REFUSED, False)]
    assert press(Action.CALIBRATE, 3) == [(3, Outcome.ACCEPTED, True)]
    assert press(Action.CALIBRATE, 4) == [(4, Outcome.REFUSED, True)]
    assert press(Action.CANCEL, 5, replies=2) == [
        (5, Outcome.SUCCEEDED, False),
        (3, Outcome.FAILED, False),
    ]


def test_recording_and_annotating_from_the_command_line(start, play, gazed):
    daemon = start(*play("right").arguments())
    wait_for(lambda: daemon.ask("status")["healthy"])
    folder = gazed("control", "record", "trial 1").stdout.strip()
    assert folder.startswith(os.environ["XDG_STATE_HOME"])
    gazed("control", "annotate", "go")
    assert "scene camera" in gazed("control", "calibrate", fails=True).stderr
    gazed("control", "--socket", daemon.socket, "stop-recording")
    daemon.process.terminate()
    daemon.process.wait()
    notices = open_recording(Path(folder)).notices()
    assert [n.details["label"] for n in notices if n.subject == "annotation"] == ["go"]


def test_an_annotation_just_before_the_stop_is_recorded(start, play):
    daemon = start(*play("right").arguments(), "--pupil-api", 0)
    zmq = pytest.importorskip("zmq")
    port, folders = daemon.ask("status")["pupil_api"], []
    with zmq.Context() as context, context.socket(zmq.REQ) as remote:
        remote.linger, remote.rcvtimeo = 0, 60_000
        remote.connect(f"tcp://127.0.0.1:{port}")
        note = msgpack.packb({"topic": "annotation", "label": "end", "timestamp": 1.0})
        for _ in range(12):
            folders.append(daemon.ask("start_recording"))
            for request in ([b"annotation", note], [b"r"]):
                remote.send_multipart(request)
                remote.recv()
    daemon.process.terminate()
    daemon.process.wait()
    assert [len([*open_recording(Path(it)).annotations()]) for it in folders] == [1] * 12


def test_a_calibration_that_a_late_scene_rules_out_is_not_recorded(
    start, play, calibration_file, tmp_path
):
    player = play("right", "scene")
    scenes, player.frames["scene"] = player.frames["scene"], []
    settings = f'[cameras.scene]\nsource = "{player.cameras["scene"].url}"\nrotation = 90'
    settings += f'\n[cameras.right]\nsource = "{player.cameras["right"].url}"'
    (tmp_path / "gazed.toml").write_text(settings)
    options = "--config", tmp_path / "gazed.toml", "--calibration", calibration_file
    daemon = start(*options, "--record", tmp_path / "recordings")
    daemon.stream.until(lambda sample: sample.sequence > 3)
    player.frames["scene"] = scenes
    wait_for(lambda: daemon.ask("status")["calibration"]["problem"])
    daemon.process.terminate()
    daemon.process.wait()
    recording = open_recording(tmp_path / "recordings")
    # On a busy machine the scene may count as lost first, and then the calibration does apply.
    used = any(sample.valid for sample in recording.samples())
    assert (recording.calibration_at(0) is not None) == used


def test_a_lasting_token_stays_out_of_the_journal(start, play, tmp_path):
    (config := tmp_path / "a.toml").write_text(
        '[console]\nport = 0\ntoken = "sixteen-letters-long"'
    )
    journal = os.environ | {"JOURNAL_STREAM": "8:1"}
    daemon = start("--config", config, *play("right").arguments(), env=journal)
    assert daemon.ask("status")["console"].endswith("#token=sixteen-letters-long")
    assert "Console: http" in daemon.log and "sixteen" not in daemon.log


def test_the_socket_is_private_and_refuses_bad_requests(start, play):
    daemon = start(*play("right").arguments())
    assert daemon.ask("status")["pid"] == daemon.process.pid
    assert stat.S_IMODE(daemon.socket.parent.stat().st_mode) == 0o700
    for method, arguments, message in [
        ("resize", {}, "there is no method 'resize'"),
        ("start", {"procedure": "dance"}, "calibrate"),
        ("status", {"extra": 1}, "extra"),
        ("select_wearer", {"wearer": "x" * MAX_REQUEST_BYTES}, "at most"),
    ]:
        with pytest.raises(ValueError, match=message):
            daemon.ask(method, **arguments)
    for junk in (b"\xff\n", b"[" * 5000 + b"\n", b"[]\n"):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(daemon.socket))
            client.sendall(junk)
            assert "refusal" in json.loads(client.recv(4096))
    assert daemon.ask("status")["side_restarts"] == 0


def test_the_socket_appears_only_once_it_listens(monkeypatch):
    listen, early = socket.socket.listen, []

    def listen_late(*arguments):
        early.extend(runtime_folder().glob("*.sock"))
        listen(*arguments)

    monkeypatch.setattr(socket.socket, "listen", listen_late)
    with listening():
        assert list(runtime_folder().iterdir()) == [find_socket()]
    assert not early


def test_finding_the_daemon(tmp_path, stack):
    def listen(name):
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(tmp_path / name))
        listener.listen()
        return listener

    listen("1.sock").close()
    with pytest.raises(OSError, match="no daemon is running"):
        find_socket(tmp_path)
    listen("2.sock")
    assert find_socket(tmp_path) == tmp_path / "2.sock"
    listen("3.sock")
    with pytest.raises(ValueError, match="2 daemons are running; choose one with --socket"):
        find_socket(tmp_path)
