import errno
import os
import shutil
import subprocess
import threading
import time

import cv2
import numpy as np
import pytest

from benchmarks.recording import CALIBRATION, START_NS, scanpath
from edge.calibrating.files import load_calibration
from edge.core.frame import Frame
from edge.core.notices import Annotation
from edge.recording import spool
from edge.recording.reader import open_recording
from edge.recording.recorder import MAX_SAVING, Recorder
from tests.edge.daemon.conftest import wait_for

PIXELS = cv2.resize(np.random.default_rng(0).integers(0, 255, (6, 8), np.uint8), (64, 48))
JPEG = cv2.imencode(".jpg", PIXELS)[1].tobytes()


class Rig:
    def __init__(self, folder):
        self.notices, self.calibration = [], CALIBRATION
        about = {"model": {"method": "test"}}
        self.recorder = Recorder(folder, self.notices.append, lambda: self.calibration, about)

    def feed(self, samples):
        for sample in samples:
            times = sample.capture_ns, sample.capture_ns, sample.sequence
            self.recorder.on_frame("right", Frame(PIXELS, *times, JPEG))
            self.recorder.on_frame("left", Frame(PIXELS[:, ::-1], *times))
            self.recorder.on_sample(sample)

    def feed_until_stopped(self):
        wait_for(lambda: self.feed(scanpath(0.01)) or self.notices[-1].subject.endswith("stopped"))
        return self.notices[-1].details["error"]


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "récordings here")
    yield rig
    rig.recorder.close()


def test_the_lens_suits_a_scene_that_came_late(rig):
    width, height = (side // 2 for side in CALIBRATION.lens.resolution)
    path = rig.recorder.start()
    rig.feed(scanpath(0.01))
    rig.recorder.on_frame("scene", Frame(np.zeros((height, width, 3), np.uint8), START_NS, 0, 0))
    rig.recorder.close()
    assert open_recording(path).lens == CALIBRATION.lens.rescaled((width, height))


def test_everything_comes_back(rig):
    samples = list(scanpath(1.2))
    note = Annotation(START_NS + 5, {"label": 'é, "x"\n', "trial": [1, 2]})
    rig.feed(samples[:3])  # before the start
    path = rig.recorder.start("walk")
    rig.feed(samples[:100])
    rig.recorder.store(note)
    rig.calibration = CALIBRATION.shifted({"right": (3, 0)})
    rig.feed(samples[100:])
    blue = np.full((48, 64, 3), (250, 0, 0), np.uint8)
    rig.recorder.on_frame("scene", Frame(blue, START_NS, START_NS, 0))
    rig.recorder.close()

    recording = open_recording(path.parent)
    assert [n.subject for n in rig.notices] == ["recording.started", "recording.stopped"]
    assert list(recording.samples()) == samples
    assert list(recording.annotations()) == [("annotation", note.time_ns, note.content)]
    assert recording.info["model"] == {"method": "test"}
    assert recording.cameras == ("right", "left", "scene")
    assert recording.frame_times("left").tolist() == [sample.capture_ns for sample in samples]
    assert {shot.jpeg for shot in recording.footage("right")} == {JPEG}
    assert np.abs(next(iter(recording.footage("left"))).pixels - PIXELS[:, ::-1] * 1.0).mean() < 2
    assert np.abs(recording.first_picture("scene") - blue * 1.0).max() < 5
    assert (
        recording.calibration_at(0.49) == CALIBRATION == load_calibration(path / "calibration.json")
    )
    assert recording.calibration_at(0.5) == rig.calibration


def test_other_programs_read_the_video(rig):
    path = rig.recorder.start() / "right.mkv"
    rig.feed(scanpath(0.5))
    rig.recorder.close()
    capture, times_ms = cv2.VideoCapture(str(path)), []
    while capture.read()[0]:
        times_ms.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    assert times_ms == pytest.approx(range(0, 500, 5))
    if shutil.which("mkvmerge"):  # which also fails on a warning
        subprocess.run(["mkvmerge", "-q", "-o", path.with_name("copy.mkv"), path], check=True)


def test_nothing_is_overwritten(rig):
    paths = []
    for seconds in (0.1, 0.2, 0.3):
        paths.append(rig.recorder.start("walk"))
        with pytest.raises(ValueError, match="already recording"):
            rig.recorder.start("other")
        rig.feed(scanpath(seconds))
        rig.recorder.stop()
    rig.recorder.close()
    assert [path.name for path in paths] == ["walk", "walk-002", "walk-003"]
    assert [len(list(open_recording(path).samples())) for path in paths] == [20, 40, 60]
    with pytest.raises(ValueError, match=r"holds 3 recordings.*walk-003"):
        open_recording(paths[0].parent)


@pytest.mark.parametrize("name", ["می\u200cروم", "実験\u3000一", "👩\u200d🔬 🫨", "<b>&'\"{}%"])
def test_a_name_may_be_in_any_script(rig, name):
    assert rig.recorder.start(f" {name} ").name == name


def test_it_is_saved_only_once_the_disk_has_it(rig, monkeypatch):
    recovered = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: recovered.wait())
    for _ in range(MAX_SAVING):
        path = rig.recorder.start(" ")
        rig.recorder.stop()
    with pytest.raises(ValueError, match="still being saved"):
        rig.recorder.start()
    with pytest.raises(ValueError, match="still being recorded"):
        rig.recorder.shelf.delete(path.name)
    assert rig.recorder.status()["saving"]
    recovered.set()
    wait_for(lambda: not rig.recorder.status()["saving"])
    assert {it["state"] for it in rig.recorder.shelf.listing(99)["recordings"]} == {"saved"}


@pytest.mark.parametrize(
    "name", ["..", " ..", "../up", "a/b", "a\\b", "a\0", "a\nb", "x" * 300, "\udc80", "a\u202epiz"]
)
def test_a_name_stays_inside_the_folder(rig, tmp_path, name):
    with pytest.raises(ValueError, match="cannot name a recording"):
        rig.recorder.start(name)
    assert not list(tmp_path.iterdir())


def test_a_power_cut_finds_every_file_and_the_folder_synced(rig, monkeypatch):
    synced = {}

    def fsync(descriptor):
        status = os.fstat(descriptor)
        synced[status.st_ino] = status.st_size

    monkeypatch.setattr(os, "fsync", fsync)
    path = rig.recorder.start()
    rig.feed(scanpath(0.1))
    wait_for(lambda: (path / "left_frames.csv").exists())
    wait_for(lambda: len(open_recording(path).frame_times("left")) == 20)
    for file in [*path.iterdir(), path, path.parent]:
        wait_for(lambda file=file: synced.get(file.stat().st_ino) == file.stat().st_size)
    assert spool.WRITE_EVERY_S + spool.SYNC_EVERY_S < 0.5  # leaves the disk half of the second


def test_a_stalled_disk_stops_the_recording_and_loses_nothing(rig, monkeypatch, caplog):
    path = rig.recorder.start()
    rig.feed(scanpath(0.1))
    wait_for((path / "left.mkv").exists)
    wait_for(lambda: list(open_recording(path).samples()))  # the calibration has been synced
    recovered = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: recovered.wait())
    rig.feed(scanpath(0.1))
    monkeypatch.setattr(spool, "MAX_DELAY_S", 0.5)
    assert "too slow" in rig.feed_until_stopped()
    assert "too slow" in rig.recorder.status()["error"] and "too slow" in caplog.text
    assert not rig.recorder.wants_frames("left")
    wait_for(lambda: len(list(open_recording(path).samples())) > 20)  # written though not synced
    recovered.set()


def test_recordings_are_announced_in_turn_without_waiting_for_the_disk(rig, monkeypatch):
    recovered = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: recovered.wait())
    paths = []
    for name in "abc":
        paths.append(rig.recorder.start(name))
        rig.feed(scanpath(0.1))
        rig.recorder.stop()
    recovered.set()
    rig.recorder.close()
    assert [(notice.subject, notice.details["path"]) for notice in rig.notices] == [
        (f"recording.{edge}", str(path)) for path in paths for edge in ("started", "stopped")
    ]
    assert [len(list(open_recording(path).samples())) for path in paths] == [20] * 3


def test_the_backlog_is_bounded(rig, monkeypatch):
    monkeypatch.setattr(spool, "MAX_BACKLOG_BYTES", 5000)
    rig.recorder.start()
    assert "too slow" in rig.feed_until_stopped()


def test_a_full_disk_is_named_and_recording_can_start_again(rig, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        rig.recorder.start()
        assert rig.feed_until_stopped().startswith("No space left on device; free some")
    path = rig.recorder.start()
    rig.feed(scanpath(0.1))
    rig.recorder.close()
    assert len(list(open_recording(path).samples())) == 20
    assert rig.recorder.status()["error"] is None


def test_dates_follow_a_clock_that_is_set_while_recording(rig, monkeypatch):
    true_unix_ns = START_NS + time.time_ns() - time.monotonic_ns()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", time.monotonic_ns)  # booted in 1970
        path = rig.recorder.start()
    rig.feed(scanpath(0.1))
    rig.recorder.close()
    assert open_recording(path).start_unix_ns == pytest.approx(true_unix_ns, abs=1e8)
