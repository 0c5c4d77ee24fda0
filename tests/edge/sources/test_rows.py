import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from benchmarks import daemon_rig as rig
from edge.calibrating.files import save_calibration
from edge.core.view import View
from edge.pipeline.rig import Headset
from edge.recording.layout import CALIBRATION_CHANGED, NOTICES, StoredNotice, line_from_notice
from edge.sources.beside import tracked_beside
from edge.sources.pictures import Ring
from edge.sources.rows import Job, rows
from edge.sources.second_pass import completed
from edge.sources.tracked import StoredCamera, tracked
from firmware_bridge.sample import EYES
from tests.edge.pipeline.test_pipeline import record
from tests.eyes import labelled_folder

TIMES_S = np.arange(8) / 100


@pytest.fixture(scope="module")
def calibration():
    return rig.true_calibration(192)


def table(source, **options):
    header, *found = rows(Job(source, Headset(), **options))
    assert len(found) == len(TIMES_S)
    return [dict(zip(header, row, strict=True)) for row in found]


def gaze_of(found):
    return [(float(row["gaze_x"]), float(row["gaze_y"])) for row in found]


@pytest.mark.parametrize("spoilt", ["eye1.avi", "eye1_timestamps.npy"])
def test_gaze_goes_on_without_a_damaged_second_eye(calibration, tmp_path, caplog, spoilt):
    info = {"start_time_synced_s": 0, "start_time_system_s": 0}
    (tmp_path / "info.player.json").write_text(json.dumps(info))
    for number, eye in enumerate(EYES):
        video = str(tmp_path / f"eye{number}.avi")
        writer = cv2.VideoWriter(video, cv2.VideoWriter.fourcc(*"MJPG"), 100, (192, 192), False)
        for time_s in TIMES_S:
            writer.write(rig.HEADSET.pixels(eye, time_s))
        writer.release()
        np.save(tmp_path / f"eye{number}_timestamps.npy", TIMES_S)
    (tmp_path / spoilt).write_bytes((tmp_path / spoilt).read_bytes()[:-50])
    save_calibration(file := tmp_path / "ana.json", calibration)

    found = table(tmp_path, calibration=file)
    assert gaze_of(found) == gaze_of(table(tmp_path, calibration=file, camera="right"))
    assert "without the left eye" in caplog.text and spoilt in caplog.text


def test_an_eye_that_the_recordings_calibration_lacks_keeps_its_pupils(calibration, tmp_path):
    record(folder := tmp_path / "eyes", rig.HEADSET, TIMES_S.tolist(), 10_000_000, {})
    one_eyed = calibration.model_copy(update={"eyes": {"right": calibration.eyes["right"]}})
    notice = StoredNotice(CALIBRATION_CHANGED, 0, {"calibration": one_eyed.model_dump(mode="json")})
    (folder / NOTICES).write_text(line_from_notice(notice))

    assert gaze_of(table(folder)) == gaze_of(table(folder, camera="right"))
    for row in table(folder, camera="left"):
        assert row["x"] and (row["gaze_x"], row["reason"]) == ("", "uncalibrated")
    save_calibration(file := tmp_path / "ana.json", one_eyed)
    with pytest.raises(ValueError, match=r"ana\.json does not apply: it is for the right eye"):
        table(folder, camera="left", calibration=file)


def test_a_tracker_in_another_process_gives_the_rows_before_an_error(tmp_path):
    labelled_folder(tmp_path / "eyes", 70)
    (tmp_path / "eyes/66.png").write_bytes(b"cut")
    camera, found = StoredCamera(tmp_path / "eyes", "right", View(), Headset()), [[], []]
    for track, eyes in zip((tracked, tracked_beside), found, strict=True):
        with pytest.raises(ValueError, match=r"66\.png"):
            eyes.extend(seen.eyes for seen in track(camera))
    assert found[0] == found[1] and len(found[0]) == 66
    with pytest.raises(ValueError, match="reaches outside"):
        list(tracked_beside(replace(camera, view=View(crop=(0, 0, 999, 999)))))


def test_a_ring_gives_only_frames_that_it_still_holds(monkeypatch):
    monkeypatch.setattr("edge.sources.pictures.RING_BYTES", 500)
    with closing(Ring()) as ring:
        for number in range(6):
            ring.put(number, np.full((10, 10), number, np.uint8))
        kept = [ring.get(number, (10, 10)) for number in range(7)]
    assert [it if it is None else it.mean() for it in kept] == [None, None, 2, 3, 4, 5, None]


def test_rows_come_out_in_order_once_their_chapter_has_ended():
    def held():
        for number in range(1000):
            hindsight.settled_ns = 300 * (number // 300)
            given.append(number)
            yield number, number, [(number,)]

    given = []
    hindsight = SimpleNamespace(read=lambda pupil, _: pupil, finish=lambda: None)
    out = [(row, measures, len(given)) for row, measures in completed(held(), [hindsight])]
    assert [it[:2] for it in out] == [(number, [(number,)]) for number in range(1000)]
    assert all(by >= min(300 * (row // 300 + 1), 1000) for row, _, by in out) and out[0][2] < 400
