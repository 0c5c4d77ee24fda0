"""Odd values in what recordings have gained: channels, tags, and Pupil's 3D and post-hoc data."""

import json
import shutil
from pathlib import Path

import msgpack
import numpy as np
import pytest

from edge.calibrating.files import load_calibration
from edge.core.notices import Annotation
from edge.recording.pupil_references import captures_points, first_eyeballs, players_points
from edge.recording.writer import RecordingWriter
from firmware_bridge.channels import LATER_CHANNELS, with_values
from firmware_bridge.sample import EyeSample, EyeState, GazeSample
from tests.edge.calibrating.test_lens_formats import LENS
from tests.edge.recording.test_fuzz import check_results_or_messages
from tests.edge.recording.test_pupil_folders import SOLID, gaze, note, pupil
from tests.spoiling import NUMBERS, fuzz, spoilt

FIXTURES = Path(__file__).parents[2] / "fixtures"


def write_recording(folder):
    folder.mkdir()
    writer = RecordingWriter(folder, 0, 1_700_000_000 * 10**9, {"wearer": "ana"})
    writer.add_calibration(load_calibration(FIXTURES / "calibration-v2/ana.json"), 0)
    writer.add_notice(Annotation(0, {"label": "trial cat", "duration_s": 1}))
    eye = EyeSample(EyeState.OPEN, 90, 90, 30, 28, 10, 0.9)
    for number in range(12):
        sample = GazeSample(number, number * 5_000_000, 0, 0, 320, 240, 0.9, None, eye, eye)
        writer.add_sample(with_values(sample, dict.fromkeys(LATER_CHANNELS, 0.5)))
    writer.close()
    shutil.copy(FIXTURES / "tags-v1.jsonl", folder / "tags.jsonl")


@pytest.mark.parametrize("name", ["samples.csv", "tags.jsonl", "notices.jsonl"])
def test_a_recording_with_every_channel_and_a_surface(tmp_path, name):
    write_recording(folder := tmp_path / "it")
    sound = (folder / name).read_text().splitlines()

    def attempt(dice):
        lines, number = list(sound), dice.randrange(name == "samples.csv", len(sound))
        if name == "samples.csv":
            cells = lines[number].split(",")
            fractions = [column for column, cell in enumerate(cells) if "." in cell]
            for column in dice.sample(fractions, 6):
                cells[column] = str(dice.choice(NUMBERS[:-2]))  # the others spoil the whole line
            lines[number] = ",".join(cells)
        else:
            notice = json.loads(lines[number])
            lines[number] = json.dumps(notice | {"details": spoilt(notice["details"], dice)})
        (folder / name).write_text("\n".join(lines) + "\n")
        check_results_or_messages(folder)

    fuzz(20, attempt)


def pupil_files():
    pupils = [pupil(n % 2, n / 200, topic=".3d", norm_pos=[0.5, 0.5], **SOLID) for n in range(6)]
    rays = {"0": [0, 0, 1], "1": [0.6, 0, 0.8]}
    solid = {"gaze_point_3d": [1, 2, 500], "eye_centers_3d": rays, "gaze_normals_3d": rays}
    seen = {"ref_list": [{"timestamp": 1000, "norm_pos": [0.5, 0.5]}], "pupil_list": pupils[:2]}
    files = {
        "pupil.pldata": pupils,
        "offline_data/gaze-mappings/A-1.pldata": [
            gaze(*pupils[n : n + 2], **solid) for n in (0, 2)
        ],
        "offline_data/gaze_mappers.msgpack": {"data": [["1", "", "", [], [], 5, 0, 0, True]]},
        "offline_data/reference_locations.msgpack": {"data": [[[9, 9], 0, 1000.0]]},
        "annotation_player.pldata": [note("a", 0)],
        "notify.pldata": [{"timestamp": 1000, "calib_data": seen}],
        "world.intrinsics": {"version": 1, "(1280, 720)": LENS.model_dump()},
    }
    return json.loads(json.dumps(files))


def test_a_pupil_folder_with_3d_and_players_data(tmp_path):
    sound, folder = pupil_files(), tmp_path / "000"
    (folder / "offline_data/gaze-mappings").mkdir(parents=True)
    info = {"start_time_synced_s": 1000.0, "start_time_system_s": 1.6e9, "duration_s": 1}
    (folder / "info.player.json").write_text(json.dumps(info))
    np.save(folder / "world_timestamps.npy", [1000, 1000.03])

    def attempt(dice):
        odd = dice.choice([*sound, *list(sound)[:2] * 2])
        for name, content in (sound | {odd: spoilt(sound[odd], dice)}).items():
            items = [content]
            if name.endswith(".pldata") and isinstance(content, list):
                items = [("topic", msgpack.packb(datum)) for datum in content]
            unmapped = odd == "pupil.pldata" and "mappings" in name  # or the pupils are not read
            (folder / name).write_bytes(b"" if unmapped else b"".join(map(msgpack.packb, items)))
        check_results_or_messages(folder)
        try:
            first_eyeballs(folder)
            list(captures_points(folder, (1280, 720)))
            list(players_points(folder))
        except ValueError as error:
            assert str(folder) in str(error)

    fuzz(50, attempt)
