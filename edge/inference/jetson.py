"""What a Jetson says about itself: module, JetPack, power mode, clocks, heat and power."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")
JETPACK_OF_L4T = {"35": "5", "36": "6", "38": "7", "39": "7"}
TOTAL_RAILS = ("VDD_IN", "VIN")
AGX_RAILS = ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")  # AGX Orin has no total


@dataclass(frozen=True)
class Jetson:
    """One reading. A value that the board does not give is None."""

    module: str | None
    l4t: str
    jetpack: str | None
    power_mode: str | None
    cpu_mhz: float | None
    gpu_mhz: float | None
    clocks_pinned: bool | None  # as after `jetson_clocks`
    temperature_c: float | None  # the hottest sensor
    watts: float | None


def read_jetson(root: Path = ROOT) -> Jetson | None:
    """None on any other machine."""
    if (l4t := l4t_release(root)) is None:
        return None
    cpu_khz = _numbers(root, "sys/devices/system/cpu/cpufreq/policy*/scaling_cur_freq")
    gpu_hz, lowest_hz, highest_hz = (
        _numbers(root, f"sys/class/devfreq/*gpu*/{name}_freq") for name in ("cur", "min", "max")
    )
    millidegrees = _numbers(root, "sys/class/thermal/thermal_zone*/temp")
    return Jetson(
        module=text_of(root / "sys/firmware/devicetree/base/model") or None,
        l4t=l4t,
        jetpack=JETPACK_OF_L4T.get(l4t.partition(".")[0]),
        power_mode=power_mode(),
        cpu_mhz=max(cpu_khz) / 1e3 if cpu_khz else None,
        gpu_mhz=max(gpu_hz) / 1e6 if gpu_hz else None,
        clocks_pinned=lowest_hz == highest_hz if gpu_hz else None,
        temperature_c=max(millidegrees) / 1e3 if millidegrees else None,
        watts=read_watts(root),
    )


def l4t_release(root: Path = ROOT) -> str | None:
    """Such as "36.4.3", for this machine or a root file system."""
    found = re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", text_of(root / "etc/nv_tegra_release"))
    return ".".join(found.groups()) if found else None


def read_watts(root: Path = ROOT) -> float | None:
    """The whole module's draw, from its INA3221 monitors."""
    rails = {}
    for label in root.glob("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[1-3]_label"):
        channel = label.name[2]
        millivolts = _numbers(label.parent, f"in{channel}_input")
        milliamps = _numbers(label.parent, f"curr{channel}_input")
        if millivolts and milliamps:
            rails[text_of(label)] = millivolts[0] * milliamps[0] / 1e6
    for name in TOTAL_RAILS:
        if name in rails:
            return rails[name]
    return sum(rails[name] for name in AGX_RAILS) if rails.keys() >= set(AGX_RAILS) else None


def power_mode() -> str | None:
    try:
        answer = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"NV Power Mode: *(\S+)", answer.stdout)
    return found[1] if found else None


def _numbers(folder: Path, pattern: str) -> list[int]:
    """Leaves out sensors that are switched off, which fail or read −256 °C."""
    return [int(text) for text in map(text_of, sorted(folder.glob(pattern))) if text.isdigit()]


def text_of(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip("\0\n ")
    except (OSError, AttributeError):  # on a sleeping sensor's EAGAIN, the read returns None
        return ""
