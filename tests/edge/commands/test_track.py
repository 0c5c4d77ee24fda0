import csv
import shutil
import subprocess
from pathlib import Path

import cv2
import pytest

from tests.conftest import GAZED
from tests.edge.daemon.conftest import wait_for
from tests.eyes import eye, labelled_folder

FIXTURES = Path(__file__).parents[2] / "fixtures"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def video(tmp_path):
    path = tmp_path / "my eye é.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 50, (192, 192), False)
    for index in range(20):
        writer.write(eye(80 + index, openness=0.0 if index == 10 else 1.0)[0])
    writer.release()
    return path


def test_a_video_gives_a_row_for_each_frame(gazed, video, tmp_path):
    gazed("track", video, "--out", tmp_path / "out.csv")
    rows = rows_of(tmp_path / "out.csv")
    assert ",".join(rows[0]).startswith(
        "frame,file,time_s,state,x,y,major,minor,angle_deg,confidence,gaze_x,gaze_y"
        ",aperture_px,openness,iris_px,yaw_deg,pitch_deg,pupil_mm"
    )
    assert [float(row["time_s"]) for row in rows] == pytest.approx([n / 50 for n in range(20)])
    closed = rows.pop(10)
    assert (closed["state"], closed["x"]) == ("closed", "")
    for row in rows:
        assert float(row["x"]) == pytest.approx(80 + int(row["frame"]), abs=1)


def test_images_come_in_natural_order(gazed, tmp_path):
    labels = labelled_folder(tmp_path / "eyes", 12)
    gazed("track", tmp_path / "eyes", "--stills", "--out", tmp_path / "out.csv")
    found = [(row["file"], row["state"]) for row in rows_of(tmp_path / "out.csv")]
    assert found == [(label.file, label.state) for label in labels]


def test_one_half_is_reported_in_the_whole_frame(gazed, tmp_path):
    cv2.imwrite(str(tmp_path / "two.png"), cv2.hconcat([eye(80)[0], eye(110)[0]]))
    gazed("track", tmp_path / "two.png", "--half", "right", "--out", tmp_path / "out.csv")
    assert float(rows_of(tmp_path / "out.csv")[0]["x"]) == pytest.approx(302, abs=1)


def test_a_damaged_image_loses_neither_rows_nor_the_earlier_result(gazed, tmp_path):
    labelled_folder(tmp_path / "eyes", 70)
    (tmp_path / "eyes/66.png").write_bytes(b"cut")
    (out := tmp_path / "out.csv").write_text("earlier")
    message = gazed("track", tmp_path / "eyes", "--out", out, fails=True).stderr
    assert "66.png" in message
    assert "out.partial.csv" in message
    assert out.read_text() == "earlier"
    assert len(rows_of(tmp_path / "out.partial.csv")) == 66


def test_a_truncated_video_is_refused(gazed, video, tmp_path):
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    assert "truncated" in gazed("track", video, "--out", tmp_path / "out.csv", fails=True).stderr


@pytest.mark.parametrize("content", [None, b"", b"not a video"])
def test_what_is_not_a_video_is_named(gazed, tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    result = gazed("track", tmp_path / "a.mp4", "--out", tmp_path / "out.csv", fails=True)
    assert "a.mp4" in result.stderr
    assert not list(tmp_path.glob("*.csv"))


def test_what_cannot_be_made_again_is_not_overwritten(gazed, video, tmp_path):
    recording = shutil.copytree(FIXTURES / "recording-v1", tmp_path / "recording")
    for precious in (video, recording / "samples.csv", recording / "right.mkv"):
        before = precious.read_bytes()
        assert "overwrite" in gazed("track", recording, "--out", precious, fails=True).stderr
        assert precious.read_bytes() == before


def test_standard_output_is_added_to(video, tmp_path):
    (log := tmp_path / "log.txt").write_text("before\n")
    with log.open("a") as file:
        subprocess.run([*GAZED, "track", video, "--out", "/dev/stdout"], stdout=file, check=True)
    assert log.read_text().startswith("before\nframe,")


def test_an_interrupted_run_keeps_its_rows(tmp_path):
    (video := tmp_path / "long.mjpeg").write_bytes(
        cv2.imencode(".jpg", eye()[0])[1].tobytes() * 20_000
    )
    with subprocess.Popen([*GAZED, "track", video, "--out", tmp_path / "out/a.csv"]) as process:
        wait_for(lambda: any(path.stat().st_size for path in tmp_path.glob("out/.*")))
        process.terminate()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.partial.csv"]
    assert process.returncode == 130 and rows_of(tmp_path / "out/a.partial.csv")


def test_the_input_is_never_overwritten(gazed, video):
    assert "overwrite" in gazed("track", video, "--out", video, fails=True).stderr
