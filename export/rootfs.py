"""Staging a bundle in an L4T root file system, which NVIDIA's tools then flash."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from export.archive import Bundle
from export.device.install import l4t_major
from export.packages import Package

STAGED = "opt/gazed/staged"
UNITS = "etc/systemd/system"
SETUP_UNIT = "gazed-setup.service"
PACKAGES = "opt/gazed/staged-packages"
# gazed is installed even if dpkg fails, because its health check tells whether that matters.
PACKAGES_FIRST = f"""[Service]
Environment=DEBIAN_FRONTEND=noninteractive
ExecStartPre=-/usr/bin/dpkg --install --force-confold --recursive /{PACKAGES}
ExecStartPost=/bin/rm -rf /{PACKAGES}
"""

_TO_NVME = (
    "./tools/kernel_flash/l4t_initrd_flash.sh --external-device nvme0n1p1 "
    "-c tools/kernel_flash/flash_l4t_external.xml "
    '-p "-c bootloader/generic/cfg/flash_t234_qspi.xml" --network usb0'
)
FLASHERS = {
    "jetson-orin-nano-devkit": _TO_NVME,
    "jetson-orin-nano-devkit-super": _TO_NVME,
    "jetson-agx-orin-devkit": "./flash.sh",
    "jetson-agx-thor-devkit": "./l4t_initrd_flash.sh",
}


def find_rootfs(folder: Path) -> tuple[Path, int]:
    """The root file system, given itself or Linux_for_Tegra, and its major L4T release."""
    for rootfs in (folder, folder / "rootfs"):
        if release := l4t_major(rootfs):
            return rootfs.resolve(), release
    raise ValueError(
        f"{folder} has no etc/nv_tegra_release; name Linux_for_Tegra/rootfs, "
        "after running NVIDIA's apply_binaries.sh"
    )


def stage(bundle: Bundle, rootfs: Path, packages: Sequence[Package]) -> None:
    staged, unit = rootfs / STAGED, rootfs / UNITS / SETUP_UNIT
    wanted = rootfs / UNITS / "multi-user.target.wants" / SETUP_UNIT
    debs, drop_in = rootfs / PACKAGES, rootfs / UNITS / f"{SETUP_UNIT}.d/packages.conf"
    for path in (staged, unit, wanted.parent, debs, drop_in):
        if not path.resolve().is_relative_to(rootfs):  # its absolute links lead to this machine
            raise ValueError(f"{path} leads out of the root file system; make it a plain folder")
    try:
        wanted.unlink(missing_ok=True)  # enabled last, so that half a copy is never installed
        drop_in.unlink(missing_ok=True)
        for earlier in filter(Path.exists, (staged, debs)):
            shutil.rmtree(earlier)
        shutil.copytree(bundle.folder, staged)
        staged.chmod(0o700)
        if packages:
            debs.mkdir()
            for package in packages:
                shutil.copyfile(package.path, debs / f"{package.name}.deb")
            drop_in.parent.mkdir(parents=True, exist_ok=True)
            drop_in.write_text(PACKAGES_FIRST)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(staged / "system" / SETUP_UNIT, unit)
        wanted.symlink_to(f"../{SETUP_UNIT}")
    except PermissionError as error:
        raise PermissionError(
            f'cannot write {error.filename}; run this as: sudo "$(which gazed)" flash ...'
        ) from error


def flashing_advice(rootfs: Path, board: str) -> str:
    advice = (
        "With the board in recovery mode, flash it with NVIDIA's tools:\n"
        f"  cd {shlex.quote(str(rootfs.parent))}\n"
        f"  sudo {FLASHERS[board]} {board} internal\n"
        "gazed installs itself on the first boot that finds the cameras."
    )
    if not any(rootfs.glob("usr/lib/python3*/dist-packages/tensorrt")):
        advice += (
            "\nThis file system has no TensorRT, so the models will run on the CPU. For the GPU, "
            "install nvidia-jetpack on the headset and run `gazed flash USER@HOST`."
        )
    return advice
