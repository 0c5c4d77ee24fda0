"""A headset boots before all of its devices are there."""

import os
import socket
import threading
from contextlib import closing, suppress

import pytest

from firmware_bridge import wire
from tests.edge.daemon.conftest import Line, Player, both_eyes, wait_for


class LateCamera:
    """An address that refuses connections until `appear`, and then relays a camera."""

    def __init__(self):
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"

    def appear(self, camera):
        self._listener.listen()
        port = int(camera.url.rstrip("/").rpartition(":")[2])
        threading.Thread(target=self._relay, args=(port,), daemon=True).start()

    def _relay(self, port):
        while True:
            try:
                client = self._listener.accept()[0]
            except OSError:
                return
            with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as far:
                far.sendall(client.recv(4096))
                while data := far.recv(1 << 16):
                    client.sendall(data)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def said(daemon, words):
    return sum(words in line for line in daemon.log.splitlines())


@pytest.mark.parametrize("under_systemd", [False, True])
def test_gaze_streams_without_the_serial_port_and_the_scene_and_then_with_them(
    play, start, stack, calibration_file, tmp_path, under_systemd
):
    environment = dict(os.environ)
    manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(f"\0gazed-late-{os.getpid()}")
    if under_systemd:
        environment["NOTIFY_SOCKET"] = f"@gazed-late-{os.getpid()}"
    scene, port = stack.enter_context(closing(LateCamera())), tmp_path / "line"
    daemon = start(
        *play("right", "left").arguments(),
        *("--scene", scene.url, "--serial", port, "--calibration", calibration_file),
        env=environment,
    )
    first = daemon.stream.until(lambda it: it.valid and it.lost_cameras == ("scene",))
    daemon.stream.until(lambda it: it.capture_ns > first.capture_ns + 15 * 10**8)  # several tries
    if under_systemd:
        assert b"READY=1" in manager.recv(64)
    assert f"{port}: No such file" in daemon.ask("status")["failures"]["serial"]

    line, decoder = stack.enter_context(closing(Line(port))), wire.StreamDecoder()
    scene.appear(play("scene").cameras["scene"])
    daemon.stream.until(lambda it: both_eyes(it) and it.scene_frame is not None)
    wait_for(lambda: any(it.valid for it in decoder.feed(line.read())), "gaze on the line")
    wait_for(lambda: said(daemon, f"serial port {port} is open"), "the news")
    wait_for(lambda: not daemon.ask("status")["failures"], "a clean status")
    assert (said(daemon, f"serial port {port}: No such"), said(daemon, "cannot reach")) == (1, 1)


def test_a_late_scene_camera_of_another_shape_is_checked_against_the_calibration(
    play, start, stack, jpegs, calibration_file
):
    scene = stack.enter_context(closing(LateCamera()))
    eyes = play("right", "left").arguments()
    daemon = start(*eyes, "--scene", scene.url, "--calibration", calibration_file)
    daemon.stream.until(lambda it: it.valid)
    square = stack.enter_context(closing(Player({"scene": jpegs["right"]})))
    scene.appear(square.cameras["scene"])
    daemon.stream.until(lambda it: it.scene_frame is not None and not it.valid)
    assert "192×192" in wait_for(lambda: daemon.ask("status")["calibration"]["problem"])


def test_a_scene_camera_under_a_udev_name_is_waited_for(start):
    daemon = start("--eye", "sim:", "--scene", "/dev/gazed-absent-scene")
    daemon.stream.until(lambda it: it.lost_cameras == ("scene",))
    wait_for(lambda: said(daemon, "gazed-absent-scene: No such file or directory; check the cable"))
    assert daemon.process.poll() is None


def test_a_port_that_came_late_is_still_held_against_a_second_daemon(start, stack, tmp_path):
    arguments = "--eye", "sim:", "--serial", tmp_path / "line"
    start(*arguments).stream.until(lambda _: True)
    stack.enter_context(closing(Line(tmp_path / "line")))
    second = start(*arguments)
    assert second.process.wait(60) and said(second, "is held by another gazed")


def test_a_path_that_is_no_serial_port_ends_the_run(start, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    daemon = start("--eye", "sim:", "--serial", tmp_path / "notes.txt")
    assert daemon.process.wait(60) and said(daemon, "notes.txt: it is no serial port") == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_camera_that_pads_its_jpegs_streams(play, start, jpegs, calibration_file):
    player = play("right")
    scan = b"\xff\xda"
    player.frames["right"] = [it.replace(scan, bytes(24) + scan) for it in jpegs["right"]]
    daemon = start(*player.arguments(), "--calibration", calibration_file)
    daemon.stream.until(lambda it: it.valid)
    assert daemon.ask("status")["cameras"]["right"]["corrupt"] == 0
