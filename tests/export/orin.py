"""A Jetson Orin as qemu-user can show it: its instructions, its cores and its release file."""

import os
import shutil
import subprocess
from pathlib import Path

import click

LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
PROGRAMS = [LIBRARIES / "libstdc++.so.6", Path("/usr/lib/binfmt.d/qemu-aarch64.conf")]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gazed-tests"
CLUSTER = 4
PROCESSOR = """processor\t: {}
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1
"""


def arm_python():
    """JetPack 6's version of Python, fetched once."""
    if not all(path.exists() for path in PROGRAMS):
        raise click.ClickException("run: sudo apt install qemu-user-static libstdc++6-arm64-cross")
    folder = CACHE / "python-3.10-aarch64"
    if not (complete := folder / "complete").exists():
        if not shutil.which("micromamba"):
            raise click.ClickException("install micromamba, which fetches Python for aarch64")
        shutil.rmtree(folder, ignore_errors=True)
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", folder]
        source = ["--platform=linux-aarch64", "--override-channels", "--channel=conda-forge"]
        subprocess.run([*create, *source, "python=3.10"], check=True)
        complete.touch()
    return folder / "bin/python3.10"


class Orin:
    """qemu-user looks for every file in `folder` first, and then on the host."""

    def __init__(self, folder, present):
        self._root, self._present = folder / "root", present
        shutil.copytree(LIBRARIES, self._root / "lib", symlinks=True)
        self._write("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3")
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "QEMU_LD_PREFIX": str(self._root),
            "QEMU_CPU": "cortex-a76",  # the nearest to the Cortex-A78AE, with its dot products
        }

    def switch_on(self, online):
        """As a power mode does: the other cores stay present, but lose their descriptions."""
        shutil.rmtree(self._root / "sys", ignore_errors=True)
        self._write("proc/cpuinfo", "\n".join(map(PROCESSOR.format, online)))
        cores = range(self._present)
        files = {"kernel_max": 255, "online": _ranges(online)}
        files |= dict.fromkeys(("possible", "present"), _ranges(cores))
        files |= {f"cpu{core}/online": int(core in online) for core in cores}
        for core in online:
            cluster = [other for other in online if other // CLUSTER == core // CLUSTER]
            files[f"cpu{core}/topology/physical_package_id"] = core // CLUSTER
            files[f"cpu{core}/topology/core_id"] = core % CLUSTER
            files[f"cpu{core}/topology/core_siblings_list"] = _ranges(cluster)
            files[f"cpu{core}/cpufreq/cpuinfo_min_freq"] = 115_200
            files[f"cpu{core}/cpufreq/cpuinfo_max_freq"] = 2_201_600
        for name, value in files.items():
            self._write(f"sys/devices/system/cpu/{name}", value)

    def run(self, *command, check=True):
        """Gives the finished process, with everything that it printed in `stdout`."""
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment,
            cwd=self.environment["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=3600,
        )
        if check and done.returncode:
            words = " ".join(done.args)
            raise click.ClickException(f"{words} ended with {done.returncode}:\n{done.stdout}")
        return done

    def _write(self, name, value):
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        (self._root / name).write_text(f"{value}\n")


def _ranges(cores):
    """As the kernel writes them: 0-1,3."""
    firsts = [core for core in cores if core - 1 not in cores]
    lasts = [core for core in cores if core + 1 not in cores]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
