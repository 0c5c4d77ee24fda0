import json
import os
import pty
import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

import edge
from edge.demo import score
from edge.simulator.headset import VirtualHeadset
from firmware_bridge import GazeReader, GazeSample, NoGaze
from tests.conftest import GAZED


def test_it_is_accurate_and_shares_its_stream_and_keeps_nothing(gazed):
    with GazeReader.udp(0, host="127.0.0.1", timeout_s=0.1) as reader:
        printed = gazed("demo", "--seconds", 3, "--json", "--udp", f"127.0.0.1:{reader.port}")
        assert any(sample.valid for sample in reader)
    result = json.loads(printed.stdout)
    assert result["accuracy_deg"] <= 1
    assert result["samples"] >= result["valid_samples"] >= 10
    assert not list(Path(os.environ["XDG_STATE_HOME"]).rglob("*.json"))


def test_on_a_terminal_it_draws_the_gaze_and_offers_the_console_until_ctrl_c():
    screen, terminal = pty.openpty()
    command = [*GAZED, "demo", "--console", "0"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal) as demo:
        os.close(terminal)
        text = ""
        try:
            while text.count("O gaze, + truth") < 3:
                text += os.read(screen, 4096).decode(errors="ignore")
            with urllib.request.urlopen(re.search(r"http\S+", text)[0] + "api/status") as answer:
                status = json.load(answer)
        finally:
            demo.send_signal(signal.SIGINT)
        while "Blinks" not in text:
            text += os.read(screen, 4096).decode(errors="ignore")
    os.close(screen)
    assert demo.returncode == 0 and "Accuracy" in text and status["calibration"]["calibrated"]
    assert not Path(f"/proc/{status['pid']}").exists()


def test_the_score_counts_every_sample_with_gaze():
    headset = VirtualHeadset("sim:task=points")
    x, y = headset.truth(1).gaze_px
    right = GazeSample(0, 10**9, gaze_x=x, gaze_y=y)
    wrong = GazeSample(1, 10**9, gaze_x=x + 420, gaze_y=y)  # one focal length aside: 45°
    blink = GazeSample(2, 10**9, reason=NoGaze.CLOSED)
    result = score([right, blink, blink, wrong], headset)
    assert result["accuracy_deg"] == pytest.approx(22.5, abs=0.1)
    assert (result["samples"], result["valid_samples"], result["blinks"]) == (4, 2, 1)


@pytest.mark.parametrize(
    ("option", "value"), [("--udp", "no-port"), ("--serial", "/dev/no-such-port")]
)
def test_a_bad_output_is_named(gazed, option, value):
    assert value in gazed("demo", option, value, fails=True).stderr


def test_it_imports_nothing_from_the_working_folder(tmp_path):
    for name in ("calibration", "edge", "numpy", "json"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was run')")
    script = tmp_path / "bin" / "gazed"
    script.parent.mkdir()
    script.write_text("from edge.cli import main; main()")
    command = [sys.executable, script, "demo", "--seconds", "0.2", "--json"]
    environment = os.environ | {"PYTHONPATH": str(Path(edge.__file__).parents[1])}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
