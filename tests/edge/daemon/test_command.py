import csv
import json
import os
import socket
import statistics

import numpy as np
import pytest

from benchmarks import daemon_rig as rig
from edge.calibrating.files import read_targets
from edge.files.images import list_images, read_grey
from edge.recording.reader import open_recording
from firmware_bridge import NoGaze, wire
from tests.edge.daemon.conftest import PATIENCE_S, times_when, wait_for, write_video


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """A second of one steady look, then a closure. The same frame is repeated, as a file may."""
    folder, open_s, closed_s = tmp_path_factory.mktemp("é v"), times_when(1)[0], times_when(0)[0]
    frames = {
        eye: [rig.HEADSET.pixels(eye, open_s)] * 40 + [rig.HEADSET.pixels(eye, closed_s)] * 20
        for eye in ("right", "left")
    }
    frames["both"] = [
        np.hstack([r, np.rot90(le, 2)]) for r, le in zip(*frames.values(), strict=True)
    ]
    frames["scene"] = [rig.HEADSET.pixels("scene", 0)] * 60
    return {name: write_video(folder / f"{name}.avi", each) for name, each in frames.items()}


def play_to_the_end(daemon):
    assert daemon.process.wait(PATIENCE_S) == 0
    return daemon.stream.rest()


def median_gaze(samples):
    return [
        statistics.median(getattr(s, name) for s in samples if s.valid)
        for name in ("gaze_x", "gaze_y")
    ]


def test_a_video_streams_gaze_over_udp_and_serial_and_ends_the_run(
    start, videos, calibration_file, line
):
    daemon = start(
        "--eye", videos["right"], "--calibration", calibration_file, "--serial", line.path
    )
    samples = play_to_the_end(daemon)
    assert [sample.sequence for sample in samples] == list(range(len(samples)))
    assert median_gaze(samples) == pytest.approx(
        rig.HEADSET.truth(times_when(1)[0]).gaze_px, abs=20
    )
    assert (samples[-1].reason, samples[-1].right.state) == (NoGaze.CLOSED, "closed")
    assert samples[-1].left is None
    assert not any(sample.lost_cameras for sample in samples)
    frozen = [wire.decode(wire.encode(sample)) for sample in samples]  # serial has no channels
    assert wire.StreamDecoder().feed(b"".join(iter(line.read, b""))) == frozen
    assert samples[0].right.openness is not None


def test_two_eyes_in_one_frame_are_recorded_and_replayed(start, videos, tmp_path):
    source = json.dumps(str(videos["both"]))
    config = tmp_path / "gazed.toml"
    config.write_text(
        f'[cameras.right]\nsource = {source}\nhalf = "left"\n'
        f'[cameras.left]\nsource = {source}\nhalf = "right"\nrotation = 180\n'
    )
    first = play_to_the_end(
        start("--config", config, "--scene", videos["scene"], "--record", tmp_path / "rec")
    )
    recording = open_recording(tmp_path / "rec")
    assert recording.cameras == ("right", "left", "scene")
    assert [s.capture_ns for s in recording.samples()] == [s.capture_ns for s in first]
    assert any(sample.scene_frame for sample in first)

    again = play_to_the_end(start("--eye", recording.folder, "--eye", recording.folder))
    left_x, left_y, *_ = rig.HEADSET.pupil("left", times_when(1)[0])
    for samples in (first, again):
        seen = next(s for s in samples if s.left and s.right and s.left.x and s.right.x)
        assert seen.reason is NoGaze.UNCALIBRATED
        assert (seen.left.x, seen.left.y) == pytest.approx((383 - left_x, 191 - left_y), abs=3)
        assert seen.right.x < 192


@pytest.mark.parametrize(
    "view", ['half = "right"\nrotation = 180', 'crop = [200, 8, 176, 170]\nflip = "vertical"']
)
def test_tracking_a_recording_finds_the_pupils_that_the_daemon_found(gazed, videos, tmp_path, view):
    config, folder, table = tmp_path / "gazed.toml", tmp_path / "rec", tmp_path / "again.csv"
    config.write_text(f"[cameras.left]\nsource = {json.dumps(str(videos['both']))}\n{view}")
    gazed("run", "--config", config, "--record", folder)
    gazed("track", folder, "--out", table)
    live = [sample.left for sample in open_recording(folder).samples()]
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["state"] for row in rows] == [eye.state for eye in live]
    assert any(eye.x for eye in live)
    for name in ("x", "y", "angle_deg"):
        again = [float(row[name]) if row[name] else None for row in rows]
        assert again == pytest.approx([getattr(eye, name) for eye in live], abs=0.001)


def test_a_calibration_of_other_cameras_is_not_applied(start, play, calibration_file, tmp_path):
    other = json.loads(calibration_file.read_text())
    other["views"]["right"]["device"] = "/dev/video7"
    (tmp_path / "other.json").write_text(json.dumps(other))
    daemon = start(*play("right").arguments(), "--calibration", tmp_path / "other.json")
    assert daemon.stream.until(lambda s: s.right and s.right.x).reason is NoGaze.UNCALIBRATED
    assert "/dev/video7" in wait_for(lambda: daemon.ask("status")["calibration"]["problem"])


def test_without_an_output_it_says_so(gazed):
    assert "gaze goes nowhere" in gazed("run", "--eye", "sim:", "--seconds", 0.2).stderr


def test_systemd_hears_from_the_frame_loop_while_it_waits_for_a_camera(start, tmp_path, stack):
    manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind("")
    manager.settimeout(PATIENCE_S)
    service = {"NOTIFY_SOCKET": f"@{manager.getsockname()[1:].decode()}", "WATCHDOG_USEC": "200000"}
    daemon = start("--eye", f"openiris:{tmp_path}/absent", env=os.environ | service)
    assert [manager.recv(99) for _ in range(4)] == [b"READY=1", *[b"WATCHDOG=1"] * 3]
    assert daemon.stream.until(lambda _: True).reason is NoGaze.CAMERA_LOST
    daemon.process.terminate()
    assert set(iter(lambda: manager.recv(99), b"STOPPING=1")) <= {b"WATCHDOG=1"}


def test_one_absent_camera_does_not_stop_the_other(start, play, tmp_path):
    daemon = start(*play("right").arguments(), "--eye", f"openiris:{tmp_path}/absent")
    assert daemon.stream.until(lambda s: s.right and s.lost_cameras).lost_cameras == ("left",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no eye camera is named"),
        (["--eye", "sim:"] * 3, "at most twice"),
        (["--eye", "missing.mp4"], "missing.mp4"),
        (["--eye", "text.mp4"], "text.mp4"),
        (["--eye", "openiris:absent"], "cannot open the serial port absent"),
        (["--eye", "sim:", "--scene", "missing.mp4"], "missing.mp4"),
        (["--eye", "sim:", "--udp", "5005"], "write HOST:PORT"),
        (["--eye", "sim:", "--calibration", "text.mp4"], "is damaged"),
        (["--eye", "sim:", "--record", "text.mp4"], "is a file"),
        (["--face", "--eye", "sim:", "--eye", "sim:"], "takes one webcam"),
        (["--config", "missing.toml"], "missing.toml: No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_ends_the_run_with_its_cause(gazed, tmp_path, arguments, message):
    (tmp_path / "text.mp4").write_text("not a video")
    assert message in gazed("run", *arguments, fails=True, cwd=tmp_path).stderr


def test_a_port_in_use_ends_the_run(gazed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in gazed("run", "--eye", "sim:", "--console", port, fails=True).stderr


@pytest.mark.parametrize(("fps", "baud"), [("fps = 200", 57_600), ("", 4800)])
def test_a_slow_baud_rate_is_refused_with_the_one_needed(gazed, line, tmp_path, fps, baud):
    config = tmp_path / "gazed.toml"
    config.write_text(
        f'[cameras.right]\nsource = "sim:"\n{fps}\n[serial]\ndevice = "x"\nbaud = {baud}'
    )
    result = gazed("run", "--config", config, "--serial", line.path, fails=True)
    assert f"{baud} baud is too slow" in result.stderr and "set the baud rate to" in result.stderr


def test_real_video_gives_gaze_on_its_targets_and_none_in_blinks(start, gazed, real_data, tmp_path):
    folder, calibration = real_data / "nine-point/1", tmp_path / "calibration.json"
    eye, targets = ["--eye", folder / "eye.avi"], folder / "targets.csv"
    lens = ["--intrinsics", folder.parent / "scene.json"]
    gazed("calibrate", *eye, "--targets", targets, *lens, "--out", calibration)
    (tmp_path / "fast.toml").write_text('[cameras.right]\nsource = "-"\nfps = 400')
    daemon = start("--config", tmp_path / "fast.toml", *eye, "--calibration", calibration)
    samples = [daemon.stream.read(PATIENCE_S)]
    while daemon.process.poll() is None:
        samples += filter(None, [daemon.stream.read(0.1)])

    closed = [sample for sample in samples if sample.right.state == "closed"]
    assert closed and all(sample.reason is NoGaze.CLOSED for sample in closed)
    gaze_px = np.array([(sample.gaze_x, sample.gaze_y) for sample in samples if sample.valid])
    spacing_px = np.ptp(targets_px := read_targets(targets)[1], axis=0).min() / 2
    for target_px in targets_px:
        assert np.linalg.norm(gaze_px - target_px, axis=1).min() < spacing_px / 4


def test_a_recording_of_a_turned_webcam_is_tracked_as_one(gazed, real_data, tmp_path):
    face = read_grey(list_images(real_data / "faces/london/images")[0])
    [detector] = (real_data / "faces/detector").glob("*.onnx")
    webcam, folder = ["--face", "--face-detector", detector], tmp_path / "rec"
    write_video(tmp_path / "upright.avi", [face] * 5, fps=5)
    write_video(tmp_path / "turned.avi", [face[::-1, ::-1].copy()] * 5, fps=5)
    (tmp_path / "gazed.toml").write_text('[cameras.right]\nsource = "turned.avi"\nrotation = 180')
    gazed("run", "--config", tmp_path / "gazed.toml", *webcam, "--record", folder)

    table, pupils = tmp_path / "table.csv", []
    for source in (tmp_path / "upright.avi", folder):
        gazed("track", source, *webcam, "--out", table)
        row = next(csv.DictReader(table.read_text().splitlines()))
        pupils.append([float(row["lp_x"]), float(row["lp_y"])])
    assert np.sum(pupils, axis=0) + 1 == pytest.approx(face.shape[::-1], abs=3)
    for command in (["track", folder, "--out", table], ["run", "--eye", folder]):
        assert "add --face" in gazed(*command, fails=True).stderr


def test_a_webcam_gives_both_eyes_and_nothing_without_a_face(start, real_data, tmp_path):
    face = read_grey(list_images(real_data / "faces/london/images")[0])
    video = write_video(tmp_path / "face.avi", [face] * 15 + [np.zeros_like(face)] * 10, fps=15)
    [detector] = (real_data / "faces/detector").glob("*.onnx")
    samples = play_to_the_end(start("--face", "--face-detector", detector, "--eye", video))
    assert samples[0].left.x is not None and samples[0].right.x is not None
    assert (samples[-1].left.x, samples[-1].right.x, samples[-1].valid) == (None, None, False)
