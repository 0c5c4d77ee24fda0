import json

import cv2
import numpy as np
import pytest

from benchmarks import daemon_rig as rig
from edge.calibrating.files import save_calibration
from edge.pipeline.rig import Headset
from edge.recording.layout import CALIBRATION_CHANGED, NOTICES, StoredNotice, line_from_notice
from edge.sources.rows import Job, rows
from firmware_bridge.sample import EYES
from tests.edge.pipeline.test_pipeline import record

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
