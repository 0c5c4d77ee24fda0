"""The side process as users meet it: long messages, broken outputs, and hard work."""

import os
import signal
import socket
import subprocess
import sys

from calibration.model import TargetError
from edge.calibrating.files import load_calibration, save_calibration
from edge.recording.reader import open_recording
from tests.edge.daemon.conftest import both_eyes, wait_for

SIM = "sim:eye_hz=30"


def patched_run(patch, *arguments):
    program = f"from edge.daemon.fast import supervisor; {patch}; from edge.cli import main; main()"
    command = [sys.executable, "-c", program, "run", "--eye", SIM, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_calibration_of_a_thousand_targets_is_taken_up(start, calibration_file, tmp_path):
    calibration = load_calibration(calibration_file)
    targets = tuple(
        TargetError(target_px=(n / 7, n / 3), gaze_px=(n / 9, n / 11), error_deg=n / 13, error_px=n)
        for n in range(1000)
    )
    quality = calibration.quality.model_copy(update={"targets": targets})
    save_calibration(tmp_path / "ana.json", calibration.model_copy(update={"quality": quality}))
    (tmp_path / "gazed.toml").write_text('[calibration]\nfolder = "."\n')
    daemon = start("--eye", SIM, "--eye", SIM, "--config", tmp_path / "gazed.toml")
    daemon.ask("select_wearer", wearer="ana")
    daemon.stream.until(both_eyes)

    os.kill(daemon.ask("status")["side_pid"], signal.SIGKILL)
    wait_for(lambda: "restarts" in daemon.log)
    calibration = daemon.ask("status")["calibration"]
    assert (calibration["wearer"], len(calibration["quality"]["targets"])) == ("ana", 1000)


def test_an_output_that_cannot_come_back_leaves_the_recording_alone(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    daemon = start("--eye", SIM, "--console", port, "--record", tmp_path / "recordings")
    side_pid = daemon.ask("status")["side_pid"]
    daemon.process.send_signal(signal.SIGSTOP)  # so that the port is taken before the restart
    os.kill(side_pid, signal.SIGKILL)

    def take_port():
        try:
            return socket.create_server(("127.0.0.1", port))
        except OSError:
            return None

    with wait_for(take_port):
        daemon.process.send_signal(signal.SIGCONT)
        status = daemon.ask("status")
        assert "cannot serve the page" in status["failures"]["console"]
        assert status["console"] is None and status["recording"]["active"]
    wait_for(lambda: daemon.ask("status")["console"])
    later = daemon.ask("status")
    assert (later["failures"], later["side_restarts"]) == ({}, 1)
    assert later["recording"]["path"] == status["recording"]["path"]
    wait_for(lambda: list(open_recording(tmp_path / later["recording"]["path"]).samples()))


def test_a_run_fails_if_nothing_watches_the_side_process_any_more():
    result = patched_run("supervisor.Cores.review = lambda _: 1 / 0", "--seconds", "60")
    assert result.returncode == 1
    assert "supervisor failed: ZeroDivisionError" in result.stderr


def test_a_side_process_that_is_hard_at_work_is_not_taken_for_a_hung_one(tmp_path):
    """Its first samples take three times as long as a hung one is given."""
    (tmp_path / "busy.py").write_text(
        "import time\n"
        "from edge.daemon.side import loop, monitor\n"
        "def work(self, sample):\n"
        "    self.until = getattr(self, 'until', time.monotonic() + 3)\n"
        "    while time.monotonic() < self.until: pass\n"
        "monitor.Monitor.on_sample, main = work, loop.main\n"
    )
    result = patched_run(
        f"import sys; sys.path.append({str(tmp_path)!r}); supervisor.TICK_S = 0.025;"
        "start = supervisor.python_command;"
        "supervisor.python_command = lambda _, *rest: start('busy', *rest)",
        *("--seconds", "4"),
    )
    assert result.returncode == 0 and "restarts" not in result.stderr, result.stderr
