import csv
import shutil
import subprocess
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from benchmarks.recording import START_NS, TARGETS_PX, scanpath, write_recording
from edge.cameras.footage import open_footage
from edge.daemon.services import Notice
from edge.recording import charts, layout
from edge.recording.overlay import write_gaze_video
from edge.recording.reader import open_recording
from edge.recording.summary import Summary
from edge.recording.writer import RecordingWriter

LABEL = '=1+1 </td><script>document.title="ran"</script> $name é'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "a <walk>"
    write_recording(folder, 3.9)
    with (folder / layout.NOTICES).open("a") as file:
        file.write(layout.line_from_notice(Notice("annotation", START_NS, {"label": LABEL})))
    return folder


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def drop_lines(path, first, last):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: first + 1] + lines[last + 1 :]))


def test_tables(gazed, folder, tmp_path):
    gazed("convert", folder, "--out", tmp_path, "--no-video")
    ours, pupils = rows(tmp_path / "gaze.csv"), rows(tmp_path / "gaze_positions.csv")
    samples = list(scanpath(3.9))
    assert [row["gaze_y"] for row in ours] == [str(sample.gaze_y or "") for sample in samples]
    assert (ours[200]["time_s"], ours[200]["unix_s"]) == ("1.000000", "1800000001.000000")
    assert (ours[200]["valid"], ours[200]["reason"]) == ("0", "closed")
    assert len(pupils) == sum(sample.valid for sample in samples) and len(pupils[0]) == 21
    assert (pupils[15]["world_index"], pupils[15]["base_data"]) == ("2", "1000.075000-0")
    assert float(pupils[15]["norm_pos_x"]) == pytest.approx(60 / 320, abs=0.005)
    assert float(pupils[15]["norm_pos_y"]) == pytest.approx(1 - 40 / 180, abs=0.005)
    blinks = [row for row in rows(tmp_path / "events.csv") if row["kind"] == "blink"]
    assert (blinks[0]["time_s"], blinks[0]["duration_ms"]) == ("0.920000", "120.000")
    assert rows(tmp_path / "annotations.csv")[0]["label"] == "'" + LABEL
    assert "already has" in gazed("convert", folder, "--out", tmp_path, fails=True).stderr


def test_the_video_shows_gaze_in_step_even_after_dropped_frames(folder, tmp_path):
    drop_lines(folder / "scene_frames.csv", 30, 45)
    write_gaze_video(open_recording(folder), tmp_path / "gaze.mp4")
    with open_footage(tmp_path / "gaze.mp4", colour=True) as footage:
        frames = [shot.pixels.astype(int) for shot in footage]
    red = [np.argwhere(frame[..., 2] - frame[..., 0] > 60) for frame in frames]
    assert len(frames) == 98
    assert red[17].mean(axis=0)[::-1] == pytest.approx(TARGETS_PX[1], abs=3)
    assert red[57].mean(axis=0)[::-1] == pytest.approx(TARGETS_PX[0], abs=3)
    assert not len(red[24])  # a blink
    assert frames[32][100:, :20].max() < 10  # no scene
    assert frames[60][4:12, 4:12].mean() == pytest.approx(100, abs=4)


def test_memory_does_not_grow_with_the_video(tmp_path):
    peaks = []
    for seconds in (2, 20):
        write_recording(tmp_path / str(seconds), seconds)
        tracemalloc.start()
        write_gaze_video(open_recording(tmp_path / str(seconds)), tmp_path / "gaze.mp4")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 6e6  # the frames alone are 86 MB


def test_data_quality(folder):
    drop_lines(folder / "samples.csv", 10, 49)
    quality = Summary(open_recording(folder)).quality()
    assert quality["Samples"] == "741 at 200 Hz"
    assert (quality["Samples missing"], quality["Eyes closed"]) == ("5.0%", "6.2%")
    assert quality["Valid gaze"] == "88.8%"
    assert quality["Precision (RMS sample to sample)"] in ("0.09°", "0.10°")  # 0.5 px


def test_a_long_trace_is_small_and_keeps_its_spikes():
    values = np.random.default_rng(0).uniform(0, 1, 720_000)
    values[360_000] = 100
    html = charts.trace("x", np.arange(720_000) / 200, (0, 3600), {"": values})
    assert len(html) < 200_000 and html.count(" 0V") == 1


def test_the_report_in_a_browser(gazed, folder, tmp_path):
    page = tmp_path / "report.html"
    gazed("report", folder, "--out", page)
    text = page.read_text("utf-8")
    assert "http:" not in text and "https:" not in text and "data:image/png" in text
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"]
    shown = subprocess.check_output([*browser, *offline, "--dump-dom", page.as_uri()], text=True)
    assert "<title>a &lt;walk&gt; · gazed report</title>" in shown
    assert '&lt;script&gt;document.title="ran"&lt;/script&gt; $name é' in shown
    assert ">1 s</span>" in shown  # our own script has drawn the axis


@pytest.mark.parametrize("samples", [0, 1])
def test_a_recording_that_had_hardly_begun(gazed, tmp_path, samples):
    with closing(RecordingWriter(tmp_path, START_NS, START_NS, {})) as writer:
        for sample in scanpath(samples / 200):
            writer.add_sample(sample)
    assert "no scene video" in gazed("convert", tmp_path, "--out", tmp_path / "out").stdout
    assert len(rows(tmp_path / "out" / "gaze.csv")) == samples
    assert not gazed("report", tmp_path, "--out", tmp_path / "report.html").stderr


def test_the_report_cannot_replace_a_file_of_the_recording(gazed, folder):
    assert ".html" in gazed("report", folder, "--out", folder / "samples.csv", fails=True).stderr
