"""What `gazed process` is asked to do with each recording."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Request:
    calibration: Path | None = None
    recalibrate: bool = False
    points: Path | None = None
    between_s: tuple[float, float] | None = None  # only references from this span count
    intrinsics: Path | None = None
    fov_deg: float | None = None
    tolerance_deg: float | None = None
    models: Path | None = None
    backend: str = "auto"
    face_detector: Path | None = None

    def identity(self) -> dict[str, Any]:
        """As plain JSON, with each file by its content. The models are known otherwise."""
        return {
            name: _checksum(it) if isinstance(it, Path) else list(it) if type(it) is tuple else it
            for name, it in vars(self).items()
            if it and name not in ("models", "backend")
        }


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
