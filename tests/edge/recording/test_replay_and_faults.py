import json
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.daemon_rig import eye_jpegs, true_calibration
from calibration.model import Calibration
from edge.core.notices import Annotation
from edge.recording import layout
from edge.recording.ending import CUT, ending_of, newly_cut
from edge.recording.reader import open_recording
from tests.edge.daemon.conftest import Player, wait_for
from tests.edge.recording.running import running_daemon
from tests.edge.recording.test_through_the_daemon import with_a_disk_that


def test_a_replay_keeps_annotations_and_changes_of_wearer(gazed, tmp_path):
    gazed("run", "--eye", "sim:", "--record", tmp_path / "a", "--seconds", 3, "--wearer", "Ana")
    original, first = open_recording(tmp_path / "a"), true_calibration(192)
    second = Calibration.model_validate(dict(first) | {"lens_known": not first.lens_known})
    notices = [Annotation(original.start_ns + 500_000_000, {"label": "go", "trial": 3})]
    for after_ns, calibration in ((0, first), (1_000_000_000, second)):
        details = {"calibration": calibration.model_dump(mode="json")}
        at_ns = original.start_ns + after_ns
        notices.append(layout.StoredNotice(layout.CALIBRATION_CHANGED, at_ns, details))
    notices.append(layout.StoredNotice(layout.WEARER_CHANGED, at_ns, {"wearer": "प्रिया"}))
    (original.folder / layout.NOTICES).write_text("".join(map(layout.line_from_notice, notices)))

    gazed("run", "--eye", tmp_path / "a", "--record", tmp_path / "b")
    replay = open_recording(tmp_path / "b")
    (note,) = replay.annotations()
    assert note.details == {"label": "go", "trial": 3}
    frames_ns = set((original.frame_times("right") - notices[0].time_ns).tolist())
    assert set((replay.frame_times("right") - note.time_ns).tolist()) <= frames_ns
    (_, before), (changed_ns, after) = replay.calibration_changes()
    assert (before.lens_known, after.lens_known) == (first.lens_known, second.lens_known)
    assert (changed_ns - note.time_ns) / 1e9 == pytest.approx(0.75, abs=0.25)
    assert original.info["wearer"] == replay.info["wearer"] == "Ana"
    later = [it for it in replay.notices() if it.subject == layout.WEARER_CHANGED]
    assert [(it.time_ns, it.details) for it in later] == [(changed_ns, {"wearer": "प्रिया"})]


def test_a_recording_that_cannot_be_resumed_stays_in_the_status(gazed, tmp_path):
    with running_daemon("--eye", "sim:", "--record", tmp_path / "out") as daemon:
        (tmp_path / "out").rename(tmp_path / "away")
        (tmp_path / "out").touch()
        for restarts in (1, 2):
            os.kill(daemon.ask("status")["side_pid"], signal.SIGKILL)
            wait_for(lambda n=restarts: daemon.log.count("while it restarts") == n)
            assert daemon.ask("status")["side_restarts"] == restarts
            assert "could not be resumed" in daemon.ask("status")["recording"]["error"]
        result = gazed("control", "--socket", daemon.socket, "annotate", "x", fails=True)
        assert "could not be resumed" in result.stderr
        shutil.rmtree(tmp_path / "away")


def test_control_fails_when_the_disk_is_full(gazed, tmp_path, monkeypatch):
    with_a_disk_that(tmp_path, monkeypatch, "pass")
    with (tmp_path / "site/sitecustomize.py").open("a") as file:
        file.write("def full(*_): raise OSError(28, 'No space left')\n")
        file.write("RecordingWriter.flush = full\n")
    with running_daemon("--eye", "sim:", "--record", tmp_path / "out") as daemon:
        wait_for(lambda: daemon.ask("status")["recording"]["error"])
        for request in (["annotate", "x"], ["record", "x"], ["stop-recording"]):
            result = gazed("control", "--socket", daemon.socket, *request, fails=True)
            assert "No space left" in result.stderr
        os.kill(daemon.ask("status")["side_pid"], signal.SIGKILL)
        wait_for(lambda: "while it restarts" in daemon.log)
        assert "No space left" in daemon.ask("status")["recording"]["error"]


def test_a_recording_that_a_power_cut_ended_is_told_of_once(gazed, tmp_path):
    (tmp_path / "gazed.toml").write_text('[recording]\nfolder = "out"')
    options = "--config", tmp_path / "gazed.toml", "--eye", "sim:eye_hz=30"
    with running_daemon(*options) as daemon:
        folder = gazed("control", "--socket", daemon.socket, "record", "walk 1").stdout.strip()
        assert folder == str(tmp_path / "out/walk 1")
        os.kill(daemon.ask("status")["side_pid"], signal.SIGSTOP)
        daemon.process.kill()
    wait_for(lambda: ending_of(Path(folder)).state == "incomplete")
    with running_daemon(*options) as daemon:
        told = daemon.ask("status")["recording"]
        assert (told["path"], told["cut"], told["error"]) == (folder, folder, CUT)
        assert f"{folder} was cut short" in daemon.log
        daemon.ask("start_recording", name="walk 2")
        assert "Saved in" in gazed("control", "--socket", daemon.socket, "stop-recording").stderr
        assert ending_of(tmp_path / "out/walk 2").state == "saved"
        assert daemon.ask("status")["recording"]["cut"] is None
    assert newly_cut(tmp_path / "out") is None
    assert ending_of(Path(folder)) == ("incomplete", CUT)


def test_a_password_in_an_address_is_never_stored_or_shown(gazed, tmp_path):
    with closing(Player({"right": eye_jpegs("right", [0], 192)})) as player:
        query = "?passwd=SECRET1&secret=SECRET2&auth=SECRET3"
        source = player.cameras["right"].url + query
        with running_daemon("--eye", source, "--record", tmp_path / "out") as daemon:
            wait_for(lambda: list(tmp_path.glob("out/*/right.mkv")))
            player.close()
            wait_for(lambda: daemon.ask("status")["cameras"]["right"]["error"])
            shown = daemon.log + json.dumps(daemon.ask("status"))
    gazed("report", tmp_path / "out", "--out", tmp_path / "out/report.html")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "passwd=" in shown and b"passwd=" in stored
    assert "SECRET" not in shown and b"SECRET" not in stored
