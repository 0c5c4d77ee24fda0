"""The bundle as a file: a tar archive with `bundle.json`, checksums and the installer on top."""

import json
import shutil
import tarfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from edge import __version__
from edge.files.atomic import replacing
from export.device import install
from export.targets import Target

FORMAT_VERSION = 1
DEVICE = Path(install.__file__).parent
MAX_BYTES = 8 << 30
MAX_FILES = 10_000


@dataclass(frozen=True)
class Bundle:
    """Unpacked, with every checksum verified."""

    folder: Path
    release: str
    target: dict[str, Any]


def seal(folder: Path, target: Target) -> Bundle:
    """Adds the installer, the units and the checksums to the wheels, models and settings."""
    (folder / "system").mkdir()
    for path in [*DEVICE.glob("*.service"), *DEVICE.glob("*.rules")]:
        shutil.copy(path, folder / "system")
    shutil.copy(DEVICE / "install.py", folder)
    about = {"format_version": FORMAT_VERSION, "version": __version__, "target": asdict(target)}
    (folder / "bundle.json").write_text(json.dumps(about, indent=2) + "\n")
    (folder / install.CHECKSUMS).write_text(install.checksums(folder), encoding="utf-8")
    return Bundle(folder, install.release_name(folder), asdict(target))


def pack(bundle: Bundle, out: Path) -> None:
    compress = out.suffix in (".gz", ".tgz")
    with replacing(out) as scratch, scratch.open("wb") as file:
        if scratch.is_file() and (bundle.folder / "settings").exists():
            scratch.chmod(0o600)  # settings may hold a token or a camera's password
        with tarfile.open(fileobj=file, mode="w|gz" if compress else "w|") as archive:
            for path in sorted(filter(Path.is_file, bundle.folder.rglob("*"))):
                entry = tarfile.TarInfo(path.relative_to(bundle.folder).as_posix())
                entry.size, entry.mtime = path.stat().st_size, int(path.stat().st_mtime)
                with path.open("rb") as content:
                    archive.addfile(entry, content)


def unpack(path: Path, folder: Path) -> Bundle:
    try:
        _extract(path, folder)
        about = json.loads((folder / "bundle.json").read_bytes())
        version, target = about["format_version"], about["target"]
    except (tarfile.TarError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged or is no bundle ({str(error).splitlines()[0]}); "
            "make one with `gazed bundle`"
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade gazed to read it")
    return Bundle(folder, install.release_name(folder), target)


def _extract(path: Path, folder: Path) -> None:
    total_bytes = 0
    with tarfile.open(path) as archive:
        for count, entry in enumerate(archive):
            name, total_bytes = PurePosixPath(entry.name), total_bytes + entry.size
            if total_bytes > MAX_BYTES or count >= MAX_FILES:
                raise ValueError(f"it holds over {MAX_BYTES >> 30} GiB or {MAX_FILES} files")
            if entry.isdir():
                continue
            content = archive.extractfile(entry) if entry.isfile() else None
            if content is None or name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{name} is not a plain file inside it")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)
    if not all((folder / name).is_file() for name in ("bundle.json", install.CHECKSUMS)):
        raise ValueError(f"it lacks bundle.json or {install.CHECKSUMS}")
