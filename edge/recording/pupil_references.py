"""Where Pupil's own calibrations saw their marker, as Capture and Player store it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calibration.stored import Size
from edge.recording.layout import MALFORMED
from edge.recording.pupil_files import DataFile, Datum, first_data, read_stored, with_data
from edge.recording.pupil_terms import EYE_OF_ID, USABLE_CONFIDENCE, px_from_norm
from firmware_bridge.sample import Eye

NOTIFICATIONS, PLAYERS_POINTS = "notify.pldata", "offline_data/reference_locations.msgpack"
PUPILS, FIRST_DATA = "pupil.pldata", 2000


class StoredPoints(NamedTuple):
    """Times are seconds on Pupil's clock. Capture also keeps the pupils that it found meanwhile."""

    rows: np.ndarray  # time, x, y
    pupils: dict[Eye, np.ndarray]  # time, x, y, confidence
    eye_sizes: dict[Eye, Size]
    eyeballs: dict[Eye, np.ndarray]  # centres, in shares of the eye image


def players_points(folder: Path) -> Iterator[StoredPoints]:
    """Those that Player has detected, or that a person has clicked there."""
    for path in with_data(folder / PLAYERS_POINTS):
        try:
            rows = [(time_s, x, y) for (x, y), _, time_s, *_ in read_stored(path)]
            yield StoredPoints(_table(rows, 3), {}, {}, {})
        except MALFORMED as error:
            raise ValueError(f"{path} is damaged ({error}); delete it, or copy it again") from error


def captures_points(folder: Path, scene_size: Size) -> Iterator[StoredPoints]:
    """Of each calibration during the recording, and of the last one before it."""
    for path in with_data(folder / NOTIFICATIONS):
        file = DataFile(path)
        for _, notification in file.in_order(file.times_ns):
            try:
                data = notification.get("calib_data", notification)  # as before Capture 2.0
                if references := data.get("ref_list"):
                    yield _points(references, data.get("pupil_list") or (), scene_size)
            except MALFORMED as error:
                file.complain(error)


def first_eyeballs(folder: Path) -> dict[Eye, np.ndarray]:
    """Where Capture's eye model had each eye as the recording began."""
    with suppress(OSError, *MALFORMED):
        return _eyeballs(first_data(folder / PUPILS, FIRST_DATA))
    return {}


def _eyeballs(pupils: list[Datum]) -> dict[Eye, np.ndarray]:
    found: dict[Eye, list[np.ndarray]] = {}
    for datum in filter(lambda it: "projected_sphere" in it, pupils):
        (x, y), (across, up) = datum["ellipse"]["center"], datum["norm_pos"]
        if x and y and datum["confidence"] >= USABLE_CONFIDENCE:
            centre = np.multiply(datum["projected_sphere"]["center"], (across / x, (1 - up) / y))
            found.setdefault(EYE_OF_ID[datum["id"]], []).append(centre)
    return {eye: np.median(centres, axis=0) for eye, centres in found.items()}


def _points(references: list[Datum], pupils: Any, scene_size: Size) -> StoredPoints:
    rows = [(it["timestamp"], *px_from_norm(it["norm_pos"], scene_size)) for it in references]
    points = StoredPoints(_table(rows, 3), {}, {}, _eyeballs(pupils))
    for id_, eye in EYE_OF_ID.items():
        own = [it for it in pupils if it["id"] == id_]
        # A 3D datum's ellipse is where the eye model expects the pupil, not where it was seen.
        own = [it for it in own if str(it.get("method")).startswith("2d")] or own
        table = _table(
            [
                (p["timestamp"], *p["ellipse"]["center"], p["confidence"], *p["norm_pos"])
                for p in own
            ],
            6,
        )
        if len(sure := table[(table[:, 3] >= USABLE_CONFIDENCE) & (table[:, 4:] % 1).all(axis=1)]):
            width, height = np.median(sure[:, 1:3] / (sure[:, 4:] * (1, -1) + (0, 1)), axis=0)
            points.pupils[eye], points.eye_sizes[eye] = table[:, :4], (round(width), round(height))
    return points


def _table(rows: list[Any], columns: int) -> np.ndarray:
    """In order of time, with one row for each instant."""
    table = np.array(rows, float).reshape(-1, columns)
    table = table[np.isfinite(table).all(axis=1)]
    return table[np.unique(table[:, 0], return_index=True)[1]]
