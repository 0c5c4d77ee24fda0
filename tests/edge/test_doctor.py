import json
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from benchmarks.daemon_rig import NetworkCamera
from edge.cameras import discovery
from edge.commands.doctor import doctor
from edge.daemon.settings import Settings
from edge.doctor import devices
from edge.doctor.examine import examine
from edge.doctor.machine import check_jetson
from edge.doctor.networks import check_networks
from edge.inference.backends import settled_backend
from edge.inference.jetson import Jetson
from tests.edge.cameras import drivers
from tests.edge.recording.running import running_daemon
from tests.export.networks import save_every_precision, save_models, small_network

ORIN = Jetson("Orin Nano", "36.4.3", "6", "MAXN_SUPER", 1700, 1020, True, 50, 7)


def remedies(findings):
    return {finding.check: finding.remedy for finding in findings if finding.level != "ok"}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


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
    assert not remedies(check_jetson(ORIN))
    slow = replace(ORIN, l4t="36.3.0", power_mode="7W", clocks_pinned=False, temperature_c=95)
    found = remedies(check_jetson(slow))
    assert found.keys() == {"JetPack", "clocks", "temperature"}  # every power mode will do


def test_the_back_end_follows_the_trials_and_builds_nothing(gpu, tmp_path):
    def back_end(name="auto"):
        return list(check_networks(Settings(models=models, backend=name)))[-1]

    models = save_models(tmp_path, small_network())
    assert "no engines yet" in back_end().detail and not gpu.calls["build"]
    settled_backend("auto", models)
    assert back_end()[1:3] == ("ok", "tensorrt:fp32")
    gpu.order(run="zeros")
    settled_backend("auto", models, again=True)
    assert "fallen back to the CPU: the small's engine does not answer" in back_end().detail
    assert back_end("tensorrt:fp32").level == "problem" and back_end("onnxruntime").level == "ok"


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [("segfault", "doctor --report"), ("libnvdla_compiler.so", "nvidia-l4t-dla-compiler")],
)
def test_a_tensorrt_that_does_not_load(gpu, gazed, fault, remedy):
    gpu.order(**{"import": fault})
    found = {each["check"]: each for each in json.loads(gazed("doctor", "--json").stdout)}
    assert "16 multiprocessors" in found["pycuda"]["detail"]
    assert remedy in found["TensorRT"]["remedy"] and remedy in found["back end"]["remedy"]


def test_a_broken_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "numpy==1.26.4" in remedies(examine(Settings()))["OpenCV"]


def test_a_getty_and_a_closed_port(tmp_path, monkeypatch):
    files = {
        "dev/ttyTHS1": "",
        "dev/ttyTHS2": "",
        "proc/7/cmdline": "/sbin/getty\0-L\0 115200\0ttyTHS1\0",
        "proc/8/cmdline": "cat\0/dev/ttyTHS2\0",
    }
    write_files(tmp_path, files)
    monkeypatch.setattr(devices.os, "access", lambda path, mode: path.name != "ttyTHS2")
    found = remedies(devices.check_serial(Settings(), tmp_path))
    assert "nvgetty serial-getty@ttyTHS1" in found["getty"] and "dialout" in found["serial"]


@pytest.mark.parametrize(
    ("release", "channels", "warned"),
    [(36, "rx\0tx\0", True), (36, "tx\0", False), (35, "rx\0tx\0", False)],
)
def test_a_header_uart_that_receives_by_dma(tmp_path, release, channels, warned):
    files = {
        "dev/ttyTHS1": "",
        "etc/nv_tegra_release": f"# R{release} (release), REVISION: 5.0, GCID: 1",
        "sys/class/tty/ttyTHS1/device/of_node/dma-names": channels,
    }
    write_files(tmp_path, files)
    assert ("UART" in remedies(devices.check_serial(Settings(), tmp_path))) == warned


@pytest.mark.parametrize(
    ("more", "remedy"),
    [
        ("drivers/hub/bind", "CONFIG_USB_SERIAL_CH341"),
        ("drivers/ch341/bind", "brltty"),
        ("devices/1-2/1-2:1.0/ttyUSB0/dev", None),
    ],
)
def test_a_ch340_without_a_port(tmp_path, more, remedy):
    files = {"devices/1-2/idVendor": "1a86\n", "devices/1-2/idProduct": "7523\n", more: ""}
    write_files(tmp_path / "sys/bus/usb", files)
    found = remedies(devices.check_serial(Settings(), tmp_path))
    assert remedy in found["CH340"] if remedy else not found


@pytest.mark.parametrize(("status", "missing"), [(None, True), (1, True), (0, False)])
def test_argus_needs_nvidias_gstreamer_elements(tmp_path, monkeypatch, status, missing):
    if status is not None:
        (inspect := tmp_path / "gst-inspect-1.0").write_text(f"#!/bin/sh\nexit {status}\n")
        inspect.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = remedies(devices.check_cameras(Settings(cameras={"right": {"source": "argus:0"}})))
    assert ("nvidia-l4t-gstreamer" in found.get("Argus", "")) == missing


def test_a_report_of_cameras_and_engines(gpu, tmp_path, monkeypatch):
    save_every_precision(tmp_path / "models")
    (config := tmp_path / "a.toml").write_text('models = "models"')
    drivers.attach(monkeypatch, tmp_path / "video0", drivers.Driver(drivers.ARDUCAM))
    monkeypatch.setattr(discovery.find_cameras, "__defaults__", (tmp_path,))
    gpu.order(build="segfault", only="/fp16")
    result = CliRunner().invoke(doctor, ["--config", config, "--report", tmp_path / "report.json"])
    assert result.exit_code == 0, result.output

    report = json.loads((tmp_path / "report.json").read_text())
    assert report["versions"]["python_packages"]["numpy"] and report["machine"]["cores"]["online"]
    assert any(line.startswith("frame_rate = 50") for line in report["cameras"][0]["controls"])
    assert report["cpu"]["pair_us"].keys() == {"fp32", "int8"}
    assert (report["gpu"]["tensorrt"], report["gpu"]["multiprocessors"]) == ("tensorrt 10.3.0", 16)
    sound, crashed = (report["gpu"]["engines"][name] for name in ("int8", "fp16"))
    small = sound["networks"]["small"]
    assert small["disagreement"] < 1 and (small["gpu_us"], small["cpu_us"]) == (100, 300)
    assert "WARNING TensorRT: a stand-in is building" in small["build_log"]
    assert "crashed while building" in crashed["failure"]
    assert "Segmentation fault" in "".join(crashed["networks"]["small"]["build_log"])


def test_a_report_holds_no_secret(gazed, tmp_path):
    camera = NetworkCamera()
    (config := tmp_path / "a.toml").write_text(f"""
        cameras.right.source = "sim:"
        cameras.left.source = "{camera.url}SECRET?auth=SECRET"
        cameras.scene = {{source = "gst:videotestsrc name=SECRET", width = 64, height = 64}}
        calibration.wearer = "SECRET"
        console = {{port = 0, token = "SECRET-SECRET-SECRET"}}
    """)
    (report := tmp_path / "report.json").write_text('{"findings": []}')
    with closing(camera), running_daemon("--config", config):
        gazed("doctor", "--config", config, "--report", report)
    assert "SECRET" not in report.read_text()
    assert json.loads(report.read_text())["daemon"]["backend"].startswith("onnxruntime")


def test_a_report_replaces_no_other_file(gazed, tmp_path):
    (config := tmp_path / "a.toml").write_text("smoothing = true")
    assert "another name" in gazed("doctor", "--report", config, fails=True).stderr
    assert config.read_text() == "smoothing = true"


def test_a_report_with_a_broken_onnx_runtime(gazed, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('no such library')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    gazed("doctor", "--report", tmp_path / "report.json", fails=True)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["cpu"] == {"error": "no such library"} and report["versions"]["gazed"]
