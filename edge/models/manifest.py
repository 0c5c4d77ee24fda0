"""A folder of models: `manifest.json`, and one ONNX file for each role that its method has."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from edge.files.atomic import write_atomically

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
NAMING_SHARE = 0.9  # of each network's weights, for a folder to be called INT8
MIXED = "mixed"  # the precision of one that has fewer
EYE_MODELS = Path(__file__).parent / "eye"
FACE_MODELS = Path(__file__).parent / "face"


@dataclass(frozen=True)
class Manifest:
    method: str  # decides which tracker runs the networks
    precision: str
    sha256: dict[str, str]  # by role; the file is ROLE.onnx
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named = isinstance(self.method, str) and isinstance(self.precision, str)
        if not (named and isinstance(self.sha256, dict) and self.sha256):
            raise ValueError("it must name a method, a precision and the networks")


def network_path(folder: Path, role: str) -> Path:
    return folder / f"{role}.onnx"


def write_manifest(
    folder: Path, method: str, roles: list[str], precision: str, provenance: dict[str, Any]
) -> None:
    sha256 = {role: _digest(network_path(folder, role)) for role in roles}
    fields = asdict(_truly_named(Manifest(method, precision, sha256, provenance), folder))
    text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2)
    write_atomically(folder / MANIFEST, text + "\n")


def read_manifest(folder: Path) -> Manifest:
    """Also checks that every network is the one that the manifest lists."""
    path = folder / MANIFEST
    if not path.is_file():
        raise ValueError(
            f"{folder} has no {MANIFEST}; name a folder made by `gazed train` or `gazed export`"
        )
    try:
        fields = json.loads(path.read_bytes())
        version = fields.pop("format_version")
        manifest = Manifest(**fields) if version == FORMAT_VERSION else None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error}); train or export it again") from error
    if manifest is None:
        raise ValueError(f"{path} has format version {version}; upgrade gazed to read it")
    for role, expected in manifest.sha256.items():
        if _digest(network := network_path(folder, role)) != expected:
            raise ValueError(f"{network} does not match its checksum; train or export it again")
    return _truly_named(manifest, folder)


def _truly_named(manifest: Manifest, folder: Path) -> Manifest:
    """The networks decide, since gazed 0.3.0 wrote "int8" however few layers were."""
    if manifest.precision != "int8":
        return manifest
    from edge.models.graph import weight_share  # protobuf, which the side process does without

    shares = (weight_share(network_path(folder, role), "int8") for role in manifest.sha256)
    return manifest if min(shares) >= NAMING_SHARE else replace(manifest, precision=MIXED)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
