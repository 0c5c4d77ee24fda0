import json
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.mapper import GazeMapper
from edge.calibrating.files import (
    load_calibration,
    load_lens,
    read_pairs,
    read_targets,
    save_calibration,
)
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import starting_calibration
from firmware_bridge.sample import EyeSample, EyeState
from tests.calibration.wearer import LENS, true_eye

FIXTURES = Path(__file__).parents[2] / "fixtures" / "calibration-v1"
STORED = FIXTURES / "wearers" / "ana.json"
TARGETS = "first_frame,last_frame,target_x,target_y\n"
PAIRS = "time_s,eye,pupil_x,pupil_y,confidence,target_x,target_y\n"


def saved(folder, content, name="file"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def test_files_of_format_1_still_open(tmp_path):
    assert load_lens(FIXTURES / "lens.json") == LENS
    calibration = starting_calibration(CalibrationSettings(folder=STORED.parent))
    pupil_px = true_eye().pupils_px(LENS.rays(np.array([[800.0, 300.0]])))[0].tolist()
    gaze = GazeMapper(calibration).map(None, EyeSample(EyeState.OPEN, *pupil_px, confidence=1))
    assert gaze[:2] == pytest.approx((800, 300), abs=2)
    save_calibration(tmp_path / "again.json", calibration)
    assert load_calibration(tmp_path / "again.json") == calibration


def changed(**fields):
    return json.dumps(json.loads(STORED.read_text()) | fields)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("", "damaged", id="empty"),
        pytest.param("[" * 100_000, "damaged", id="nested"),
        pytest.param(b"\x80\x04\x95", "damaged", id="binary"),
        pytest.param(" " * (2 << 20), "larger than 1 MB", id="huge"),
        pytest.param("{}", "no format_version", id="other JSON"),
        pytest.param(changed(format_version=3), "version 3; upgrade", id="newer"),
        pytest.param(changed(eyes={}), "eyes: ", id="no eye"),
        pytest.param(changed(scene_delay_s=float("nan")), "scene_delay_s", id="NaN"),
        pytest.param(
            changed(eyes={"left": true_eye().model_dump() | {"to_ball": [[0, 0], [0, 0]]}}),
            "singular",
            id="singular",
        ),
    ],
)
def test_a_damaged_calibration_names_its_fault(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        load_calibration(saved(tmp_path, content))


@given(st.integers(0, 1500), st.binary(max_size=3))
def test_any_edit_gives_a_message_or_a_usable_calibration(tmp_path_factory, place, patch):
    content = STORED.read_bytes()
    path = saved(tmp_path_factory.mktemp("edit"), content[:place] + patch + content[place + 2 :])
    try:
        mapper = GazeMapper(load_calibration(path))
    except ValueError as error:
        assert str(path) in str(error)
    else:
        gaze = mapper.map(None, EyeSample(EyeState.OPEN, 96, 96, confidence=1))
        assert gaze is None or np.isfinite(gaze).all()


def test_pupil_intrinsics_are_chosen_by_resolution(tmp_path):
    wide = LENS.model_dump() | {"dist_coefs": [[-0.3, 0.1, 0, 0, 0]]}
    boxy = wide | {"resolution": [640, 480], "cam_type": "fisheye", "dist_coefs": [[0.1]] * 4}
    entries = {"version": 1, "(1280, 720)": wide, "(640, 480)": boxy}
    path = saved(tmp_path, msgpack.packb(entries), "world.INTRINSICS")
    assert load_lens(path, (1920, 1080)).dist_coefs == (-0.3, 0.1, 0, 0, 0)
    assert load_lens(path, (640, 480)).cam_type == "fisheye"
    with pytest.raises(ValueError, match="2 resolutions"):
        load_lens(path)
    path.write_bytes(msgpack.packb({"(1280, 720)": wide | {"cam_type": "dummy"}}))
    with pytest.raises(ValueError, match="no measured lens"):
        load_lens(path)


@given(st.binary(max_size=12))
def test_any_bytes_as_pupil_intrinsics_give_a_message(tmp_path_factory, content):
    with pytest.raises(ValueError, match="usable intrinsics"):
        load_lens(saved(tmp_path_factory.mktemp("any"), content, "world.intrinsics"))


def test_pairs_allow_pupil_eye_numbers_and_empty_cells(tmp_path):
    rows = "0,0,1,2,0.9,3,4\n1,LEFT,,,,3,4\n2,right,1,2,1,,\n"
    pairs = read_pairs(saved(tmp_path, PAIRS + rows))
    assert {eye: rows.seen.tolist() for eye, rows in pairs.items()} == {
        "right": [True],
        "left": [False],
    }


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_pairs, PAIRS + "0,right,1,2,95,3,4", "line 2: confidence '95' is not between"),
        (load_lens, '{"dist_cofs": [-0.3, 0.1, 0, 0]}', "no dist_coefs"),
        (read_pairs, PAIRS + "0,both,1,2,1,3,4", "line 2: eye 'both'"),
        (read_pairs, PAIRS + "0,left,1e200,2,1,3,4", "pupil_x '1e200' is too large"),
        (read_pairs, PAIRS + "0,left,1,2,1,,", "no row with a target"),
        (read_targets, TARGETS + "20,30,0,0\n0,20,1,1", "line 2: first_frame '20' lies within"),
        (read_targets, TARGETS + "20,10,0,0", "last_frame '10' comes before"),
        (read_targets, TARGETS + "-1,10,0,0", "is negative"),
    ],
)
def test_bad_rows_are_named(tmp_path, read, content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PAIRS.replace("eye", "Eye ID") + "0,0,90,90,1,5,5\n0,1,80,80,1,5,5\n", "apart by eye_id"),
        (PAIRS + "0,0,0.4,0.6,1,5,5\n", "from 0 to 1"),
        (PAIRS + "0,0,300,90,1,5,5\n", "outside 192×192"),
    ],
)
def test_pairs_that_would_be_misread_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_pairs(saved(tmp_path, content), (192, 192))


def test_four_coefficients_need_their_kind_of_lens(tmp_path):
    fields = LENS.model_dump(exclude={"cam_type"}) | {"dist_coefs": [-0.1, 0.02, 0, 0]}
    with pytest.raises(ValueError, match='add "cam_type"'):
        load_lens(saved(tmp_path, json.dumps(fields)))


def test_a_lens_and_a_calibration_never_replace_each_other(gazed, tmp_path):
    lens = saved(tmp_path, (FIXTURES / "lens.json").read_bytes(), "lens.json")
    stored = saved(tmp_path, STORED.read_bytes(), "ana.json")
    for command in (
        ("calibrate", "--pairs", "pairs.csv", "--out", lens),
        ("intrinsics", "board.mp4", "--out", stored),
    ):
        assert "would overwrite" in gazed(*command, fails=True).stderr
