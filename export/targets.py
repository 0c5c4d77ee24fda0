"""The systems that a bundle can be made for."""

import platform
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Target:
    name: str
    machine: str
    python: str
    glibc_minor: int
    l4t: tuple[int, ...] = ()  # major releases; none means that JetPack is not needed
    pins: tuple[str, ...] = ()


TARGETS = {
    # JetPack 6's own Python packages are built against numpy 1.
    "6": Target(
        "JetPack 6",
        "aarch64",
        "3.10",
        35,
        (36,),
        ("numpy==1.26.4", "opencv-python-headless==4.11.0.86", "onnxruntime==1.23.2"),
    ),
    "7": Target("JetPack 7", "aarch64", "3.12", 39, (38, 39)),
    "none": Target(
        "a machine like the one that made it",
        platform.machine(),
        ".".join(platform.python_version_tuple()[:2]),
        int(platform.libc_ver()[1].partition(".")[2] or 0),
    ),
}


def target_of(facts: dict[str, Any]) -> Target:
    """The one for a system that the installer has described."""
    if facts["l4t"] is None:
        return TARGETS["none"]
    for target in TARGETS.values():
        if facts["l4t"] in target.l4t:
            return target
    raise ValueError(f"L4T R{facts['l4t']} is not supported; install JetPack 6 or 7")
