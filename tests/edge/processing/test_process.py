import errno
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from edge.calibrating.files import load_calibration, save_calibration
from edge.pipeline.rig import Headset
from edge.processing import batch
from edge.processing.process import process
from edge.processing.request import Request
from edge.recording.reader import open_recording
from edge.sources import rows
from firmware_bridge.channels import EYE_CHANNELS
from tests.conftest import GAZED
from tests.edge.daemon.conftest import wait_for
from tests.edge.processing.recordings import frames_of, write_ours

FIXTURES = Path(__file__).parents[2] / "fixtures"


def contents(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def test_pupils_gaze_fit_and_eye_model_are_those_of_track(recalibrated, monkeypatch):
    job = rows.Job(recalibrated, Headset())
    header, *table = rows.rows(job)
    samples = list(open_recording(recalibrated).samples())
    assert {it.reason for it in samples} >= {None, "closed"} and samples[0].right.yaw_deg
    for row, sample in zip(table, samples, strict=True):
        values = {it.name: getattr(sample.right, it.field) for it in EYE_CHANNELS}
        values |= {it: getattr(sample, it) for it in ("gaze_x", "gaze_y", "reason", "error_deg")}
        assert [row[header.index(name)] for name in values] == rows._cells(values.values())

    monkeypatch.setattr(rows, "WORTH_A_PROCESS", 0)
    monkeypatch.setattr(rows, "cores", lambda: 2)
    assert list(rows.rows(job)) == [header, *table]


def test_videos_are_linked_and_the_original_is_untouched(recalibrated, tmp_path):
    original = shutil.copytree(recalibrated, tmp_path / "original")
    shutil.copy(FIXTURES / "tags-v1.jsonl", original / "tags.jsonl")
    before = contents(original)
    process(original, again := tmp_path / "again", Request())
    assert contents(original) == before
    assert (again / "left.mkv").samefile(original / "left.mkv")
    remade = contents(again)
    assert remade.pop(Path("recording.json")) != before.pop(Path("recording.json"))
    assert remade == before
    assert "finished already" in process(original, again, Request())[-1]
    with pytest.raises(FileExistsError, match="in another way"):
        process(original, again, Request(recalibrate=True))


def test_videos_are_copied_to_another_disk(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    process(FIXTURES / "recording-v1", tmp_path / "it", Request())
    assert (tmp_path / "it/right.mkv").read_bytes() == (
        FIXTURES / "recording-v1/right.mkv"
    ).read_bytes()


def test_nothing_else_is_overwritten(uncalibrated, tmp_path):
    (tmp_path / "thesis.txt").write_text("precious")
    for out, cause in ((tmp_path, "not empty"), (uncalibrated / "in", "in the recording itself")):
        with pytest.raises((OSError, ValueError), match=cause):
            process(uncalibrated, out, Request())
    assert [it.name for it in tmp_path.iterdir()] == ["thesis.txt"]
    with pytest.raises(ValueError, match="lies in the recording"):
        batch.tasks_of([FIXTURES / "recording-v1", uncalibrated], uncalibrated / "in")


def test_a_mended_view_is_another_job(tmp_path):
    source = shutil.copytree(FIXTURES / "recording-v1", tmp_path / "in")
    process(source, tmp_path / "out", Request())
    info = json.loads((source / "recording.json").read_text())
    info["settings"] = {"cameras": {"right": {"rotation": 180}}}
    (source / "recording.json").write_text(json.dumps(info))
    with pytest.raises(FileExistsError, match="in another way"):
        process(source, tmp_path / "out", Request())


def test_no_folder_is_passed_over_without_a_word(tmp_path, monkeypatch, caplog):
    shutil.copytree(FIXTURES / "recording-v1", tmp_path / "walk")
    for name in ("2018/000/info.csv", "2018/000/eye0_timestamps.npy", "lost+found/1", "aria.vrs"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setattr(os, "access", lambda path, _: path.name != "lost+found")
    old, walk = batch.tasks_of([tmp_path], tmp_path / "out")
    assert walk.source.name == "walk" and "lost+found is left out" in caplog.text
    assert "Pupil Capture before 1.16" in next(batch.outcomes([old], Request(), 1))


def test_a_killed_run_goes_on_and_loses_nothing(gazed, recalibrated, tmp_path):
    right = [it for it in frames_of(0) if it[0] == "right"]
    frames = [("right", right[0][1] + n * 25_000_000, n, right[n % 280][3]) for n in range(4000)]
    calibration = load_calibration(recalibrated / "calibration.json")
    source, out = write_ours(tmp_path / "long", frames, [(0, calibration)]), tmp_path / "out"
    with subprocess.Popen([*GAZED, "process", source, "--out", out]) as command:
        wait_for(lambda: any(it.stat().st_size > 20_000 for it in out.glob(".unfinished/*/right")))
        command.kill()
    with pytest.raises(ValueError, match="is not finished"):
        open_recording(out)
    with next(out.glob(".unfinished/*/right")).open("ab") as journal:
        journal.write(bytes(100))  # as a power cut may leave it
    assert "tracked already" in gazed("process", source, "--out", out).stderr
    process(source, tmp_path / "whole", Request())
    assert contents(out) == contents(tmp_path / "whole")


def test_a_named_calibration_must_apply(recalibrated, tmp_path):
    calibration = load_calibration(recalibrated / "calibration.json")
    save_calibration(
        file := tmp_path / "ana.json", calibration.model_copy(update={"rig": "webcam"})
    )
    with pytest.raises(ValueError, match=r"ana\.json does not apply"):
        process(FIXTURES / "recording-v1", tmp_path / "it", Request(calibration=file))


def test_a_damaged_eye_is_done_without(pupils, tmp_path, caplog):
    (pupils / "eye0.avi").write_bytes((pupils / "eye0.avi").read_bytes()[:-50])
    process(pupils, tmp_path / "it", Request())
    assert "without the right eye" in caplog.text and "truncated" in caplog.text
    assert sum(bool(it.left) for it in open_recording(tmp_path / "it").samples()) == 280


def test_one_bad_recording_stops_no_other(gazed, tmp_path):
    for name in ("all/monday/000", "all/tuesday/000", "all/walk"):
        shutil.copytree(FIXTURES / "recording-v1", tmp_path / name)
    (tmp_path / "all/tuesday/000/right.mkv").unlink()
    out = tmp_path / "all/processed"
    result = gazed("process", tmp_path / "all", "--out", out, "--jobs", 2, fails=True)
    assert "has no eye video" in result.stderr and "1 of 3 recordings failed" in result.stderr
    assert sorted(it.name for it in out.iterdir()) == ["monday-000", "walk"]
    assert list(open_recording(out / "walk").samples())
    assert len(batch.tasks_of([tmp_path / "all"], out)) == 3
    with pytest.raises(ValueError, match="2 recordings would be written"):
        batch.tasks_of([tmp_path / "all/walk", out / "walk"], tmp_path / "more")
