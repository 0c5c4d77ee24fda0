"""Pupil folders as people have them."""

import csv
import json
import shutil

import msgpack
import numpy as np
import pytest

from edge.recording.convert import write_tables
from edge.recording.reader import open_recording
from edge.recording.summary import Summary
from edge.sources.footage import open_footage
from tests.edge.recording.test_pupil_core import folder, template, write_data  # noqa: F401

SOLID = {
    "diameter_3d": 3.5,
    "sphere": {"center": [0, 0, 40]},
    "circle_3d": {"normal": [0.5, 0, -(0.75**0.5)]},
    "projected_sphere": {"center": [96, 90], "axes": [150, 150]},
}


def pupil(id_, time_s, confidence=0.98, topic=".2d", **more):
    ellipse = {"center": [96.0, 96.0], "axes": [30.0, 32.0], "angle": 90.0}
    fields = {"timestamp": 1000 + time_s, "confidence": confidence, "ellipse": ellipse}
    return {"id": id_, "topic": f"pupil.{id_}{topic}", **fields, **more}


def gaze(*pupils, x=0.5, **more):
    fields = {
        key: float(np.mean([it[key] for it in pupils])) for key in ("timestamp", "confidence")
    }
    return {"topic": "gaze", "norm_pos": [x, 0.5], "base_data": pupils, **fields, **more}


def note(label, time_s):
    return {"topic": "annotation", "label": label, "timestamp": 1000 + time_s}


def opened(path, duration_s=10.0, **files):
    info = {"start_time_synced_s": 1000.0, "start_time_system_s": 1.6e9, "duration_s": duration_s}
    (path / "info.player.json").write_text(json.dumps(info))
    for name, data in files.items():
        write_data(path / f"{name}.pldata", data)
    return open_recording(path)


def one_eye_lost(rates_hz):
    def lost(id_, time_s):
        return 2 <= time_s < 8 if id_ else 3 <= time_s < 3.15

    frames = sorted(
        ((n + id_ / 2) / rate, id_) for id_, rate in enumerate(rates_hz) for n in range(10 * rate)
    )
    return [pupil(id_, time_s, 0.0 if lost(id_, time_s) else 0.98) for time_s, id_ in frames]


def as_capture_maps(pupils):
    """Each sure pupil goes with the other eye's latest, if that is sure too."""
    for before, now in zip([pupils[0], *pupils], pupils, strict=False):
        both = before["id"] != now["id"] and before["confidence"] and now["confidence"]
        yield gaze(before, now) if both else gaze(now)


@pytest.mark.parametrize(
    ("kind", "rates_hz"), [("pupil", (120, 120)), ("gaze", (120, 120)), ("pupil", (30, 120))]
)
def test_alternating_eyes_are_paired_so_a_lost_one_is_no_closure(tmp_path, kind, rates_hz):
    pupils = one_eye_lost(rates_hz)
    recording = opened(tmp_path, **{kind: as_capture_maps(pupils) if kind == "gaze" else pupils})
    summary = Summary(recording)
    (blink,) = summary.events_of("blink", "closure")
    assert recording.seconds(blink.onset_ns) == pytest.approx(3, abs=0.01)
    assert blink.duration_ns / 1e6 == pytest.approx(150, abs=20)
    assert summary.quality()["Samples"].endswith("at 120 Hz")
    if rates_hz[0] == 120:
        assert summary.quality()["Eyes closed"] == "1.5%"
        assert np.isfinite(summary.pupils_px[:200]).all()  # so they are drawn as lines
        assert kind == "pupil" or float(summary.quality()["Valid gaze"][:-1]) > 98.3


@pytest.mark.parametrize("jump_s", [-966, -2, 1.6e9])
def test_a_clock_that_is_set_is_named_and_undone(tmp_path, caplog, jump_s):
    def clock(time_s):
        return time_s + jump_s * (time_s >= 3)

    times_s = np.arange(500) / 100
    np.save(tmp_path / "eye0_timestamps.npy", 1000 + clock(times_s))
    np.save(tmp_path / "world_timestamps.npy", 1000 + clock(times_s[1::3]))
    recording = opened(
        tmp_path,
        5 + jump_s,
        gaze=[gaze(pupil(0, clock(time_s))) for time_s in times_s],
        annotation=[note("before", 2.9), note("after", clock(3.5))],
    )
    assert [recording.seconds(s.capture_ns) for s in recording.samples()] == pytest.approx(
        times_s, abs=1e-4
    )
    assert recording.seconds(recording.frame_times("scene")) == pytest.approx(
        times_s[1::3], abs=1e-4
    )
    assert [round(recording.seconds(n.time_ns), 3) for n in recording.annotations()] == [2.9, 3.5]
    assert Summary(recording).quality()["Valid gaze"] == "100.0%"
    assert f"jumps by {jump_s:+.1f} s after 3.0 s" in caplog.text


def test_players_work_comes_before_captures(tmp_path, caplog):
    def mapped(x, time_s):
        datum = gaze(pupil(0, time_s), x=x)
        return datum | {"base_data": [msgpack.ExtType(13, msgpack.packb(datum["base_data"][0]))]}

    (mappings := tmp_path / "offline_data" / "gaze-mappings").mkdir(parents=True)
    for name, x, time_s in (("A_late-1", 0.75, 2), ("Early-2", 0.25, 1), ("Off-3", 0.1, 3)):
        write_data(mappings / f"{name}.pldata", [mapped(x, time_s)])
    mappers = [[id_, "", "", [], [], 5, 0, 0, id_ != "3"] for id_ in "123"]
    (mappings.parent / "gaze_mappers.msgpack").write_bytes(msgpack.packb({"data": mappers}))
    notes = {"annotation": [note("a", 1)], "annotation_player": [note("a", 1), note("b", 2)]}
    recording = opened(tmp_path, gaze=[gaze(pupil(0, 0))], **notes)
    assert [(s.gaze_x, s.right.x) for s in recording.samples()] == [(320, 96), (960, 96)]
    assert [n.details["label"] for n in recording.annotations()] == ["a", "b"]
    assert "using Pupil Player's A_late-1.pldata" in caplog.text and "damaged" not in caplog.text


def test_players_pupils_are_stored_one_topic_after_another(tmp_path, caplog):
    (tmp_path / "offline_data").mkdir()
    data = [
        pupil(id_, n / 100, topic=topic, **more)
        for id_ in (0, 1)
        for topic, more in ((".3d", SOLID), (".2d", {}))
        for n in range(400)
    ]
    samples = list(opened(tmp_path, **{"offline_data/offline_pupil": data}).samples())
    assert len(samples) == 400 and not caplog.text
    assert {(s.left.pupil_mm, s.right.pupil_mm) for s in samples} == {(3.5, 3.5)}


@pytest.mark.parametrize(("topic", "key"), [("", int), (".3d", str)], ids=["1.16", "3"])
def test_3d_data_reach_the_tables(tmp_path, topic, key):
    datum = gaze(
        *(pupil(id_, 0, topic=topic, **SOLID) for id_ in (0, 1)),
        gaze_point_3d=[1, 2, 500],
        eye_centers_3d={key(0): [20, 15, -20], key(1): [-40, 15, -20]},
        gaze_normals_3d={key(0): [0, 0, 1], key(1): [0.6, 0, 0.8]},
    )
    write_tables(opened(tmp_path, gaze=[datum]), tmp_path / "out", with_video=False)
    (ours,), (theirs,) = (
        csv.DictReader((tmp_path / "out" / name).read_text().splitlines())
        for name in ("gaze.csv", "gaze_positions.csv")
    )
    names = "left_pupil_mm", "right_yaw_deg", "right_ball_px", "point_z_mm", "left_origin_x_mm"
    assert [float(ours[name]) for name in names] == pytest.approx([3.5, 30, 75, 500, -40])
    names = "gaze_point_3d_z", "eye_center0_3d_x", "gaze_normal1_x"
    assert [float(theirs[name]) for name in names] == [500, 20, 0.6]


def test_an_empty_part_keeps_its_place(folder, caplog):  # noqa: F811
    shutil.copy(folder / "eye1_001.avi", folder / "eye1_002.avi")
    np.save(folder / "eye1_002_timestamps.npy", [106, 106.5])
    (folder / "eye1_001.avi").write_bytes(b"")
    shots = open_recording(folder).footage("left")
    assert [shot.pixels is None for shot in shots] == [False, False, True, True, False, False]
    assert "eye1_001.avi is empty" in caplog.text


def test_a_camera_that_drops_out_makes_no_blink_and_its_time_is_missing(real_data):
    summary = Summary(open_recording(real_data / "pupil-core" / "corrupt-frames"))
    assert round(summary.duration_s, 1) == 12.8 and not summary.events_of("blink", "closure")
    assert float(summary.quality()["Samples missing"][:-1]) == pytest.approx(79, abs=1)
    assert summary.cameras()["Right camera"].startswith("310 frames at 121 Hz; 1,2")


@pytest.mark.parametrize("hole", [False, True])
def test_figures_when_frames_are_missing(tmp_path, hole):
    frames = np.arange(2000)
    kept = (
        (frames < 400) | (frames >= 1600) if hole else np.random.default_rng(0).random(2000) < 0.5
    )
    kept[[0, -1]] = True
    data = [gaze(pupil(0, n / 60), x=0.3 + 0.4 * (n // 20 % 2)) for n in frames[kept].tolist()]
    summary = Summary(opened(tmp_path, 2000 / 60, gaze=data))
    assert summary.quality()["Samples"] == f"{kept.sum():,} at 60 Hz"
    assert summary.quality()["Samples missing"] == f"{1 - kept.mean():.1%}"
    assert not hole or "180 a minute" in summary.event_counts()["Fixations"]


@pytest.mark.parametrize("open_", [open_recording, open_footage])
@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("Neon", ["info.json", "Neon Scene Camera v1 ps1.mp4"]),
        ("Invisible", ["info.json", "PI world v1 ps1.mp4"]),
        ("before 1.16", ["info.csv", "world_timestamps.npy"]),
        ("Tobii", ["recording.g3"]),
    ],
)
def test_other_formats_are_named(tmp_path, open_, name, files):
    for file in files:
        (tmp_path / file).touch()
    with pytest.raises(ValueError, match=f" is a .*{name}"):
        open_(tmp_path)
