"""A VR headset on a real daemon: two MJPEG eyes, no scene camera, and an application's targets."""

import socket
import time
from contextlib import closing

import msgpack
import numpy as np
import pytest

from benchmarks.daemon_rig import jpeg_of
from benchmarks.vr import Follower
from calibration.lens import angles_deg, directions_deg, unit
from firmware_bridge import GazeClient
from firmware_bridge.sample import EYES
from tests.edge.daemon.conftest import Player, times_when, wait_for
from tests.edge.outputs.test_pupil_api import client, last, subscribe, zmq
from tests.edge.recording.running import running_daemon
from tests.manual import Reader

OPEN_S, CLOSED_S = times_when(1)[:6], times_when(0)[:6]
Y_UP = np.array([1, -1, 1])  # Unity's
# As hmd-eyes has them: a middle and a ring at each of several depths.
RING = [(0, 0), *((np.cos(turn), np.sin(turn)) for turn in np.arange(5) * 2 * np.pi / 5)]
TARGETS = [(r * x * z, r * y * z, z) for z, r in ((600, 0.3), (2000, -0.25)) for x, y in RING]


class Wearer(Player):
    def __init__(self):
        self._headset = Follower("sim:blink_s=3")
        super().__init__(self._drawn(OPEN_S))
        self.clock = time.monotonic

    def look_at(self, point_mm, times_s=OPEN_S):
        self._headset.point_mm = point_mm
        self.frames = self._drawn(times_s)

    def _drawn(self, times_s):
        return {eye: [jpeg_of(self._headset.pixels(eye, it)) for it in times_s] for eye in EYES}


@pytest.fixture
def wearer():
    with closing(Wearer()) as wearer:
        yield wearer


def calibrate_as_hmd_eyes(device, wearer):
    with subscribe(device, "notify.calibration.") as news, zmq.Context().socket(zmq.PUB) as sender:
        sender.linger = 0
        sender.connect(f"tcp://127.0.0.1:{device.ipc_pub_port}")
        device.send_notification({"subject": "start_plugin", "name": "HMD3DChoreographyPlugin"})
        eyes = {"translation_eye0": [32, 0, 0], "translation_eye1": [-32, 0, 0]}
        device.send_notification({"subject": "calibration.should_start", **eyes})
        for point_mm in TARGETS:
            wearer.look_at(point_mm)
            times_s = device.request_current_pupil_time() + np.linspace(0.1, 1, 40)
            time.sleep(1)
            where = (point_mm * Y_UP).tolist()
            references = [{"mm_pos": where, "timestamp": it} for it in times_s.tolist()]
            datum = {"subject": "calibration.add_ref_data", "ref_data": references}
            sender.send_multipart([b"notify.calibration.add_ref_data", msgpack.packb(datum)])
        device.send_notification({"subject": "calibration.should_stop"})
        while "quality" not in (result := news.recv_new_message(60_000).payload):
            assert not result["subject"].endswith("failed"), result
        return result


def heard(listener, until):
    """The newest arguments of each OSC address, as python-osc reads them."""
    from pythonosc.osc_message import OscMessage

    newest = {}

    def hear():
        for _ in range(100):
            message = OscMessage(listener.recv(1000))
            newest[message.address.split("/", 3)[3]] = message.params
        return until(newest)

    wait_for(hear)
    return newest


def test_hmd_eyes_calibrates_and_vrchat_gets_gaze_and_lids(wearer, tmp_path):
    pytest.importorskip("pythonosc")
    (settings := tmp_path / "gazed.toml").write_text('[osc]\nparameters = "v2"\n')
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("127.0.0.1", 0))
    listener.settimeout(60)
    outputs = "--pupil-api", 0, "--osc", "{}:{}".format(*listener.getsockname())
    with listener, running_daemon("--config", settings, *wearer.arguments(), *outputs) as daemon:
        assert "LeftRightPitchYaw" not in heard(listener, lambda it: "EyesClosedAmount" in it)
        device = client.Device("127.0.0.1", daemon.ask("status")["pupil_api"])
        result = calibrate_as_hmd_eyes(device, wearer)
        assert result["subject"] == "calibration.successful", result

        errors_deg = []
        for point_mm in (-150, 100, 700), (100, 150, 1000), (-300, -100, 2000), (300, -200, 1500):
            wearer.look_at(point_mm)
            since_s = time.monotonic() + 0.3
            with subscribe(device, "gaze.3d.") as gaze:
                while (it := last(gaze, "gaze.3d.01."))["timestamp"] < since_s or not it[
                    "confidence"
                ]:
                    pass
            errors_deg.append(angles_deg(*unit(np.array([it["gaze_point_3d"], point_mm]))))
            assert it["eye_centers_3d"] == {"0": [32, 0, 0], "1": [-32, 0, 0]}
            assert it["gaze_normals_3d"]["0"][0] < it["gaze_normals_3d"]["1"][0]
        print(f"{np.mean(errors_deg):.2f}° off. {result['message']}")
        assert np.mean(errors_deg) <= 0.5
        device.disconnect()

        right, down = directions_deg(unit(np.array(point_mm)))
        expected = pytest.approx([down, right + 1.2, down, right - 1.2], abs=1)
        newest = heard(listener, lambda it: it.get("LeftRightPitchYaw") == expected)
        assert newest["EyesClosedAmount"][0] < 0.3 < 0.7 < newest["v2/EyeLidLeft"][0]
        assert newest["v2/EyeLeftX"] + newest["v2/EyeRightY"] == pytest.approx(
            [0.22, 0.13], abs=0.03
        )
        wearer.look_at(point_mm, CLOSED_S)
        heard(listener, lambda it: it["EyesClosedAmount"] + it["v2/EyeLidRight"] == [1, 0])


def test_in_the_guide_one_look_ahead_gives_gaze_and_the_example_betters_it(wearer, tmp_path):
    targets_mm, gazes_deg = [], []

    def follow(line):
        kind, *words = line.split()
        if kind == "target":
            targets_mm.append([*map(float, words)])
            wearer.look_at(targets_mm[-1])
        elif kind == "gaze":
            gazes_deg.append([*map(float, words)])

    with Reader("vr.md", tmp_path) as reader:
        reader.get_started({eye: it.url for eye, it in wearer.cameras.items()})
        reader.until("gazed run")
        headset = GazeClient(reader.daemon.ask("status")["console"])
        for point_mm in TARGETS:
            wearer.look_at(point_mm)
            time.sleep(0.5)
        wearer.look_at((0, 0, 2000))
        assert "one look" in reader.until("gazed control recentre")
        wearer.look_at((500, -300, 2000))
        since_s = time.perf_counter() + 0.3
        sample = next(it for at_s, it in headset.samples() if at_s > since_s and it.valid)
        assert (sample.gaze_x, sample.gaze_y) == pytest.approx((624.5, 424.5), abs=22)

        reader.until("examples/vr.py", watch=follow)
        directions = np.loadtxt(reader.until("GazeReader", lines=9).splitlines())
    true_ray = unit(np.array(targets_mm[-1]))
    assert np.median(gazes_deg, axis=0) == pytest.approx(directions_deg(true_ray), abs=0.7)
    assert np.median(angles_deg(unit(directions), true_ray)) < 1
