"""PsychoPy's own plugin, unchanged. GAZED_PSYCHOPY names a Python that has it and PsychoPy."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.daemon_rig import true_calibration
from edge.calibrating.files import save_calibration
from edge.simulator.headset import VirtualHeadset
from edge.simulator.screen import word_px
from tests.edge.recording.running import running_daemon

PYTHON = os.environ.get("GAZED_PSYCHOPY")


@pytest.mark.skipif(not (PYTHON and shutil.which("xvfb-run")), reason="needs GAZED_PSYCHOPY, Xvfb")
def test_psychopy_gets_screen_gaze_and_pupil_size(gazed, tmp_path):
    gazed("marker", "--surface", "screen", "--size", "1920x1080px", "--out", tmp_path / "tags.png")
    save_calibration(calibration := tmp_path / "true.json", true_calibration(192))
    source = f"sim:task=read,eye_hz=30,scene_hz=15,start_ns={time.monotonic_ns()}"
    cameras = "--eye", source, "--eye", source, "--scene", source
    with running_daemon(*cameras, "--calibration", calibration, "--pupil-api", 0) as daemon:
        experiment = Path(__file__).with_name("psychopy_experiment.py")
        screen = "xvfb-run", "-a", "-s", "-screen 0 1920x1080x24"
        command = [*screen, PYTHON, experiment, str(daemon.ask("status")["pupil_api"])]
        alone = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": ""}
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=alone).stdout
    assert "SAMPLES" in output, output

    headset, errors_px, sizes = VirtualHeadset(source), [], []
    for sample in json.loads(output.partition("SAMPLES")[2].splitlines()[0]):
        time_s = headset.time_s(round(sample["device_time"] * 1e9))
        gaze_px = 960 + sample["left_gaze_x"], 540 - sample["left_gaze_y"]
        if time_s % 0.5 > 0.35:  # by then the eyes have reached the word
            errors_px.append(np.hypot(*np.subtract(gaze_px, word_px(int(time_s / 0.5)))))
        sizes.append(sample["right_pupil_measure2"] / headset.eye_truth("right", time_s).pupil_mm)
    print(len(sizes), "samples", np.median(errors_px), "px", np.nanmedian(sizes), "of the size")
    assert len(sizes) >= 100 and np.median(errors_px) < 25
    assert np.nanmedian(sizes) == pytest.approx(1, abs=0.15)
