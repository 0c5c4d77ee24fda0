"""What the wearer looked at, from each place where a recording may hold it."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.pairing import Trace
from calibration.stored import Size
from edge.calibrating.circles import CircleFinder
from edge.calibrating.files import MAX_POSITION_PX
from edge.calibrating.markers import MarkerFinder
from edge.files.journal import Journal
from edge.files.tables import read_table
from edge.recording.contents import Recording
from edge.recording.processed import pupil_folder_of
from edge.recording.pupil_references import StoredPoints, captures_points, players_points

OUR_MARKER, CIRCLE = "gazed's marker", "Pupil's circular marker"
MAX_GAP_S, MAX_BOUT_S = 4.0, 40.0
SPARSE_S = 0.25  # points that lie further apart are single looks, and no marker's path
LOOK_S = 0.2  # around such a point, unless its file says
# A whole frame is slow to search, so that is done less often once a marker has long been absent.
SEARCH_S, IDLE_SEARCH_S = 0.09, 0.4
SAVE_EVERY_S = 2.0

Span = tuple[float, float]


@dataclass(frozen=True)
class Bout:
    """References that may make one calibration. Times are seconds in the recording."""

    origin: str
    rows: np.ndarray  # time, x, y, and then a marker's corners
    ends_s: np.ndarray | None = None  # of single looks, which begin at their rows' times
    stored: StoredPoints | None = None  # with its pupils, if no video shows that time
    only_checks: bool = False  # the wearer may not have been looking

    @property
    def span_s(self) -> Span:
        return self.rows[0, 0], (self.rows[:, 0] if self.ends_s is None else self.ends_s).max()

    @property
    def marker(self) -> Trace:
        return Trace(self.rows[:, 0], self.rows[:, 1:3], np.ones(len(self.rows)))

    def within(self, first_s: float, last_s: float) -> "Bout":
        kept = (self.rows[:, 0] >= first_s) & (self.rows[:, 0] < last_s)
        ends_s = None if self.ends_s is None else self.ends_s[kept]
        return replace(self, rows=self.rows[kept], ends_s=ends_s)


def in_a_file(path: Path, recording: Recording, sittings: Iterable[Span]) -> list[Bout]:
    table = read_table(path, names := ("time_s", "target_x", "target_y"))
    rows = np.column_stack([table.numbers(name) for name in names])
    times_ns = (ns for it in recording.cameras for ns, _ in recording.numbered_frames(it))
    end_s = recording.seconds(max(times_ns, default=recording.start_ns))
    if (wrong := (rows[:, 0] < -LOOK_S) | (rows[:, 0] > end_s)).any():
        problem = f"is not in the recording; give seconds from its start, up to {end_s:.1f}"
        raise table.error(int(wrong.argmax()), "time_s", problem)
    if (far := (abs(rows) > MAX_POSITION_PX).any(axis=1)).any():
        raise table.error(int(far.argmax()), "target_x", "or target_y is far too large")
    if abs(rows[:, 1:]).max() <= 1:
        raise ValueError(f"{path} gives targets from 0 to 1; give them in the scene's pixels")
    order = np.unique(rows[:, 0], return_index=True)[1]
    origin = f"the points in {path.name}"
    if "duration_s" not in table:
        return _cut(_path_or_looks(origin, rows[order]), sittings)
    durations_s = table.numbers("duration_s")
    if (wrong := (durations_s <= 0) | (durations_s > end_s)).any():
        problem = f"is not between 0 and the recording's {end_s:.1f} s"
        raise table.error(int(wrong.argmax()), "duration_s", problem)
    return _cut(Bout(origin, rows[order], (rows[:, 0] + durations_s)[order]), sittings)


def stored_by_player(recording: Recording, span_s: Span) -> list[Bout]:
    bouts: list[Bout] = []
    if pupil := pupil_folder_of(recording):
        for points in players_points(pupil.folder):
            rows = np.c_[pupil.seconds_of_stored(points.rows[:, 0]), points.rows[:, 1:]]
            rows = rows[(rows[:, 0] >= span_s[0]) & (rows[:, 0] <= span_s[1])]
            whole = _path_or_looks("Pupil Player's reference points", rows)
            sightings = ((whole.origin, *row) for row in rows.tolist())
            bouts += _bouts(sightings, ()) if whole.ends_s is None else [whole]
    return bouts


def stored_by_capture(
    recording: Recording, span_s: Span, scene_size: Size | None
) -> tuple[list[Bout], list[Bout]]:
    """Those of calibrations within the span, and that of the last one before the recording."""
    filmed: list[Bout] = []
    earlier: list[Bout] = []
    if pupil := pupil_folder_of(recording):
        for points in captures_points(pupil.folder, scene_size or pupil.scene_size):
            origin, stored_s = "Pupil Capture's reference points", points.rows[:, 0]
            rows = np.c_[pupil.seconds_of_stored(stored_s), points.rows[:, 1:]]
            if len(rows) and np.median(rows[:, 0]) < 0:
                earlier.append(Bout(origin, points.rows, stored=points))
            else:
                filmed += _cut(_path_or_looks(origin, rows), [span_s])
    return filmed, earlier[-1:]


def in_the_scene(
    recording: Recording, span_s: Span, edges_s: Sequence[float], journal: Path
) -> Iterator[Bout]:
    """No bout reaches across one of the edges. The journal spares a second search."""
    if "scene" in recording.cameras:
        with closing(Journal(journal)) as kept:
            yield from _bouts(_sightings(recording, span_s, kept), sorted(edges_s))


def _sightings(recording: Recording, span_s: Span, journal: Journal) -> Iterator[Sequence[Any]]:
    """The marker's kind, and then a row of a bout. Each batch begins with how far the search is."""
    saved_s = -math.inf
    for saved_s, *found in journal.batches():  # noqa: B007
        yield from found
    journal.drop_unread()
    if saved_s == math.inf:
        return
    finders = [(OUR_MARKER, MarkerFinder()), (CIRCLE, CircleFinder())]
    first_s, due_s, seen_s, found = max(span_s[0], saved_s + 1e-9), -math.inf, saved_s, []
    with recording.footage("scene", packed=True) as shots:
        for shot in tqdm(shots, "Markers", shots.count, unit="frame", disable=None, leave=False):
            if (time_s := shot.time_s or 0.0) > span_s[1]:
                break
            if time_s < max(first_s, due_s) or (pixels := shot.unpacked().pixels) is None:
                continue
            due_s = time_s + (SEARCH_S if time_s - seen_s < MAX_GAP_S else IDLE_SEARCH_S)
            for kind, finder in finders if pixels.shape[::-1] == recording.scene_size else ():
                if centre_px := finder.find(pixels):
                    found.append((kind, time_s, *centre_px, *np.array(finder.corners).flat))
                    yield found[-1]
                    finders.sort(key=lambda it: it[1].corners is None)
                    due_s, seen_s = time_s + 1e-9, time_s
                    break
            if time_s - saved_s > SAVE_EVERY_S:
                journal.append([saved_s := time_s, *found])
                found = []
    journal.append([math.inf, *found])


def _bouts(sightings: Iterable[Sequence[Any]], edges_s: Sequence[float]) -> Iterator[Bout]:
    origin, rows = "", list[Any]()
    for kind, *row in sightings:
        if rows and (
            kind != origin
            or row[0] - rows[-1][0] > MAX_GAP_S
            or row[0] - rows[0][0] > MAX_BOUT_S
            or bisect_right(edges_s, row[0]) != bisect_right(edges_s, rows[0][0])
        ):
            yield Bout(origin, np.array(rows))
            rows = []
        origin = kind
        rows.append(row)
    if rows:
        yield Bout(origin, np.array(rows))


def _path_or_looks(origin: str, rows: np.ndarray) -> Bout:
    if len(rows) > 1 and np.median(np.diff(rows[:, 0])) > SPARSE_S:
        return Bout(origin, rows - (LOOK_S / 2, 0, 0), rows[:, 0] + LOOK_S / 2)
    return Bout(origin, rows)


def _cut(bout: Bout, spans_s: Iterable[Span]) -> list[Bout]:
    return [part for span_s in spans_s if len((part := bout.within(*span_s)).rows)]
