"""Areas of interest, trials, and how long and how soon the one was looked at in the other."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from calibration.surface import SQUARE, Surface
from edge.core.notices import Event
from edge.files.tables import Table, read_table
from edge.recording.layout import MALFORMED, StoredNotice, finite

_TRIAL = re.compile(r"trial(?![a-z])[\s_:-]*(?:start\b\s*)?(.*)", re.IGNORECASE | re.DOTALL)
_END = re.compile(r"(.*[\s_])?end|end\s.*", re.IGNORECASE)


@dataclass(frozen=True)
class Area:
    name: str
    surface: str
    trial: str  # empty for an area that is in every trial
    outlines: tuple[np.ndarray, ...]  # of (n, 2) corners, in the surface's units

    def holds(self, fixation: Event) -> bool:
        point = fixation.x or 0.0, fixation.y or 0.0
        return any(cv2.pointPolygonTest(it, point, False) >= 0 for it in self.outlines)


class Trial(NamedTuple):
    name: str
    start_ns: int
    end_ns: int


class Dwell(NamedTuple):
    dwell_ms: float
    fixations: int
    first_fixation_ms: float | None


def dwell_in(area: Area, trial: Trial, fixations: Iterable[Event]) -> Dwell:
    """A fixation that reaches over the trial's start or end counts with its part inside."""
    spans = [
        (max(it.onset_ns, trial.start_ns), min(it.onset_ns + it.duration_ns, trial.end_ns))
        for it in fixations
        if it.onset_ns < trial.end_ns and it.onset_ns + it.duration_ns > trial.start_ns
        if area.holds(it)
    ]
    first_ms = (min(spans)[0] - trial.start_ns) / 1e6 if spans else None
    return Dwell(sum(end - start for start, end in spans) / 1e6, len(spans), first_ms)


def find_trials(annotations: Iterable[StoredNotice], start_ns: int, end_ns: int) -> list[Trial]:
    """`trial NAME` lasts for its duration, or else until the next or `trial end`.

    A recording with none is one trial.
    """
    trials, until_ns = [], end_ns
    for note in sorted(annotations, key=lambda note: note.time_ns)[::-1]:
        if match := _TRIAL.fullmatch(str(note.details.get("label")).strip()):
            with suppress(*MALFORMED):
                if (lasts_s := finite(note.details["duration_s"])) > 0:
                    until_ns = min(note.time_ns + round(lasts_s * 1e9), end_ns)
            if not _END.fullmatch(match[1]):
                trials.append(Trial(match[1], note.time_ns, max(until_ns, note.time_ns)))
            until_ns = note.time_ns
    return trials[::-1] or [Trial("", start_ns, end_ns)]


def read_areas(path: Path, surfaces: Mapping[str, Surface]) -> list[Area]:
    """A row is a rectangle or, without a width and height, one corner of a polygon."""
    table = read_table(path, ("name", "x", "y"))
    points = np.column_stack([table.numbers("x"), table.numbers("y")])
    sizes = np.column_stack([table.numbers(side, blanks=True) for side in ("width", "height")])
    rows_of = defaultdict(list)
    keys = zip(table.texts("name"), _surfaces(table, surfaces), table.texts("trial"), strict=True)
    for row, key in enumerate(keys):
        if not key[0]:
            raise table.error(row, "name", "is empty; give every corner its area's name")
        if not (np.isnan(sizes[row]).all() or (sizes[row] > 0).all()):
            side = "height" if sizes[row, 0] > 0 else "width"
            raise table.error(row, side, "is not above 0; a rectangle needs a width and a height")
        rows_of[key].append(row)

    areas = []
    for (name, surface, trial), rows in rows_of.items():
        outlines = [points[row] + SQUARE * sizes[row] for row in rows if sizes[row, 0] > 0]
        if corners := [row for row in rows if not sizes[row, 0] > 0]:
            if len(corners) < 3:
                problem = "needs a width and a height, or three corners or more"
                raise table.error(corners[0], "name", problem)
            outlines.append(points[corners])
        _check_on(surfaces[surface], np.concatenate(outlines), table, rows[0])
        areas.append(Area(name, surface, trial, tuple(it.astype(np.float32) for it in outlines)))
    return areas


def _surfaces(table: Table, surfaces: Mapping[str, Surface]) -> Sequence[str]:
    only = next(iter(surfaces)) if len(surfaces) == 1 else ""
    any_case = {name.lower(): name for name in surfaces}
    names = [it or only for it in table.texts("surface")]
    names = [it if it in surfaces else any_case.get(it.lower(), "") for it in names]
    if "" in names:
        raise table.error(names.index(""), "surface", f"is not one of {', '.join(surfaces)}")
    return names


def _check_on(surface: Surface, corners: np.ndarray, table: Table, row: int) -> None:
    """An area in other units would only ever count nothing."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    in_fractions = high.max() <= 1 and min(surface.size) > 10
    if in_fractions or (high <= 0).any() or (low >= surface.size).any():
        size = "{:g}×{:g}".format(*surface.size)
        problem = f"is not on {surface.name}; give it in {surface.unit}, within {size}"
        raise table.error(row, "name", problem)
