"""The Debian packages that a new board's file system lacks, and that we may not redistribute."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.cameras.settings import CameraSettings
from export.archive import Bundle

NVIDIA_PLUGINS = "nvidia-l4t-gstreamer"  # a download of its own, which apply_binaries.sh leaves out
ARGUS_NEEDS = {
    NVIDIA_PLUGINS: "usr/lib/aarch64-linux-gnu/gstreamer-1.0/libgstnvarguscamerasrc.so",
    "gstreamer1.0-tools": "usr/bin/gst-launch-1.0",
}
LIBUVC = "usr/lib/aarch64-linux-gnu/libuvc.so.0"


@dataclass(frozen=True)
class Package:
    path: Path
    name: str


def read_package(path: Path, rootfs: Path) -> Package:
    """Refuses here what the board would only refuse after it has been flashed."""
    from edge.inference.jetson import l4t_release

    fields = "--showformat=${Package} ${Architecture} ${Version}"
    try:
        shown = subprocess.run(["dpkg-deb", fields, "--show", path.absolute()], capture_output=True)
    except FileNotFoundError:
        raise OSError("--deb needs dpkg-deb; use Ubuntu, as NVIDIA's tools do") from None
    if not (found := re.fullmatch(r"([a-z0-9+.-]+) (\S+) (\S+)", os.fsdecode(shown.stdout))):
        raise ValueError(f"{path} is damaged or is no Debian package; download it again")
    name, architecture, version = found.groups()
    if architecture not in ("arm64", "all"):
        raise ValueError(f"{path} is for {architecture}; download the package for arm64")
    if name == NVIDIA_PLUGINS and version.partition("-")[0] != (release := l4t_release(rootfs)):
        raise ValueError(f"{path} has version {version}; download the one for L4T {release}")
    return Package(path, name)


def argus_gap(rootfs: Path, packages: Sequence[Package]) -> str | None:
    """What an Argus camera would lack after the first boot, and the remedy."""
    staged = {package.name for package in packages}
    missing = [
        name
        for name, file in ARGUS_NEEDS.items()
        if name not in staged and not os.path.lexists(rootfs / file)
    ]
    if not missing:
        return None
    hint = ", which NVIDIA's SDK Manager saves in ~/Downloads/nvidia/sdkm_downloads"
    files = " ".join(f"--deb {name}_*_arm64.deb" for name in reversed(missing))
    remedy = f"add {files}{hint if NVIDIA_PLUGINS in missing else ''}"
    return f"the file system lacks {' and '.join(missing)}; {remedy}"


def check_libuvc(bundle: Bundle, rootfs: Path, packages: Sequence[Package]) -> None:
    has_it = os.path.lexists(rootfs / LIBUVC) or any(it.name == "libuvc0" for it in packages)
    if not has_it and any(camera.kind == "uvc" for camera in _cameras(bundle)):
        raise ValueError(
            "the settings name a uvc: camera, but the file system lacks libuvc0; add --deb "
            "libuvc0_*_arm64.deb, which `apt download libuvc0` fetches on any Jetson"
        )


def uses_argus(bundle: Bundle) -> bool:
    return any(
        camera.kind == "argus" or (camera.kind == "gst" and "nvarguscamerasrc" in camera.target)
        for camera in _cameras(bundle)
    )


def _cameras(bundle: Bundle) -> list[CameraSettings]:
    from edge.daemon.settings import load_settings

    config = bundle.folder / "settings/gazed.toml"
    return list(load_settings(config).cameras.named.values()) if config.exists() else []
