import pytest

from edge.inference.jetson import Jetson, read_jetson, read_watts

MONITOR = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
GPU = "sys/class/devfreq/17000000.gpu"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def write_rails(root, milliamps):
    for channel, (label, current) in enumerate(milliamps.items(), 1):
        files = {f"in{channel}_label": label, f"in{channel}_input": 5000}
        write(root / MONITOR, {**files, f"curr{channel}_input": current})


def test_another_machine(tmp_path):
    assert read_jetson(tmp_path) is None and read_watts(tmp_path) is None


def test_an_orin_nano(tmp_path, monkeypatch):
    files = {
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic",
        "sys/firmware/devicetree/base/model": "NVIDIA Jetson Orin Nano\0",
        "sys/devices/system/cpu/cpufreq/policy0/scaling_cur_freq": 1510400,
        **{f"{GPU}/{name}_freq": 306_000_000 for name in ("cur", "min")},
        f"{GPU}/max_freq": 624_750_000,
        "sys/class/thermal/thermal_zone0/temp": 48500,
        "sys/class/thermal/thermal_zone1/temp": -256000,
        "nvpmodel": "#!/bin/sh\necho 'NV Power Mode: 15W'; echo 0",
    }
    write(tmp_path, files)
    write_rails(tmp_path, {"VDD_IN": 1040, "VDD_CPU_GPU_CV": 200, "VDD_SOC": 300})
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert read_jetson(tmp_path) == Jetson(
        "NVIDIA Jetson Orin Nano", "36.4.3", "6", "15W", 1510.4, 306, False, 48.5, 5.2
    )


def test_an_agx_orin_sums_its_rails(tmp_path):
    write_rails(tmp_path, {"VDD_GPU_SOC": 500, "VDD_CPU_CV": 100, "VIN_SYS_5V0": 600})
    assert read_watts(tmp_path) == pytest.approx(6)
