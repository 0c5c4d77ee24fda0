"""Calibration, lens, pair and target files."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgpack
import numpy as np
from pydantic import BaseModel, ValidationError

from calibration.lens import Lens, same_shape
from calibration.model import CALIBRATION_VERSION, FORMAT_VERSION, Calibration, Eye
from calibration.pairs import Pairs
from calibration.stored import Size
from edge.calibrating.lens_formats import in_our_names, parse_npz, parse_storage
from edge.core.errors import without_password
from edge.files.atomic import write_atomically
from edge.files.tables import Table, read_table
from firmware_bridge.sample import EYES

MAX_BYTES = 1 << 20
MAX_POSITION_PX = 1e6
MOST_OUTSIDE = 0.1  # of the pupils; a detector may place a few beyond the edge
_LENS_PARSERS = {".npz": parse_npz} | dict.fromkeys((".yaml", ".yml", ".xml"), parse_storage)

Model = TypeVar("Model", bound=BaseModel)


def save_calibration(path: Path, calibration: Calibration) -> None:
    write_atomically(path, calibration.model_dump_json(indent=1) + "\n")


def load_calibration(path: Path) -> Calibration:
    trouble = "is damaged or is not a calibration ({}); calibrate again"
    fields = _read(path, _parse_json, trouble, CALIBRATION_VERSION)
    if "format_version" not in fields:
        raise ValueError(f"{path} {trouble.format('no format_version')}")
    stored = _build(Calibration, fields, path, trouble)
    views = {  # 0.3.0 left some kinds of password in a camera's name
        name: view.model_copy(update={"device": without_password(view.device)})
        for name, view in stored.views.items()
    }
    return stored.model_copy(update={"views": views})


def load_stored(model: type[Model], path: Path, trouble: str) -> Model:
    """Any other JSON file of format version 1. `trouble` has a place for the cause."""
    return _build(model, _read(path, _parse_json, trouble), path, trouble)


def save_lens(path: Path, lens: Lens) -> None:
    fields = {"format_version": FORMAT_VERSION, **lens.model_dump()}
    write_atomically(path, json.dumps(fields, indent=1) + "\n")


def load_lens(path: Path, size: Size | None = None) -> Lens:
    """Rescaled to `size`, if that is given."""
    lenses = read_lenses(path, size)
    if size is None and len(lenses) > 1:
        raise ValueError(f"{path} holds {len(lenses)} resolutions; give --scene-size")
    return lens_for(lenses, size or lenses[0].resolution)


def read_lenses(path: Path, size: Size | None = None) -> list[Lens]:
    """Pupil Capture's `.intrinsics` has one for each resolution. `size` is for files with none."""
    trouble = "does not hold usable intrinsics ({}); make them with `gazed intrinsics`"
    if path.suffix.lower() == ".intrinsics":
        entries = [e for e in _read(path, msgpack.unpackb, trouble).values() if isinstance(e, dict)]
    else:
        fields = _read(path, _LENS_PARSERS.get(path.suffix.lower(), _parse_json), trouble)
        try:
            entries = [in_our_names(fields, size)]
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} {trouble.format(error)}") from None
    measured = [entry for entry in entries if entry.get("cam_type") != "dummy"]
    if not measured:
        raise ValueError(f"{path} {trouble.format('no measured lens')}")
    if not all("dist_coefs" in entry for entry in measured):  # or a misspelt one would pass as none
        raise ValueError(f"{path} {trouble.format('no dist_coefs; write [] for no distortion')}")
    lenses = [_build(Lens, entry, path, trouble) for entry in measured]
    for entry, lens in zip(measured, lenses, strict=True):
        if "cam_type" not in entry and len(lens.dist_coefs) == 4 and any(lens.dist_coefs):
            raise ValueError(
                f'{path} has four dist_coefs, as either lens may; add "cam_type": "radial" '
                'or "fisheye"'
            )
    return lenses


def check_not_a_lens(out: Path) -> None:
    with suppress(ValueError):
        if not (out.is_file() and "camera_matrix" in _read(out, _parse_json, "")):
            return
        raise FileExistsError(f"--out would overwrite the lens in {out}; choose another name")


def lens_for(lenses: list[Lens], size: Size) -> Lens:
    best = max(lenses, key=lambda one: (one.resolution == size, same_shape(one.resolution, size)))
    return best.rescaled(size)


def read_pairs(path: Path, eye_size: Size | None = None) -> dict[Eye, Pairs]:
    """Without an `eye` column all rows are the right eye's; without `confidence` all are sure."""
    table = read_table(path, ("time_s", "pupil_x", "pupil_y", "target_x", "target_y"))
    for name in () if "eye" in table else ("eye_id", "eyeid", "eye_index", "eye_side"):
        if len(set(table.texts(name))) > 1:
            raise ValueError(f"{path} seems to tell its eyes apart by {name}; name that column eye")
    words = table.choices("eye", (*EYES, "0", "1")) if "eye" in table else ["right"] * len(table)
    confidence = table.numbers("confidence", blanks=True) if "confidence" in table else 1.0
    confidence = np.nan_to_num(np.broadcast_to(confidence, len(table)))
    if (wrong := (confidence < 0) | (confidence > 1)).any():
        raise table.error(int(wrong.argmax()), "confidence", "is not between 0 and 1")
    pupil_px, target_px = _positions(table, "pupil", True), _positions(table, "target", True)
    rows = Pairs(table.numbers("time_s"), pupil_px, confidence, target_px)
    _check_in_pixels(path, pupil_px[rows.seen], eye_size)
    if not (targeted := np.isfinite(target_px).all(axis=1)).any():
        raise ValueError(f"{path} has no row with a target position")
    found = {eye: rows[targeted & np.isin(words, (eye, str(n)))] for n, eye in enumerate(EYES)}
    return {eye: pairs for eye, pairs in found.items() if pairs}


def read_targets(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Inclusive frame ranges (n, 2) and positions (n, 2), in frame order."""
    table = read_table(path, ("first_frame", "last_frame", "target_x", "target_y"))
    first, last = table.integers("first_frame"), table.integers("last_frame")
    order = first.argsort()
    previous_last = -1
    for row in order.tolist():
        if first[row] <= previous_last:
            problem = "is negative" if first[row] < 0 else "lies within another target's frames"
            raise table.error(row, "first_frame", problem)
        if (previous_last := last[row]) < first[row]:
            raise table.error(row, "last_frame", "comes before first_frame")
    return np.column_stack([first, last])[order], _positions(table, "target", False)[order]


def _check_in_pixels(path: Path, pupil_px: np.ndarray, size: Size | None) -> None:
    if len(pupil_px) and np.median(abs(pupil_px).max(axis=1)) <= 1:
        raise ValueError(f"{path} gives pupils from 0 to 1; give them in the eye image's pixels")
    if len(pupil_px) and size and (pupil_px > size).any(axis=1).mean() > MOST_OUTSIDE:
        raise ValueError(f"{path} has pupils outside {size[0]}×{size[1]}; check --eye-size")


def _positions(table: Table, prefix: str, blanks: bool) -> np.ndarray:
    columns = {name: table.numbers(name, blanks) for name in (f"{prefix}_x", f"{prefix}_y")}
    for name, values in columns.items():
        if (wrong := abs(values) > MAX_POSITION_PX).any():
            raise table.error(int(wrong.argmax()), name, "is too large for a position in pixels")
    return np.column_stack(list(columns.values()))


def _parse_json(content: bytes) -> Any:
    return json.loads(content.decode("utf-8-sig"))


def _read(
    path: Path, parse: Callable[[bytes], Any], trouble: str, newest: int = FORMAT_VERSION
) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES >> 20} MB")
        if not isinstance(fields := parse(content), dict):
            raise ValueError("no named fields")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} {trouble.format(error)}") from None
    fields = {name.lower() if isinstance(name, str) else name: v for name, v in fields.items()}
    known = range(1, newest + 1)
    if (version := fields.get("format_version", newest)) not in (*known, *map(str, known)):
        raise ValueError(f"{path} has format version {version!r}; upgrade gazed to read it")
    return fields


def _build(model: type[Model], fields: dict[str, Any], path: Path, trouble: str) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where, why = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise ValueError(f"{path} {trouble.format(f'{where}: {why}' if where else why)}") from None
