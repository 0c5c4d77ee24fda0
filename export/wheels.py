"""gazed and everything that it needs, as wheels for another machine."""

import base64
import hashlib
import importlib.metadata
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tqdm import tqdm

import edge
from export.targets import Target

PACKAGES = ("benchmarks", "calibration", "edge", "export", "firmware_bridge", "training")
PYCUDA = "pycuda>=2025.1.2"  # the first that compiles against CUDA 13
PYCUDA_NEEDS = ("mako", "platformdirs", "pytools", "setuptools", "wheel")


def write_own_wheel(folder: Path) -> Path:
    """Packs the running copy, so that no source checkout is needed and both ends run the same."""
    root, installed = Path(edge.__file__).parents[1], importlib.metadata.distribution("gazed")
    files = {
        path.relative_to(root).as_posix(): path.read_bytes()
        for package in PACKAGES
        for path in sorted((root / package).rglob("*"))
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }
    info = f"gazed-{edge.__version__}.dist-info"
    about = [f"{key}: {installed.metadata[key]}" for key in ("Name", "Summary", "Requires-Python")]
    needs = [f"Requires-Dist: {requirement}" for requirement in installed.requires or ()]
    for name, lines in {
        "METADATA": ["Metadata-Version: 2.1", f"Version: {edge.__version__}", *about, *needs],
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", "gazed = edge.cli:main"],
    }.items():
        files[f"{info}/{name}"] = "\n".join([*lines, ""]).encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"gazed-{edge.__version__}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():  # ZipInfo's fixed date gives equal code equal bytes
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return wheel


def download_dependencies(bundle: Path, target: Target) -> None:
    """Fills `wheels`, which already holds gazed's, and puts pycuda's source into `sources`."""
    bundle = bundle.absolute()
    wheels = bundle / "wheels"
    glibcs = [f"_2_{minor}" for minor in range(target.glibc_minor, 16, -1)] + ["2014"]
    options = ["--only-binary=:all:", f"--python-version={target.python}", f"--dest={wheels}"]
    options += [f"--platform=manylinux{glibc}_{target.machine}" for glibc in glibcs]
    wanted = ["pip", *target.pins, *(PYCUDA_NEEDS if target.l4t else ())]
    with tqdm(desc="Fetching wheels", unit=" files", disable=None) as progress:
        # pip reads conditions such as `python_version < "3.11"` for this machine, not the target.
        while missing := sorted(missing_requirements(wheels, target) - set(wanted)):
            wanted += missing
            earlier = set(wheels.iterdir())
            _download([*options, *wanted], target, progress)
            for wheel in set(wheels.iterdir()) - earlier:  # this round may have changed a version
                for replaced in earlier & set(wheels.glob(f"{wheel.name.partition('-')[0]}-*")):
                    replaced.unlink()
        if target.l4t:
            source = ["--no-deps", "--no-binary=pycuda", f"--dest={bundle / 'sources'}", PYCUDA]
            _download(source, target, progress)


def missing_requirements(wheels: Path, target: Target) -> set[str]:
    """What the wheels in a folder need on the target, and do not find there."""
    held = [next(iter(importlib.metadata.distributions(path=[str(w)]))) for w in wheels.iterdir()]
    versions = {canonicalize_name(each.name): each.version for each in held}
    environment = {
        "python_version": target.python,
        "python_full_version": f"{target.python}.0",
        "platform_machine": target.machine,
        "platform_system": "Linux",
        "sys_platform": "linux",
    }
    missing = set()
    for each in held:
        extras = ("plots", "pupil", "lsl") if each.name == "gazed" else ("",)
        for need in map(Requirement, each.requires or ()):
            marker, version = need.marker, versions.get(canonicalize_name(need.name))
            applies = not marker or any(
                marker.evaluate({**environment, "extra": x}) for x in extras
            )
            if applies and not (version and need.specifier.contains(version, prereleases=True)):
                missing.add(f"{need.name}{need.specifier}")
    return missing


def _download(arguments: list[str], target: Target, progress: tqdm) -> None:
    command = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", *arguments]
    lines = []
    # Not in the working folder, from which `python -m` would import.
    with subprocess.Popen(
        command, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as pip:
        for line in pip.stdout or ():
            lines.append(line.strip())
            progress.update(line.startswith("Collecting"))
    if pip.returncode:
        cause = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise OSError(
            f"pip cannot fetch the packages for {target.name} ({cause}); "
            "making a bundle needs pip and a connection to PyPI"
        )


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
