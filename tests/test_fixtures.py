"""Files that this release wrote, which every later one must open whole."""

import csv
import json
from pathlib import Path

import pytest

from edge.calibrating.files import load_calibration
from edge.calibrating.surfaces import load_surfaces
from edge.recording.convert import write_tables
from edge.recording.reader import open_recording
from edge.recording.study import Study
from edge.recording.surfaces import RecordedSurfaces
from firmware_bridge import wire
from firmware_bridge.channels import CHANNELS, values_of
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze, OnSurface

FIXTURES = Path(__file__).parent / "fixtures"
_EYE = EyeSample(EyeState.OPEN, 96.5, 100.25, 40.0, 30.0, 45.0, 1.0, *(n / 4 for n in range(15)))
_POINT = {"point_x_mm": -20.0, "point_y_mm": 35.5, "point_z_mm": 900.0, "point_error_mm": 64.0}
_SURFACES = OnSurface("screen", 960.5, 540.25, True, 120), OnSurface("désk", -4.0, 8.0, False)
LATER = [
    GazeSample(
        7,
        10**10,
        gaze_x=640.5,
        gaze_y=360.25,
        confidence=1.0,
        left=_EYE,
        right=_EYE,
        vergence_deg=4.0,
        error_deg=0.5,
        surfaces=_SURFACES,
        **_POINT,
    ),
    GazeSample(8, 10**10 + 5_000_000, reason=NoGaze.MISFIT),
]


def within(stored, read):
    """Whether all that was stored has been read. A later release may add to it."""
    if isinstance(stored, dict):
        return all(within(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(within, stored, read))
    return stored == read


def test_channel_and_surface_packets():
    assert wire.StreamDecoder().feed((FIXTURES / "wire-channels-v1.bin").read_bytes()) == LATER


@pytest.mark.parametrize("name", ["calibration-v2/ana.json", "recording-v2/calibration.json"])
def test_a_calibration(name):
    read = load_calibration(FIXTURES / name).model_dump(mode="json")
    assert within(json.loads((FIXTURES / name).read_text()), read)


def test_a_file_of_surfaces():
    read = [it.model_dump(mode="json") for it in load_surfaces(FIXTURES / "surfaces-v1.json")]
    assert within(json.loads((FIXTURES / "surfaces-v1.json").read_text())["surfaces"], read)


@pytest.mark.parametrize(
    ("name", "frames", "note_s"),
    [
        ("recording-v2", {"right": 3, "left": 3, "scene": 2}, 0.01),
        ("processed-v2", {"right": 3}, 0.02),
    ],
)
def test_a_recording(name, frames, note_s, tmp_path, caplog):
    recording = open_recording(FIXTURES / name)
    with (FIXTURES / name / "samples.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row, sample in zip(rows, recording.samples(), strict=True):
        read = dict(zip((it.name for it in CHANNELS), values_of(sample), strict=True))
        assert sample.valid and sample.right.ray_z
        assert all(type(read[key])(cell) == read[key] for key, cell in row.items() if cell)
    for camera in recording.cameras:
        with recording.footage(camera) as shots:
            assert sum(shot.pixels is not None for shot in shots) == frames[camera]
    assert recording.cameras == tuple(frames) and len(rows) == 3
    notes = [(recording.seconds(it.time_ns), it.details["label"]) for it in recording.annotations()]
    assert notes == [(pytest.approx(note_s), "trial")]
    assert recording.lens_known and recording.scene_size == (640, 480)
    assert recording.calibration_at(0) == load_calibration(FIXTURES / name / "calibration.json")
    assert "gaze.csv" in write_tables(recording, tmp_path, False, Study(recording))
    assert not caplog.text


def test_a_recordings_surfaces_and_wearers():
    recording = open_recording(FIXTURES / "recording-v2")
    *_, last = RecordedSurfaces(recording).mapping(recording.samples())
    assert last.on("screen").inside
    changes = [it.details for it in recording.notices() if it.subject == "wearer.changed"]
    assert (recording.info["wearer"], changes) == ("ana", [{"wearer": "ben"}])
