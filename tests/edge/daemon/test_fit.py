"""The check of the fit across the daemon's two processes."""

import os
import signal

import numpy as np

from benchmarks import daemon_rig as rig
from edge.calibrating.files import save_calibration
from edge.calibrating.wearers import Wearers
from edge.daemon.mounting import first_calibration
from edge.daemon.settings import Settings
from firmware_bridge.sample import EYES, NoGaze
from tests.edge.daemon.conftest import both_eyes, wait_for
from tests.edge.pipeline.wearing import headset, remembered


def test_gaze_is_right_or_absent_whatever_becomes_of_the_side_process(start, play, tmp_path):
    def show(options):
        frames = {eye: [headset(options).pixels(eye, 0.2)] for eye in EYES}
        noisy = {eye: [it[0], it[0] ^ 1] for eye, it in frames.items()}  # or the camera is frozen
        with player.lock:
            player.frames = {eye: list(map(rig.jpeg_of, it)) for eye, it in noisy.items()}

    def error_px(options):
        sample = daemon.stream.until(both_eyes)
        true_px = headset(options).truth(0.2).gaze_px
        return np.hypot(sample.gaze_x - true_px[0], sample.gaze_y - true_px[1])

    player = play(*EYES)
    show("slip_mm=3")
    save_calibration(file := tmp_path / "ana.json", remembered())
    daemon = start(*player.arguments(), "--calibration", file)
    assert error_px("slip_mm=3") < 30  # of 150 with no correction

    side_pid = daemon.ask("status")["side_pid"]
    os.kill(side_pid, signal.SIGSTOP)
    assert error_px("slip_mm=3") < 30
    show("wearer=1")
    daemon.stream.until(lambda sample: sample.reason is NoGaze.UNCHECKED)
    os.kill(side_pid, signal.SIGKILL)
    daemon.stream.until(lambda sample: sample.valid or sample.reason is NoGaze.MISFIT)
    assert not daemon.stream.last.valid
    wait_for(lambda: daemon.ask("status")["calibration"]["slippage"]["state"] == "lost")

    show("wearer=0")
    assert error_px("wearer=0") < 30


def test_the_last_wearers_calibration_is_not_for_any_video(tmp_path):
    def started_with(source, **calibration):
        fields = {"cameras": {"right": {"source": source}}}
        return first_calibration(
            Settings(**fields, calibration={"folder": tmp_path, **calibration})
        )

    views = {
        eye: it.model_copy(update={"device": "sim:"}) for eye, it in remembered().views.items()
    }
    Wearers(tmp_path).save("ana", remembered().model_copy(update={"views": views}))
    (video := tmp_path / "eye.mp4").touch()
    assert started_with(str(video)) is None
    assert started_with("sim:") and started_with(str(video), wearer="ana")
