import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.recording import layout
from edge.recording.reader import is_recording, open_recording
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze

FIXTURE = Path(__file__).parents[2] / "fixtures" / "recording-v1"
GROWING = ["samples.csv", "notices.jsonl", "right.mkv", "right_frames.csv"]
numbers = st.floats(-1e6, 1e6)
eyes = st.none() | st.one_of(  # no pupil, a centre alone, and an ellipse
    st.builds(EyeSample, st.sampled_from(EyeState), *[numbers] * count, confidence=numbers)
    for count in (0, 2, 5)
)


def contents(folder):
    recording = open_recording(folder)
    shots = recording.footage("right") if "right" in recording.cameras else []
    return list(recording.samples()), list(recording.notices()), [shot.jpeg for shot in shots]


def changed_copy(scratch, name, change):
    folder = shutil.copytree(FIXTURE, Path(scratch) / "copy")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    return folder


def test_version_1_opens():
    recording = open_recording(FIXTURE)
    samples = list(recording.samples())
    assert [sample.reason for sample in samples] == [None] * 4 + [NoGaze.CLOSED] * 2
    assert (samples[0].gaze_x, samples[0].gaze_y) == pytest.approx((160, 90), abs=1)
    assert [shot.pixels.shape for shot in recording.footage("right")] == [(16, 24)] * 6
    assert [note.details["label"] for note in recording.annotations()] == ["start"]
    assert recording.calibration_at(0).lens.resolution == recording.scene_size == (320, 180)


@given(numbers, numbers, eyes, eyes, st.none() | st.integers(0, 2**40))
def test_samples_are_stored_exactly(x, y, left, right, scene_frame):
    sample = GazeSample(1, 2**60, 3, scene_frame, x, y, 0.5, None, left, right, ("left", "scene"))
    assert layout.sample_parser(layout.SAMPLE_COLUMNS)(layout.line_from_sample(sample)) == sample


@given(st.sampled_from(GROWING), st.floats(0, 1), st.booleans())
def test_a_file_cut_anywhere_gives_its_beginning(name, share, zero_filled):
    def cut(data):
        kept = data[: int(share * len(data))]
        return kept.ljust(len(data), b"\0") if zero_filled and "mkv" not in name else kept

    with tempfile.TemporaryDirectory() as scratch:
        parts = contents(changed_copy(scratch, name, cut))
    for part, whole in zip(parts, contents(FIXTURE), strict=True):
        assert part == whole[: len(part)]
        assert len(part) >= int(share * len(whole)) - 2


@given(st.sampled_from([*GROWING, "recording.json"]), st.floats(0, 1), st.binary(max_size=30))
def test_damage_gives_data_or_a_message(name, share, noise):
    def damage(data):
        at = int(share * len(data))
        return data[:at] + noise + data[at + len(noise) :]

    with tempfile.TemporaryDirectory() as scratch:
        try:
            samples, _, _ = contents(changed_copy(scratch, name, damage))
        except ValueError as error:
            assert name in str(error)
        else:
            assert len(samples) >= 4


def test_a_corrupt_frame_keeps_its_place(tmp_path):
    folder = changed_copy(tmp_path, "right.mkv", lambda data: data.replace(b"\xff\xd8", b"\0\0", 1))
    shots = open_recording(folder).footage("right")
    assert [shot.pixels is None for shot in shots] == [True] + [False] * 5


def test_windows_line_ends_and_a_byte_order_mark(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "copy")
    for file in [*folder.glob("*.csv"), *folder.glob("*.json*")]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert contents(folder) == contents(FIXTURE)


def test_refusals(tmp_path):
    assert not is_recording(tmp_path)
    with pytest.raises(ValueError, match="is not a recording"):
        open_recording(tmp_path)
    with pytest.raises(ValueError, match="no left video; its cameras are: right"):
        open_recording(FIXTURE).footage("left")
    with pytest.raises(ValueError, match="format version 3; upgrade"):
        open_recording(changed_copy(tmp_path, "recording.json", lambda _: b'{"format_version": 3}'))


def test_columns_are_read_by_name_and_absent_ones_are_unknown(tmp_path):
    def rearranged(data):
        header, *rows = (line.split(b",") for line in data.splitlines())
        kept = [n for n, name in enumerate(header) if name not in (b"right_minor", b"latency_ns")]
        lines = [[b"later", *(row[n] for n in reversed(kept))] for row in (header, *rows)]
        return b"".join(b",".join(line) + b"\n" for line in lines)

    samples = list(open_recording(changed_copy(tmp_path, "samples.csv", rearranged)).samples())
    assert samples == [
        replace(sample, latency_ns=0, right=replace(sample.right, minor=None))
        for sample in open_recording(FIXTURE).samples()
    ]


def test_a_table_saved_by_a_spreadsheet_is_refused(tmp_path):
    folder = changed_copy(tmp_path, "samples.csv", lambda data: data.replace(b",", b";"))
    with pytest.raises(ValueError, match=r"samples\.csv has been changed"):
        open_recording(folder)
