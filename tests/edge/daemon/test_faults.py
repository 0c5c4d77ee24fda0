"""Faults injected into a real daemon. `Stream` checks every sample on the way."""

import os
import signal
import time
from pathlib import Path

import pytest

from benchmarks import daemon_rig as rig
from firmware_bridge import GazeSample, NoGaze, wire
from tests.edge.daemon.conftest import both_eyes, wait_for


@pytest.fixture
def headset(play, start, calibration_file):
    def headset(*arguments, cameras=("right", "left")):
        player = play(*cameras)
        daemon = start(*player.arguments(), "--calibration", calibration_file, *arguments)
        daemon.stream.until(both_eyes)
        return player, daemon

    return headset


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_failing_camera_is_reported_and_reopened_while_the_other_carries_on(headset, jpegs):
    player, daemon = headset()
    good = jpegs["left"]
    for fault, frames in {
        "sends no frames": [],
        "repeats one frame": good[:1],
        "sends corrupt frames": [jpeg[:200] for jpeg in good],
    }.items():
        connections = player.cameras["left"].connections
        player.frames["left"] = frames
        daemon.stream.until(lambda s: s.valid and s.lost_cameras == ("left",) and not s.left)
        wait_for(lambda fault=fault: fault in daemon.log, fault)
        assert daemon.stream.until(lambda s: s.valid).left is None
        player.frames["left"] = good
        daemon.stream.until(both_eyes)
        assert player.cameras["left"].connections > connections
    assert daemon.ask("status")["cameras"]["left"]["corrupt"] > 0


def test_a_scene_that_nobody_looks_at_is_still_known_to_be_damaged_or_frozen(headset, jpegs):
    player, daemon = headset(cameras=("right", "left", "scene"))
    good = jpegs["scene"]
    for frames in ([jpeg[:2000] + jpeg[-2:] for jpeg in good], good[:1]):
        player.frames["scene"] = good
        daemon.stream.until(lambda s: both_eyes(s) and s.scene_frame is not None)
        player.frames["scene"] = frames
        daemon.stream.until(lambda s: s.valid and s.lost_cameras == ("scene",))


def test_with_every_camera_unplugged_the_stream_says_so(headset, jpegs):
    player, daemon = headset(cameras=("right", "left", "scene"))
    daemon.stream.until(lambda s: s.scene_frame is not None)
    with player.lock:
        for name, camera in player.cameras.items():
            player.frames[name] = []
            camera.unplug()
    wait_for(lambda: all(each["error"] for each in daemon.ask("status")["cameras"].values()))
    daemon.stream.until(lambda s: len(s.lost_cameras) == 3)
    for _ in range(20):
        sample = daemon.stream.until(lambda _: True)
        assert (sample.reason, sample.scene_frame) == (NoGaze.CAMERA_LOST, None)
    wait_for(lambda: not daemon.ask("status")["healthy"])
    player.frames = dict(jpegs)
    daemon.stream.until(lambda s: both_eyes(s) and s.scene_frame is not None)


def test_one_closed_eye_leaves_gaze_and_two_leave_none(headset, jpegs):
    player, daemon = headset()
    player.frames["right"] = jpegs["closed"]
    daemon.stream.until(lambda s: both_eyes(s) and s.right.state == "closed")
    player.frames["left"] = jpegs["closed"]
    sample = daemon.stream.until(lambda s: s.left and s.right and s.left.state == "closed")
    assert (sample.reason, sample.gaze_x, sample.left.x) == (NoGaze.CLOSED, None, None)


def test_a_cameras_clock_may_jump_or_stick(headset):
    player, daemon = headset()
    for offset_s in (0, 3600, 29, -1):
        player.clock = lambda offset_s=offset_s: time.monotonic() + offset_s
        for _ in range(5):
            assert daemon.stream.until(both_eyes).capture_ns <= time.monotonic_ns()
    player.clock = lambda: 1.0
    daemon.stream.until(both_eyes)


def test_frames_that_pile_up_during_a_pause_are_dropped_and_counted(headset, jpegs):
    player, daemon = headset()
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(0.6)
    with player.lock:
        player.frames = {"right": jpegs["closed"], "left": jpegs["closed"]}
        tick = player.tick
    wait_for(lambda: player.tick > tick + 5)
    resumed_ns = time.monotonic_ns()
    daemon.process.send_signal(signal.SIGCONT)

    def closed_and_no_old_gaze(sample):
        assert not (sample.valid and sample.capture_ns > resumed_ns)
        return sample.reason is NoGaze.CLOSED

    daemon.stream.until(closed_and_no_old_gaze)
    wait_for(lambda: daemon.ask("status")["cameras"]["right"]["dropped"] > 0)


def test_a_camera_that_comes_back_in_another_size_gives_the_same_gaze(headset):
    player, daemon = headset(cameras=("right", "left"))
    before = daemon.stream.until(both_eyes)
    player.frames = {eye: rig.eye_jpegs(eye, [0, 0.01, 0.02], 384) for eye in player.frames}
    after = daemon.stream.until(
        lambda s: both_eyes(s) and min(s.left.x / before.left.x, s.right.x / before.right.x) > 1.5
    )
    assert (after.gaze_x, after.gaze_y) == pytest.approx((before.gaze_x, before.gaze_y), abs=25)


def test_a_cropped_camera_is_lost_while_it_has_another_size(play, start, jpegs, tmp_path):
    player = play("right")
    settings = f'[cameras.right]\nsource = "{player.cameras["right"].url}"\ncrop = [4, 4, 184, 184]'
    (tmp_path / "gazed.toml").write_text(settings)
    daemon = start("--config", tmp_path / "gazed.toml")
    daemon.stream.until(lambda s: s.right)
    player.frames["right"] = rig.eye_jpegs("right", [0, 0.01, 0.02], 144)
    wait_for(lambda: "came back at 144×144, but its crop is for 192×192" in daemon.log)
    player.frames["right"] = jpegs["right"]
    daemon.stream.until(lambda s: s.right and s.right.x)


def test_a_full_or_vanished_serial_line_holds_nothing_up(headset, line):
    _, daemon = headset("--serial", line.path)

    def serial_is_fresh():
        since_ns, decoder = time.monotonic_ns(), wire.StreamDecoder()
        return wait_for(
            lambda: any(
                isinstance(message, GazeSample) and message.capture_ns > since_ns
                for message in decoder.feed(line.read())
            )
        )

    assert serial_is_fresh()
    filler = os.open(line.path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)

    def fill():
        with pytest.raises(BlockingIOError):
            while True:
                os.write(filler, bytes(16))
        return daemon.ask("status")["dropped"]["serial"]

    wait_for(fill, "a dropped sample")
    os.close(filler)
    daemon.stream.until(both_eyes)
    assert serial_is_fresh()

    line.close()
    daemon.stream.until(both_eyes)
    daemon.stream.until(both_eyes)
    line.plug()
    assert serial_is_fresh()


def test_the_side_process_is_restarted_and_resumes_recording(headset, tmp_path):
    _, daemon = headset("--record", tmp_path / "recordings")
    for restarts, how in enumerate([signal.SIGKILL, signal.SIGSTOP], 1):
        wait_for(lambda: daemon.ask("status")["healthy"])
        if restarts == 2:
            daemon.ask("stop_recording")
            daemon.ask("start_recording", name="trial")
            wait_for(lambda: daemon.ask("status")["recording"]["seconds"] > 0.5)
        side_pid = daemon.ask("status")["side_pid"]
        os.kill(side_pid, how)
        daemon.stream.until(both_eyes)
        wait_for(lambda side_pid=side_pid: not is_running(side_pid))
        status = daemon.ask("status")
        assert status["side_restarts"] == restarts
        assert status["recording"]["active"] and status["calibration"]["calibrated"]
    names = sorted(path.name for path in (tmp_path / "recordings").iterdir())
    assert len(names) == 4 and names[2:] == ["trial", "trial-002"]


def test_even_a_hung_side_process_ends_with_its_parent(headset):
    _, daemon = headset()
    side_pid = daemon.ask("status")["side_pid"]
    os.kill(side_pid, signal.SIGSTOP)
    daemon.process.kill()
    assert wait_for(lambda: not is_running(side_pid))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_both_processes_cleanly(headset, how):
    _, daemon = headset()
    side_pid = daemon.ask("status")["side_pid"]
    os.kill(side_pid, how)  # systemd and terminals signal the whole group
    daemon.process.send_signal(how)
    assert daemon.process.wait(30) == 0
    assert not is_running(side_pid) and not daemon.socket.exists()
    assert "Traceback" not in daemon.log


def test_a_second_daemon_is_told_who_holds_the_device(headset, line, gazed):
    _, daemon = headset("--serial", line.path)
    result = gazed("run", "--eye", "sim:", "--serial", line.path.resolve(), fails=True)
    assert f"held by another gazed (process {daemon.process.pid}, user " in result.stderr
    daemon.stream.until(both_eyes)
