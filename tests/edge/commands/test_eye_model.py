"""The eye model as `track`, `convert` and `report` give it, from rendered images."""

import csv

import cv2
import numpy as np
import pytest

from benchmarks.eye_clips import rigid_error_deg
from edge.simulator.headset import VirtualHeadset

HEADSET, RATE_HZ, FRAMES = VirtualHeadset("sim:task=explore,anatomy=varied,wearer=3"), 25, 200


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "eye.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), RATE_HZ, (192, 192), False)
    for frame in range(FRAMES):
        writer.write(HEADSET.pixels("right", frame / RATE_HZ))
    writer.release()
    return path


def columns(path, *names):
    with path.open() as file:
        rows = [[float(row[name] or "nan") for name in names] for row in csv.DictReader(file)]
    return np.array(rows).T


def test_track_gives_angles_and_millimetres_from_the_first_frame(gazed, video, tmp_path):
    gazed("track", video, "--out", tmp_path / "out.csv")
    x, yaw, pitch, pupil_mm = columns(tmp_path / "out.csv", "x", "yaw_deg", "pitch_deg", "pupil_mm")
    assert len(x) == FRAMES and (np.isnan(x) == np.isnan(yaw)).all() and np.isfinite(yaw[0])
    yaw, pitch = np.radians([yaw, pitch])
    axes = np.column_stack(
        [np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)]
    )
    truths = [HEADSET.eye_truth("right", frame / RATE_HZ) for frame in range(FRAMES)]
    assert rigid_error_deg(axes, np.array([it.axis for it in truths])) < 1.5
    assert np.nanmedian(pupil_mm / [it.pupil_mm for it in truths]) == pytest.approx(1, abs=0.15)


def test_a_bare_video_has_a_report(gazed, video, tmp_path):
    gazed("report", video, "--out", tmp_path / "eye.html")
    page = (tmp_path / "eye.html").read_text()
    for lane in ("Eye yaw", "Eye pitch", "Eye speed", "Pupil diameter, cleaned"):
        assert lane in page
    assert f"{FRAMES} frames at {RATE_HZ} Hz" in page
