import json
import sys
from dataclasses import replace

from edge import doctor
from edge.daemon.settings import Settings
from edge.inference import backends
from edge.inference.jetson import Jetson

ORIN = Jetson("Orin Nano", "36.4.3", "6", "MAXN_SUPER", 1700, 1020, True, 50, 7)


def remedies(findings):
    return {finding.check: finding.remedy for finding in findings if finding.level != "ok"}


def test_a_healthy_machine(gazed):
    findings = json.loads(gazed("doctor", "--json").stdout)
    checks = {finding["check"] for finding in findings}
    assert checks >= {"JetPack", "TensorRT", "pycuda", "OpenCV", "numpy", "cameras", "serial"}
    assert all(finding["remedy"] for finding in findings if finding["level"] != "ok")


def test_devices_that_the_settings_need(gazed, tmp_path):
    (config := tmp_path / "a.toml").write_text(
        '[cameras.left]\nsource = "/dev/video97"\n[serial]\ndevice = "/dev/ttyUSB97"\n'
    )
    result = gazed("doctor", "--config", config, fails=True)
    assert "/dev/video97 is missing" in result.stdout and "left camera, serial" in result.stderr


def test_a_jetson():
    assert not remedies(doctor.check_jetson(ORIN))
    slow = replace(ORIN, l4t="36.3.0", power_mode="7W", clocks_pinned=False, temperature_c=95)
    found = remedies(doctor.check_jetson(slow))
    assert found.keys() == {"JetPack", "power mode", "clocks", "temperature"}
    assert "nvpmodel -m" in found["power mode"]


def test_a_fall_back_is_shown_with_its_remedy(monkeypatch):
    monkeypatch.setattr(backends, "gpu_expected", lambda: True)
    monkeypatch.setattr(backends, "gpu_problem", lambda: "pycuda does not load; install it")
    (finding,) = doctor.check_backend(Settings())
    assert "fallen back to the CPU: pycuda" in finding.detail and finding.remedy == "install it"


def test_a_broken_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "numpy==1.26.4" in remedies(doctor.examine(Settings()))["OpenCV"]


def test_a_getty_and_a_closed_port(tmp_path, monkeypatch):
    for name, text in {
        "dev/ttyTHS1": "",
        "dev/ttyTHS2": "",
        "proc/7/cmdline": "/sbin/getty\0-L\0 115200\0ttyTHS1\0",
        "proc/8/cmdline": "cat\0/dev/ttyTHS2\0",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(doctor.os, "access", lambda path, mode: path.name != "ttyTHS2")
    found = remedies(doctor.check_serial(Settings(), tmp_path))
    assert "nvgetty serial-getty@ttyTHS1" in found["getty"] and "dialout" in found["serial"]
