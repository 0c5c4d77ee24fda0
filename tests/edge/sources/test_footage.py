import re
import shutil
import subprocess
import threading

import cv2
import numpy as np
import pytest

from edge.files import images
from edge.files.shots import read_ahead
from edge.sources.footage import open_footage
from tests.edge.cameras.frames import jpeg, picture, write_video

KINDS = [("a.avi", "MJPG"), ("a.avi", "FMP4"), ("a.mp4", "mp4v"), ("a.mkv", "FFV1")]


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_videos_keep_their_levels_and_times(tmp_path, name, codec, colour):
    path = write_video(tmp_path / name, codec=codec).rename(
        tmp_path / f"œil:\u202f100%d {name.upper()}"
    )
    with open_footage(path, colour) as footage:
        shots = list(footage)
    assert [shot.index for shot in shots] == list(range(footage.count)) == list(range(20))
    assert [shot.time_s for shot in shots] == pytest.approx(np.arange(20) / 50)
    assert [shot.pixels.mean() for shot in shots] == pytest.approx(range(20, 100, 4), abs=4)
    assert shots[0].pixels.shape == ((48, 64, 3) if colour else (48, 64))
    assert bool(shots[0].jpeg) == (codec == "MJPG")


@pytest.mark.parametrize(("name", "codec"), [("b.mp4", "libx264"), ("b.mkv", "mjpeg")])
def test_a_variable_rate_gives_the_real_times(tmp_path, name, codec):
    gap = ["-vf", "select='not(between(n,5,14))'", "-vsync", "vfr", "-c:v", codec]
    ffmpeg("-i", write_video(tmp_path / "a.avi"), *gap, tmp_path / name)
    times = [shot.time_s for shot in open_footage(tmp_path / name)]
    assert times == pytest.approx([n / 50 for n in (*range(5), *range(15, 20))])


def test_reordered_frames_in_avi_start_at_zero(tmp_path):
    ffmpeg("-i", write_video(tmp_path / "a.avi"), "-c:v", "libx264", tmp_path / "b.avi")
    times = [shot.time_s for shot in open_footage(tmp_path / "b.avi")]
    assert times == pytest.approx(np.arange(20) / 50)


def test_a_trimmed_video_is_not_taken_for_a_truncated_one(tmp_path):
    ffmpeg("-i", write_video(tmp_path / "a.avi"), "-c:v", "libx264", tmp_path / "b.mp4")
    ffmpeg("-ss", 0.2, "-i", tmp_path / "b.mp4", "-c", "copy", tmp_path / "c.mp4")
    assert len(list(open_footage(tmp_path / "c.mp4"))) == 10


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_a_truncated_video_is_refused_without_noise(tmp_path, capfd, name, codec):
    path = write_video(tmp_path / name, codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="is truncated: it has"):
        open_footage(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "is empty"),
        ("a.mp4", b"<html>Not found</html>", "not a video"),
        ("a.txt", b"some notes\n" * 500, "not a video"),
        ("a.avi", np.random.default_rng(0).bytes(20_000), "not a video"),
    ],
    ids=["empty", "page", "text", "noise"],
)
def test_other_files_are_refused_without_noise(tmp_path, capfd, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        open_footage(tmp_path / name)
    assert capfd.readouterr().err == ""


def test_missing_files_and_bare_folders_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        open_footage(tmp_path / "a.mp4")
    with pytest.raises(ValueError, match="holds no images"):
        open_footage(tmp_path)


def test_frames_over_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(ValueError, match="64×48, over the limit"):
        open_footage(write_video(tmp_path / "a.avi"))


@pytest.mark.parametrize("spoilt", [0, 5])
def test_a_corrupt_frame_keeps_its_place(tmp_path, capfd, spoilt):
    path = write_video(tmp_path / "a.avi")
    jpeg = list(open_footage(path))[spoilt].jpeg
    path.write_bytes(path.read_bytes().replace(jpeg, b"\1" * len(jpeg)))
    shots = list(open_footage(path))
    assert [shot.pixels is None for shot in shots] == [index == spoilt for index in range(20)]
    assert shots[-1].time_s == pytest.approx(19 / 50)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("codec", ["MJPG", "FMP4", "FFV1"])
@pytest.mark.parametrize("filler", [bytes, np.random.default_rng(0).bytes])
def test_a_hole_in_an_avi_is_not_passed_over(tmp_path, codec, filler):
    path = write_video(tmp_path / "a.avi", count=50, codec=codec)
    data = bytearray(path.read_bytes())
    chunks = [found.start() for found in re.finditer(b"00dc", data) if found.start() > 4096]
    data[chunks[20] : chunks[22]] = filler(chunks[22] - chunks[20])
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"is damaged: it ends after 0\.\d+ of its 1.00 s"):
        list(open_footage(path))


@pytest.mark.parametrize("name", [b"01dc", b"p0dc", b"0 dc"])
def test_a_frame_lost_to_a_flipped_bit_is_not_passed_over(tmp_path, name):
    path = write_video(tmp_path / "a.avi", count=50)
    data = path.read_bytes()
    at = [found.start() for found in re.finditer(b"00dc", data) if found.start() > 4096][20]
    path.write_bytes(data[:at] + name + data[at + 4 :])
    with pytest.raises(ValueError, match="is damaged"):
        list(open_footage(path))


def test_an_avi_of_sparse_delayed_frames_is_sound(tmp_path):
    sparse = ["-vf", "select='not(mod(n,4))'", "-c:v", "libx264"]
    ffmpeg("-i", write_video(tmp_path / "a.avi", count=50), *sparse, tmp_path / "b.avi")
    assert len(list(open_footage(tmp_path / "b.avi"))) == 13


def test_a_bare_stream_has_no_times(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(jpeg(50) * 5)
    assert [shot.time_s for shot in open_footage(tmp_path / "a.mjpeg")] == [None] * 5


def test_images_have_names_and_no_times(tmp_path):
    for number in (10, 9):
        cv2.imwrite(str(tmp_path / f"{number}.png"), picture(number))
    footage = open_footage(tmp_path)
    assert footage.stills
    assert [(shot.file, shot.time_s) for shot in footage] == [("9.png", None), ("10.png", None)]
    (only,) = open_footage(tmp_path / "9.png")
    assert np.array_equal(only.pixels, picture(9))


def test_reading_ahead_keeps_order_passes_errors_on_and_ends_its_thread(tmp_path):
    threads = threading.active_count()
    path = write_video(tmp_path / "a.avi", count=150)
    assert [shot.index for shot in read_ahead(open_footage(path))] == list(range(150))
    with open_footage(path) as footage:
        next(read_ahead(footage))
    (tmp_path / "broken.png").touch()
    with pytest.raises(ValueError, match=r"broken\.png"):
        list(read_ahead(open_footage(tmp_path)))
    assert threading.active_count() <= threads


def test_a_real_recording_gives_its_eye(real_data):
    with open_footage(real_data / "pupil-core/reading") as footage:
        assert sum(shot.pixels.shape == (240, 320) for shot in footage) == footage.count
