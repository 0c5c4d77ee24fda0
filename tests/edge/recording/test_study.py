"""A recording of the virtual reader's true gaze, through `convert` and `report`."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.daemon_rig import true_calibration
from edge.calibrating.keeper import Keeper
from edge.calibrating.surfaces import SurfaceStore
from edge.cli import main
from edge.core.frame import Frame
from edge.core.notices import Annotation
from edge.core.services import Services
from edge.pipeline.surface_finder import SurfaceFinder
from edge.recording.reader import open_recording
from edge.recording.recorder import Recorder
from edge.recording.surfaces import RecordedSurfaces
from edge.simulator.headset import VirtualHeadset
from edge.simulator.screen import SCREEN, word_px
from firmware_bridge import GazeSample

LAG_NS = 60_000_000  # of the scene's times
DARK_S = 3.0, 3.4


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder, headset = tmp_path_factory.mktemp("study"), VirtualHeadset("sim:task=read,lens=wide")
    calibration = true_calibration(192, headset.lens)
    calibration = calibration.model_copy(update={"scene_delay_s": LAG_NS / 1e9})
    keeper, store = Keeper("headset", {"right": ""}, calibration), SurfaceStore(folder / "s.json")
    store.add_framed(SCREEN.name, SCREEN.size, SCREEN.unit)
    store.add_framed("unseen", (200, 100), "mm")
    recorder = Recorder(folder, lambda _: None, lambda: calibration, {})
    finder = SurfaceFinder(store, keeper, None, lambda _: None, recorder.store_tags)
    path, services = recorder.start("reading"), Services(recorder, finder)
    for time_ns, number, camera in headset.exposures(0, 4, ("right", "scene")):
        if camera == "scene":
            pixels = headset.pixels(camera, time_ns / 1e9) * (
                not DARK_S[0] < time_ns / 1e9 < DARK_S[1]
            )
            services.on_frame(camera, Frame(pixels, time_ns + LAG_NS, 0, number))
        else:
            x, y = headset.truth(time_ns / 1e9).gaze_px
            services.on_sample(GazeSample(number, time_ns, gaze_x=x, gaze_y=y, confidence=1.0))
    for time_s, label in [(0.3, "trial first"), (2.9, "trial =second")]:
        recorder.store(Annotation(round(time_s * 1e9), {"label": label}))
    services.close()
    (folder / "areas.csv").write_text(
        "name,surface,trial,x,y,width,height\nmiddle,screen,,650,200,620,80\n"
        "<b>,screen,first,0,900,100,100\n"
    )
    return path


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)])


def converted(recording, out, *options):
    result = run("convert", recording, "--no-video", "--out", out, *options)
    assert result.exit_code == 0, result.output
    return {it.stem: [*csv.DictReader(it.read_text().splitlines())] for it in out.glob("*.csv")}


def numbers(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


def test_the_first_format_of_tags_opens(tmp_path):
    """In its two frames, 40 ms apart, the camera faces x = 960 and then 1060."""
    fixtures = Path(__file__).parents[2] / "fixtures"
    shutil.copytree(fixtures / "recording-v1", tmp_path / "it")
    shutil.copy(fixtures / "tags-v1.jsonl", tmp_path / "it/tags.jsonl")
    stored = open_recording(tmp_path / "it")
    x, y = stored.scene_lens.pixels(np.array([[0.0, 0, 1]]))[0].tolist()
    (sample,) = RecordedSurfaces(stored).mapping([GazeSample(0, 10_000_000, gaze_x=x, gaze_y=y)])
    assert (sample.on("screen").x, sample.on("screen").y) == pytest.approx((985, 540), abs=0.5)


def test_positions_fixations_and_dwell(recording, tmp_path):
    tables = converted(recording, tmp_path, "--areas", recording.parent / "areas.csv")
    times_s = numbers(tables["surface_gaze"], "time_s")
    assert len(times_s) > 200 and not ((times_s > 3.01) & (times_s < 3.39)).any()
    fixations = numbers(tables["surface_fixations"], "x", "y", "time_s", "duration_ms")
    fixations = fixations[(fixations[:, 2] > 0.03) & (fixations[:, 2] < 2.9)]
    assert fixations[:, :2] == pytest.approx(np.array([*map(word_px, range(6))]), abs=6)

    first, never, second = tables["dwell"]
    assert (first["trial"], first["area"], first["fixations"]) == ("first", "middle", "3")
    assert float(first["dwell_ms"]) == pytest.approx(fixations[2:5, 3].sum(), abs=0.1)
    assert float(first["first_fixation_ms"]) == pytest.approx(1e3 * fixations[2, 2] - 300, abs=0.1)
    assert (never["dwell_ms"], never["first_fixation_ms"], never["tracked"]) == ("0.0", "", "1.000")
    assert second["trial"] == "'=second" and 0.5 < float(second["tracked"]) < 0.7


def test_surfaces_are_found_in_the_video_of_a_recording_that_had_none(recording, tmp_path):
    bare = shutil.copytree(recording, tmp_path / "bare", ignore=shutil.ignore_patterns("tags.*"))
    assert "surface_gaze" not in converted(bare, tmp_path / "none")
    refused = run("convert", bare, "--out", tmp_path, "--areas", recording.parent / "areas.csv")
    assert "--surfaces FILE" in refused.output
    later = converted(bare, tmp_path / "later", "--surfaces", recording.parent / "s.json")
    then = converted(recording, tmp_path / "then")
    assert numbers(later["surface_gaze"][:170], "time_s", "x", "y") == pytest.approx(
        numbers(then["surface_gaze"][:170], "time_s", "x", "y"), abs=8
    )


def test_damaged_tags_spoil_only_their_own_frames(recording, tmp_path):
    copy = shutil.copytree(recording, tmp_path / "copy")
    lines = (copy / "tags.jsonl").read_text().splitlines(keepends=True)
    for row, (old, new) in enumerate([("[[", "[[NaN, "), ("[640", "[0"), ("{", ""), (".", "e300")]):
        lines[10 + 5 * row] = lines[10 + 5 * row].replace(old, new, 1)
    (copy / "tags.jsonl").write_text("".join(lines)[:-20])
    assert len(converted(copy, tmp_path / "out")["surface_gaze"]) > 190


def test_the_report_has_a_heat_map_for_each_surface(recording, tmp_path):
    run(
        "report", recording, "--out", tmp_path / "a.html", "--areas", recording.parent / "areas.csv"
    )
    page = (tmp_path / "a.html").read_text()
    assert page.count('alt="Heat map of gaze"') == 2  # with the scene's
    assert "screen, 1920×1080 px" in page and "It was never seen" in page
    assert "<td>&lt;b&gt;</td>" in page
