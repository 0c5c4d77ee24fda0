"""What `convert` and `report` say about a recording's surfaces."""

import logging
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from calibration.surface import Surface
from edge.calibrating.surfaces import load_surfaces
from edge.files.tables import as_text
from edge.recording import charts
from edge.recording.areas import Dwell, dwell_in, find_trials, read_areas
from edge.recording.contents import Recording
from edge.recording.surfaces import RecordedSurfaces

GAZE, FIXATIONS, DWELL = "surface_gaze.csv", "surface_fixations.csv", "dwell.csv"
MAX_LISTED = 200
Rows = Iterator[Iterable[Any]]

log = logging.getLogger(__name__)


class Study:
    """The files are checked at once, and the samples are read when a result is first asked for."""

    def __init__(
        self, recording: Recording, surfaces: Path | None = None, areas: Path | None = None
    ) -> None:
        self._recording = recording
        self._found = RecordedSurfaces(recording, load_surfaces(surfaces) if surfaces else None)
        if areas and not self._found.surfaces:
            raise ValueError(
                f"{recording.folder} was recorded with no surfaces for the areas to lie on; "
                "name them with --surfaces FILE"
            )
        self._areas = read_areas(areas, self._found.surfaces) if areas else []

    def tables(self) -> dict[str, Rows]:
        """By the file's name. There are none without surfaces."""
        tables = {GAZE: self._gaze_rows(), FIXATIONS: self._fixation_rows()}
        tables |= {DWELL: self._dwell_rows(as_text)} if self._areas else {}
        return tables if self._found.surfaces else {}

    def html(self) -> str:
        if not (surfaces := self._found.surfaces.values()):
            return ""
        maps = "".join(f"<section>{self._heat_map(surface)}</section>" for surface in surfaces)
        text = f'<h2>Surfaces</h2><div class="columns">{maps}</div>'
        if self._areas:
            header, *rows = (tuple(map(str, row)) for row in self._dwell_rows(str))
            text += f"<details><summary>Areas of interest ({len(rows):,})</summary>"
            if len(rows) > MAX_LISTED:
                text += f"<p>The first {MAX_LISTED}; <code>gazed convert</code> writes all.</p>"
            text += f"{charts.table(rows[:MAX_LISTED], header)}</details>"
        return text

    @cached_property
    def _gaze(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Every sample's time, and for each surface rows of a sample's index, x, y and inside."""
        times_ns, rows = array("q"), {name: array("d") for name in self._found.surfaces}
        for index, sample in enumerate(self._found.mapping(self._recording.samples_in_scene())):
            times_ns.append(sample.capture_ns)
            for spot in sample.surfaces:
                rows[spot.name].extend((index, spot.x, spot.y, spot.inside))
        return np.array(times_ns), {name: np.reshape(it, (-1, 4)) for name, it in rows.items()}

    def _fixations(self) -> list[Any]:
        times_ns, _ = self._gaze  # they are found on the way
        return self._found.fixations if len(times_ns) else []

    def _time(self, time_ns: int) -> str:
        return f"{self._recording.seconds(time_ns):.6f}"

    def _gaze_rows(self) -> Rows:
        yield "time_s", "surface", "x", "y", "inside"
        times_ns, positions = self._gaze
        for name, rows in positions.items():
            for index, x, y, inside in rows:
                yield self._time(times_ns[int(index)]), name, f"{x:.6g}", f"{y:.6g}", int(inside)

    def _fixation_rows(self) -> Rows:
        yield "time_s", "duration_ms", "surface", "x", "y", "inside"
        for name, it in self._fixations():
            width, height = self._found.surfaces[name].size
            timing = self._time(it.onset_ns), f"{it.duration_ns / 1e6:.3f}"
            inside = 0 <= it.x <= width and 0 <= it.y <= height
            yield *timing, name, f"{it.x:.6g}", f"{it.y:.6g}", int(inside)

    def _dwell_rows(self, cell: Callable[[str], str]) -> Rows:
        yield "number", "trial", "time_s", "surface", "area", *Dwell._fields, "tracked"
        (times_ns, positions), start_ns = self._gaze, self._recording.start_ns
        end_ns = int(times_ns.max(initial=start_ns))
        trials = find_trials(self._recording.annotations(), start_ns, end_ns)
        if absent := {it.trial for it in self._areas} - {"", *(it.name for it in trials)}:
            log.warning("No annotation starts these trials: %s", ", ".join(sorted(absent)))
        on = {name: [it for of, it in self._fixations() if of == name] for name in positions}
        for number, trial in enumerate(trials, 1):
            during = (times_ns >= trial.start_ns) & (times_ns < trial.end_ns)
            placed = {name: during[it[:, 0].astype(int)].sum() for name, it in positions.items()}
            for area in self._areas:
                if area.trial in ("", trial.name):
                    dwell_ms, count, first_ms = dwell_in(area, trial, on[area.surface])
                    yield (
                        *(number, cell(trial.name), self._time(trial.start_ns)),
                        *(area.surface, cell(area.name), f"{dwell_ms:.1f}", count),
                        "" if first_ms is None else f"{first_ms:.1f}",
                        f"{placed[area.surface] / max(during.sum(), 1):.3f}",
                    )

    def _heat_map(self, surface: Surface) -> str:
        times_ns, positions = self._gaze
        rows, size = positions[surface.name], surface.size
        title = f"<h3>{escape(surface.name)}, {size[0]:g}×{size[1]:g} {surface.unit}</h3>"
        if not len(rows):
            return f"{title}<p>It was never seen while there was gaze.</p>"
        areas = [area for area in self._areas if area.surface == surface.name]
        outlines = [outline for area in areas for outline in area.outlines]
        return (
            f"{title}{charts.heat_image(rows[:, 1:3], size, outlines)}"
            f"<p>Brighter is longer. {len(rows) / len(times_ns):.1%} of samples have a position, "
            f"and {rows[:, 3].mean():.1%} of those lie on the surface.</p>"
        )
