import csv
import shutil
import subprocess
import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.recording import CALIBRATION, START_NS, TARGETS_PX, scanpath, write_recording
from calibration.model import MountedCamera
from edge.core.notices import Annotation
from edge.recording import charts, layout
from edge.recording.overlay import write_gaze_video
from edge.recording.reader import open_recording
from edge.recording.summary import Summary
from edge.recording.writer import RecordingWriter
from edge.sources.footage import open_footage
from firmware_bridge.sample import GazeSample, NoGaze

LABEL = '=1+1 </td><script>document.title="ran"</script> $name é'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "a <walk>"
    write_recording(folder, 3.9)
    with (folder / layout.NOTICES).open("a") as file:
        file.write(layout.line_from_notice(Annotation(START_NS, {"label": LABEL})))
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
    eyes = rows(tmp_path / "eyes.csv")
    assert len(eyes) == len(samples) and eyes[15]["major"] == f"{samples[15].right.major:.3f}"
    assert (eyes[200]["major"], eyes[200]["filled"]) == ("", "1")
    assert float(eyes[200]["major_clean"]) == pytest.approx(samples[15].right.major, rel=0.1)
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


def written(folder, samples, calibrations=(CALIBRATION,), scales=(1,)):
    """Takes the next calibration and the scene's next scale every two seconds."""
    folder.mkdir()
    with closing(RecordingWriter(folder, START_NS, 0, {})) as writer:
        for sample in samples:
            part, into_ns = divmod(sample.capture_ns - START_NS, 2 * 10**9)
            if not into_ns and part < len(calibrations):
                writer.add_calibration(calibrations[part], sample.capture_ns)
            if not into_ns % 40_000_000:
                scale = scales[min(part, len(scales) - 1)]
                scene = np.full((180 * scale, 320 * scale, 3), 128, np.uint8)
                writer.add_frame("scene", scene, sample.capture_ns, sample.sequence)
            writer.add_sample(sample)
        writer.flush()
    return open_recording(folder)


@pytest.mark.parametrize("lost_hz", [100, 1000])
def test_lost_cameras_count_by_their_time(tmp_path, lost_hz):
    times_ns = range(START_NS + 2 * 10**9, START_NS + 4 * 10**9, 10**9 // lost_hz)
    lost = [GazeSample(0, time_ns, reason=NoGaze.CAMERA_LOST) for time_ns in times_ns]
    quality = Summary(written(tmp_path / "a", [*scanpath(2), *lost])).quality()
    assert quality["Samples"].endswith("at 200 Hz") and quality["Samples missing"] == "0.0%"
    assert float(quality["Camera lost"][:-1]) == pytest.approx(50, abs=0.3)


def test_a_scene_that_changes_size_is_converted_at_its_first(tmp_path):
    def doubled(sample):
        if sample.sequence < 400 or not sample.valid:
            return sample
        return replace(sample, gaze_x=2 * sample.gaze_x + 0.5, gaze_y=2 * sample.gaze_y + 0.5)

    small = CALIBRATION.model_copy(update={"views": {"scene": MountedCamera(size=(320, 180))}})
    large = small.adapted_to(
        {"scene": MountedCamera(size=(640, 360))}, lenses=[small.lens.rescaled((640, 360))]
    )
    recording = written(tmp_path / "a", map(doubled, scanpath(3.9)), (small, large), (1, 2))
    assert [sample.gaze_x for sample in recording.samples_in_scene()] == pytest.approx(
        [sample.gaze_x for sample in scanpath(3.9)]
    )
    write_gaze_video(recording, tmp_path / "gaze.mp4")
    assert len(list(open_footage(tmp_path / "gaze.mp4"))) == 98


def test_a_new_calibration_is_no_saccade(tmp_path):
    still = [
        GazeSample(n, START_NS + n * 5_000_000, gaze_x=100.0 + 50 * (n > 403), gaze_y=90.0)
        for n in range(800)
    ]
    for name, calibrations, saccades in (("a", [CALIBRATION], 1), ("b", [CALIBRATION] * 2, 0)):
        events = written(tmp_path / name, still, calibrations).find_events()
        assert sum(event.kind == "saccade" for event in events) == saccades


@pytest.mark.parametrize("reason", [NoGaze.UNCALIBRATED, NoGaze.CLOSED])
def test_a_later_calibration_does_not_count_for_a_time_that_had_none(tmp_path, reason):
    with closing(RecordingWriter(tmp_path, START_NS, 0, {})) as writer:
        writer.add_sample(GazeSample(0, START_NS, reason=reason))
        writer.add_calibration(CALIBRATION, START_NS + 10**9)
        writer.flush()
    recording = open_recording(tmp_path)
    ((from_s, _),) = recording.calibration_schedule()
    assert (from_s <= 0.5) == (reason is NoGaze.CLOSED)
    assert from_s <= 1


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
