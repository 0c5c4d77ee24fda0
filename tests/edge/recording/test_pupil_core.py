import json
import shutil
import tempfile
from pathlib import Path

import cv2
import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.recording.pupil_terms import datum_from_eye, eye_from_datum
from edge.recording.reader import open_recording
from firmware_bridge.sample import EyeSample, EyeState, NoGaze


def write_data(path, data):
    pairs = [(datum["topic"], msgpack.packb(datum)) for datum in data]
    path.write_bytes(b"".join(map(msgpack.packb, pairs)))


def gaze(timestamp, id_, confidence):
    ellipse = {"center": [10, 20], "axes": [6, 8], "angle": 30}
    return {
        "topic": f"gaze.2d.{id_}.",
        "timestamp": timestamp,
        "norm_pos": [0.25, 0.75],
        "confidence": confidence,
        "base_data": [{"id": id_, "confidence": confidence, "ellipse": ellipse}],
    }


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pupil")
    info = {"start_time_synced_s": 100.0, "start_time_system_s": 1.7e9}
    (folder / "info.player.json").write_text(json.dumps(info))
    for stem, start_s in (("eye1", 100), ("eye1_001", 105)):
        video = cv2.VideoWriter(
            f"{folder / stem}.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (32, 24)
        )
        for _ in range(2):
            video.write(np.full((24, 32, 3), start_s, np.uint8))
        video.release()
        np.save(folder / f"{stem}_timestamps.npy", [start_s, start_s + 0.5])
    write_data(
        folder / "gaze.pldata", [gaze(100.2, 1, 0.9), gaze(100.1, 0, 0.0), gaze(101, 0, 0.4)]
    )
    note = {"topic": "annotation", "timestamp": 100.5, "label": "go", "trial": 3}
    write_data(folder / "annotation.pldata", [note])
    return folder


@pytest.fixture
def folder(template, tmp_path):
    return shutil.copytree(template, tmp_path / "000")


def test_parts_follow_each_other_at_their_stored_times(folder):
    recording = open_recording(folder)
    assert recording.cameras == ("left",)
    shots = [(s.index, s.time_s, s.pixels.mean()) for s in recording.footage("left")]
    expected = [(0, 0, 100), (1, 0.5, 100), (2, 5, 105), (3, 5.5, 105)]
    assert shots == [pytest.approx(shot, abs=0.01, rel=0.03) for shot in expected]


def test_gaze_and_annotations(folder):
    recording = open_recording(folder)
    closed, seen, unsure = recording.samples()
    assert (closed.reason, unsure.reason) == (NoGaze.CLOSED, NoGaze.NO_PUPIL)
    assert (seen.gaze_x, seen.gaze_y, seen.right) == (320, 180, None)
    assert seen.left == EyeSample(EyeState.OPEN, 10, 20, 8, 6, 120, 0.9)
    (note,) = recording.annotations()
    assert note.details == {"label": "go", "trial": 3, "duration_s": 0}
    assert recording.seconds(note.time_ns) == 0.5


def test_a_crashed_recording_gives_what_is_left(folder, caplog):
    (folder / "eye1_001_timestamps.npy").unlink()
    (folder / "world.mp4").write_bytes(b"cut off")
    np.save(folder / "world_timestamps.npy", [100.0])
    recording = open_recording(folder)
    assert len(list(recording.footage("left"))) == 2 and len(list(recording.samples())) == 3
    assert "eye1_001.avi has no timestamps" in caplog.text


def test_timestamps_are_never_unpickled(folder):
    np.save(folder / "eye1_timestamps.npy", np.array([1.0, 2.0], object))
    with pytest.raises(ValueError, match=r"eye1_timestamps\.npy is damaged"):
        open_recording(folder).frame_times("left")


@given(
    st.sampled_from(
        ["gaze.pldata", "annotation.pldata", "eye1_timestamps.npy", "info.player.json"]
    ),
    st.floats(0, 1),
    st.binary(min_size=1, max_size=8),
)
def test_damage_gives_data_or_a_message(template, name, share, noise):
    with tempfile.TemporaryDirectory() as scratch:
        path = shutil.copytree(template, Path(scratch) / "000") / name
        data = path.read_bytes()
        at = int(share * len(data))
        path.write_bytes(data[:at] + noise + data[at + len(noise) :])
        try:
            recording = open_recording(path.parent)
            assert len([*recording.samples(), *recording.notices()]) <= 4
            assert len(recording.frame_times("left")) <= 4
        except ValueError as error:
            assert name in str(error)


@given(st.floats(0, 179.9))
def test_ellipses_survive_pupils_convention(angle_deg):
    eye = EyeSample(EyeState.OPEN, 10, 20, 8, 6, angle_deg, 0.9)
    back = eye_from_datum(datum_from_eye(eye, 0, 0.0, (192, 192)))
    assert tuple(back) == tuple(eye)
    assert np.sin(np.radians(back.angle_deg - angle_deg)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "frames", "samples"), [("reading", 178, 179), ("corrupt-frames", 310, 318)]
)
def test_real_folders(real_data, name, frames, samples):
    recording = open_recording(real_data / "pupil-core" / name)
    assert recording.cameras == ("right",) and recording.lens_known
    assert len(list(recording.samples())) == samples
    shots = list(recording.footage("right"))
    assert len(shots) == frames
    assert sum(shot.pixels is None for shot in shots) <= 10


def test_data_that_was_cut_short_is_reported(folder, caplog):
    whole = list(open_recording(folder).samples())
    assert "gaze.pldata" not in caplog.text
    (folder / "gaze.pldata").write_bytes((folder / "gaze.pldata").read_bytes()[:-5])
    assert len(list(open_recording(folder).samples())) == len(whole) - 1
    assert "gaze.pldata is damaged or cut" in caplog.text
