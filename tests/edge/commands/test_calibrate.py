import csv
import json
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import made_inputs
from edge.calibrating.files import load_calibration, save_lens
from edge.cli import main
from edge.recording.writer import RecordingWriter
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import SCENE_INTRINSICS
from tests.calibration.wearer import FIVE, LENS, NINE, held, pairs_along, true_eye


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_lens(Path("scene.json"), LENS)
    write_pairs("pairs.csv", NINE)


def write_pairs(name, points, eye=None):
    rows = pairs_along(held(points, 0.4), eye)
    table = np.column_stack([rows.time_s, rows.pupil_px, rows.target_px])
    np.savetxt(
        name, table, "%.4f", ",", header="time_s,pupil_x,pupil_y,target_x,target_y", comments=""
    )


def calibrate(arguments, fails=False):
    result = CliRunner().invoke(main, f"calibrate {arguments}", catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def report(arguments, fails=False):
    return json.loads(calibrate(f"{arguments} --json", fails).partition("\n")[0])


def test_fit_validate_and_recentre():
    fitted = report("--pairs pairs.csv --intrinsics scene.json --out a.json --picture a.png")
    assert fitted["accuracy_deg"] == load_calibration(Path("a.json")).quality.accuracy_deg < 0.3
    assert cv2.imread("a.png").std() > 5
    assert report("--pairs pairs.csv --fov 90 --scene-size 1280x720 --out b.json") == fitted

    slipped = true_eye().shifted((4, 4))
    write_pairs("later.csv", FIVE, slipped)
    write_pairs("look.csv", [(640, 360)], slipped)
    assert report("--pairs later.csv --validate a.json", fails=True)["accuracy_deg"] > 4
    calibrate("--pairs look.csv --recentre a.json --out a.json")
    assert report("--pairs later.csv --validate a.json")["accuracy_deg"] < 0.3


def test_without_a_lens_the_errors_are_in_pixels():
    assert report("--pairs pairs.csv --out a.json")["accuracy_deg"] is None
    assert " px, precision " in calibrate("--pairs pairs.csv --out a.json --picture a.png")


def test_a_spreadsheet_file_gives_the_same_result():
    text = Path("pairs.csv").read_text().upper().replace(",", ";").replace(".", ",")
    Path("saved é.csv").write_text("Session 1\n\n" + text.replace("\n", "\r\n;;\r\n"), "utf-8-sig")
    assert report("--pairs 'saved é.csv' --out a.json") == report("--pairs pairs.csv --out a.json")


def test_a_refusal_leaves_the_earlier_file():
    Path("a.json").write_text("earlier")
    write_pairs("three.csv", FIVE[:3])
    output = calibrate("--pairs three.csv --out a.json --json", fails=True)
    assert '"cause": "too_few_targets"' in output
    assert "Error: refused, too few targets" in output
    assert Path("a.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out a.json", "give --pairs"),
        ("--pairs pairs.csv", "give --out"),
        ("--pairs pairs.csv --out pairs.csv", "would overwrite"),
        ("--pairs pairs.csv --fov 90 --out a.json", "--fov needs --scene-size"),
        ("--pairs missing.csv --out a.json", "missing.csv: No such file"),
        ("--pairs pairs.csv --intrinsics pairs.csv --out a.json", "usable intrinsics"),
        ("--pairs pairs.csv --validate scene.json", "is not a calibration"),
        ("--eye pairs.csv --targets pairs.csv --out a.json", "no column first_frame"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    assert message in calibrate(arguments, fails=True)


def test_from_eye_videos():
    headset, rows = VirtualHeadset("sim:task=points"), ["first_frame,last_frame,target_x,target_y"]
    for eye in ("right", "left"):
        video = cv2.VideoWriter(
            f"{eye}.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (192, 192), False
        )
        for point, step in np.ndindex(9, 6):
            video.write(headset.pixels(eye, 1.5 * point + 0.4 + 0.2 * step))
        video.release()
    for point in range(9):
        x, y = headset.truth(1.5 * point + 1).marker_px
        rows.append(f"{6 * point},{6 * point + 5},{x},{y}")
    Path("scene.json").write_text(json.dumps(SCENE_INTRINSICS))
    Path("targets.csv").write_text("\n".join(rows))
    command = "--eye right.avi --eye left.avi --targets targets.csv --intrinsics scene.json --out a"
    fitted = report(command)
    assert fitted["eyes"] == ["right", "left"]
    assert fitted["accuracy_deg"] < 0.6
    assert load_calibration(Path("a")).views["left"].size == (192, 192)

    Path("targets.csv").write_text("\n".join([*rows, "60,70,1,1"]))
    assert "names frame 70, but right.avi ends at frame 53" in calibrate(command, fails=True)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *((f"five-point-{number}", '"accepted": true') for number in (1, 2, 3, 4)),
        ("three-targets", "too few targets"),
        ("inconsistent", "wearer not following"),
        ("low-confidence", "pupil rarely seen"),
    ],
)
def test_real_sessions_are_judged_rightly(real_data, name, verdict):
    scene = real_data / "pairs" / name / "scene.json"
    lens = f"--intrinsics '{scene}'" if scene.exists() else ""
    command = f"--pairs '{scene.parent}/pairs.csv' {lens} --out a.json --json"
    assert verdict in calibrate(command, fails="five" not in name)


def test_real_binocular_validation(real_data):
    data = real_data / "pairs" / "binocular"
    calibrate(f"--pairs '{data}/pairs.csv' --intrinsics '{data}/scene.json' --out a.json")
    later = report(f"--pairs '{data}/validation.csv' --validate a.json")
    assert later["accuracy_deg"] <= 1.8
    assert later["data_loss"] <= 0.05


def test_real_eye_video(real_data):
    data = real_data / "nine-point"
    sources = f"--eye '{data}/3/eye.avi' --targets '{data}/3/targets.csv'"
    assert report(f"{sources} --intrinsics '{data}/scene.json' --out a")["accuracy_deg"] <= 0.85


def test_from_a_recording_of_both_eyes_side_by_side():
    about = {"settings": {"cameras": {"right": {"source": "/dev/video0", "half": "right"}}}}
    (folder := Path("recording")).mkdir()
    frames = made_inputs.round_of_frames()
    with closing(RecordingWriter(folder, 0, 0, about)) as writer:
        for index, pixels in enumerate(frames):
            writer.add_frame("right", np.hstack([frames[0], pixels]), index * 16_000_000, index)
        writer.flush()
    made_inputs.write_targets(Path("targets.csv"), len(frames))
    made_inputs.write_lens(Path("scene.json"))
    fitted = report("--eye recording --targets targets.csv --intrinsics scene.json --out a.json")
    assert fitted["accuracy_deg"] < 1
    assert load_calibration(Path("a.json")).eyes["right"].centre_px[0] > 192


@pytest.mark.parametrize("lens", ["", "--intrinsics scene.json"])
def test_a_validation_that_is_far_off_is_not_accepted(lens):
    calibrate(f"--pairs pairs.csv {lens} --out a.json")
    write_pairs("later.csv", FIVE, true_eye().shifted((12, 12)))
    later = report("--pairs later.csv --validate a.json", fails=True)
    assert (later["accepted"], later["cause"]) == (False, "inaccurate")
    assert later["accuracy_px"] > 150
    printed = calibrate("--pairs later.csv --validate a.json", fails=True)
    assert "Accuracy" in printed and "the validation failed, inaccurate" in printed
    assert report("--pairs pairs.csv --validate a.json")["accepted"]


def test_the_tolerance_counts_in_recentring():
    calibrate("--pairs pairs.csv --intrinsics scene.json --out a.json")
    write_pairs("look.csv", FIVE, true_eye(turn_deg=45))
    command = "--pairs look.csv --recentre a.json --out b.json"
    assert "rested on the marker for 20%" in calibrate(command, fails=True)
    assert report(f"{command} --tolerance 20")["accepted"]


def test_swapped_eyes_are_named_and_not_scored(real_data):
    data = real_data / "pairs" / "binocular"
    calibrate(f"--pairs '{data}/pairs.csv' --intrinsics '{data}/scene.json' --out a.json")
    rows = list(csv.DictReader((data / "validation.csv").read_text().splitlines()))
    other = {"0": "1", "1": "0", "left": "right", "right": "left"}
    lines = [",".join((row | {"eye": other[row["eye"]]}).values()) for row in rows]
    Path("swapped.csv").write_text("\n".join([",".join(rows[0]), *lines]))
    output = calibrate("--pairs swapped.csv --validate a.json --json", fails=True)
    assert '"cause": "swapped_eyes"' in output and '"accuracy_deg": null' in output


def test_a_calibration_from_pairs_holds_only_for_its_own_kind_of_camera():
    calibrate("--pairs pairs.csv --out sizeless.json")
    refusal = calibrate("--pairs pairs.csv --face --validate sizeless.json", fails=True)
    assert "made with a headset" in refusal

    write_pairs("flat.csv", NINE, true_eye().shifted((20, -45)))
    calibrate("--pairs flat.csv --eye-size 240x100 --out infrared.json")
    assert report("--pairs flat.csv --eye-size 240x100 --validate infrared.json")["accepted"]
