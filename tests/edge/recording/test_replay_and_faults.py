import os
import shutil
import signal

import pytest

from benchmarks.daemon_rig import true_calibration
from calibration.model import Calibration
from edge.core.notices import Annotation
from edge.recording import layout
from edge.recording.reader import open_recording
from tests.edge.daemon.conftest import wait_for
from tests.edge.recording.running import running_daemon
from tests.edge.recording.test_through_the_daemon import with_a_disk_that


def test_a_replay_keeps_annotations_and_changes_of_wearer(gazed, tmp_path):
    gazed("run", "--eye", "sim:", "--record", tmp_path / "a", "--seconds", 3)
    original, first = open_recording(tmp_path / "a"), true_calibration(192)
    second = Calibration.model_validate(dict(first) | {"lens_known": not first.lens_known})
    notices = [Annotation(original.start_ns + 500_000_000, {"label": "go", "trial": 3})]
    for after_ns, calibration in ((0, first), (1_000_000_000, second)):
        details = {"calibration": calibration.model_dump(mode="json")}
        at_ns = original.start_ns + after_ns
        notices.append(layout.StoredNotice(layout.CALIBRATION_CHANGED, at_ns, details))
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


def test_a_recording_that_cannot_be_resumed_stays_in_the_status(tmp_path):
    with running_daemon("--eye", "sim:", "--record", tmp_path / "out") as daemon:
        (tmp_path / "out").rename(tmp_path / "away")
        (tmp_path / "out").touch()
        for restarts in (1, 2):
            os.kill(daemon.ask("status")["side_pid"], signal.SIGKILL)
            wait_for(lambda n=restarts: daemon.log.count("while it restarts") == n)
            assert daemon.ask("status")["side_restarts"] == restarts
            assert "could not be resumed" in daemon.ask("status")["recording"]["error"]
        shutil.rmtree(tmp_path / "away")


def test_control_fails_when_the_disk_is_full(gazed, tmp_path, monkeypatch):
    with_a_disk_that(tmp_path, monkeypatch, "pass")
    with (tmp_path / "site/sitecustomize.py").open("a") as file:
        file.write("def full(*_): raise OSError(28, 'No space left')\n")
        file.write("RecordingWriter.flush = full\n")
    with running_daemon("--eye", "sim:", "--record", tmp_path / "out") as daemon:
        wait_for(lambda: daemon.ask("status")["recording"]["error"])
        for request in ("annotate", "record"):
            result = gazed("control", "--socket", daemon.socket, request, "x", fails=True)
            assert "No space left" in result.stderr
