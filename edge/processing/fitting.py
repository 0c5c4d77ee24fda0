"""From one bout of references, and the eyes meanwhile, to a calibration or a check of one."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from calibration import fit
from calibration.lens import Lens, angles_deg
from calibration.mapper import is_sure
from calibration.model import Calibration, Eye, MountedCamera, Quality
from calibration.pairing import Trace, pair_traces
from calibration.pairs import Pairs
from calibration.placing import placed, square_distance_mm
from calibration.refusal import Refused, rarely_seen
from calibration.sketch import Sketch
from calibration.stored import Size
from calibration.verdict import judge
from edge.calibrating.markers import PRINTED_MM, TAG_SHARE
from edge.calibrating.remembering import (
    SKETCH_EVERY_S,
    keep_sketch,
    remembering,
    seats_in,
    sketch_of,
)
from edge.calibrating.seat import reseated
from edge.calibrating.settings import CalibrationSettings
from edge.pipeline.rig import Rig
from edge.processing.references import OUR_MARKER, Bout
from edge.sources.tracked import Seen, StoredCamera

MARGIN_S = 0.3  # for the scene camera's delay
SWEEP_DEG_S, SWEEP_STEP_S = 3.0, 0.2  # a marker that mostly moves faster than this is swept
WINDOW_S = 10.0  # a wearer may have followed the marker for only a part of a longer bout


class Eyes(NamedTuple):
    """During one bout."""

    traces: dict[Eye, Trace]
    sizes: dict[Eye, Size]
    sketches: dict[Eye, list[Sketch]]


class EyeReader:
    """Goes through the tracked frames once, so bouts must come in order."""

    def __init__(self, cameras: Mapping[StoredCamera, Iterator[Seen]]) -> None:
        self._cameras = cameras

    def during(self, bout: Bout) -> Eyes:
        if stored := bout.stored:
            traces = {eye: _trace(rows) for eye, rows in stored.pupils.items()}
            return Eyes(traces, stored.eye_sizes, {})
        eyes = Eyes({}, {}, {})
        for camera, frames in self._cameras.items():
            _gather(camera, frames, bout, eyes)
        return eyes


def _gather(camera: StoredCamera, frames: Iterator[Seen], bout: Bout, eyes: Eyes) -> None:
    (first_s, last_s), rig, sketched_s = bout.span_s, camera.rig, -math.inf
    rows: dict[Eye, list[Any]] = {eye: [] for eye in rig.eyes_seen_by(camera.name)}
    for seen in frames:
        if (time_s := (seen.time_ns - camera.start_ns) / 1e9) > last_s:
            break
        if time_s < first_s - MARGIN_S or not seen.arrival:
            continue
        frame = seen.arrival.frame
        if bout.ends_s is not None and not _looks(bout, np.array([time_s]))[1][0]:
            continue
        for eye, found in zip(rows, seen.eyes, strict=True):
            if eyes.sizes.setdefault(eye, size := rig.eye_size(frame.size)) == size:
                rows[eye].append((time_s, found.x, found.y, found.confidence))
        due = rig.worn and time_s - sketched_s >= SKETCH_EVERY_S and is_sure(seen.eyes[0])
        if due and (sketch := sketch_of(frame.pixels, seen.eyes[0], camera.view, time_s)):
            keep_sketch(eyes.sketches.setdefault(camera.name, []), sketch)
            sketched_s = time_s
    eyes.traces.update((eye, _trace(each)) for eye, each in rows.items() if each)


@dataclass(frozen=True)
class Fitter:
    """Without a `lens`, an ordinary one is assumed, and errors are given in pixels."""

    rig: Rig
    scene_size: Size | None
    lens: Lens | None
    tolerance_deg: float
    settings: CalibrationSettings

    def best(self, bout: Bout, eyes: Eyes) -> tuple[Calibration, Bout]:
        """With the part of the bout that it rests on. Raises Refused."""
        whole, refusal = None, None
        try:
            whole = self._made(bout, eyes)
        except Refused as error:
            refusal = error
        found = [(whole.own_error_deg / 2, whole, bout)] if whole else []
        first_s, last_s = bout.span_s
        doubtful = not whole or whole.own_error_deg > self.tolerance_deg / 2
        if doubtful and bout.ends_s is None and last_s - first_s > 1.5 * WINDOW_S:
            for start_s in np.arange(first_s, last_s - WINDOW_S / 2, WINDOW_S / 3).tolist():
                with suppress(Refused):
                    made = self._made(part := bout.within(start_s, start_s + WINDOW_S), eyes)
                    found.append((made.own_error_deg, made, part))
        if refusal and not found:
            raise refusal
        _, made, part = min(found, key=lambda it: it[0])
        return remembering(made, eyes.sketches, self._pairs(part, eyes, made)[0]), part

    def check(self, earlier: Calibration, bout: Bout, eyes: Eyes) -> Quality | None:
        """Its figures, if it passes as a validation would."""
        with suppress(ValueError):
            adapted = earlier.adapted_to(self._views(eyes), self.rig.name)
            worn = reseated(adapted, seats_in(adapted, eyes.sketches))
            pairs, _, swept = self._pairs(bout, eyes, worn)
            quality, fault = judge(worn, pairs, self.tolerance_deg, swept)
            return None if fault else quality
        return None

    def _made(self, bout: Bout, eyes: Eyes) -> Calibration:
        pairs, delay_s, swept = self._pairs(bout, eyes, None)
        made = fit.calibrate(
            pairs, self.lens, self._views(eyes), self.tolerance_deg, swept, self.rig.name
        )
        made = made.model_copy(update={"scene_delay_s": delay_s})
        # As in the daemon: a swept marker is the printed one, but a screen's width must be given.
        marker_mm = self.settings.marker_mm or (PRINTED_MM if swept else None)
        if bout.origin != OUR_MARKER or not marker_mm:
            return made
        distance_mm = square_distance_mm(bout.rows[:, 3:], made.lens, TAG_SHARE * marker_mm)
        return placed(made, distance_mm, self.settings.eyes_mm, self.settings.ipd_mm)

    def _views(self, eyes: Eyes) -> dict[Any, MountedCamera]:
        sizes = *eyes.sizes.items(), ("scene", self.scene_size)
        return {name: MountedCamera(size=size) for name, size in sizes if size}

    def _pairs(
        self, bout: Bout, eyes: Eyes, current: Calibration | None
    ) -> tuple[dict[Eye, Pairs], float, bool]:
        """With how late the marker's times are, and whether it is swept."""
        if not eyes.traces:
            raise rarely_seen("left or right", "in no frame at the time of the references")
        if bout.ends_s is not None:
            return {eye: _at_looks(it, bout) for eye, it in eyes.traces.items()}, 0.0, False
        if len(bout.rows) < 2:
            raise Refused("too_few_targets", "there is only one reference; give five or more")
        size = self.scene_size or tuple(np.maximum(2 * bout.rows[:, 1:3].mean(0), 1).astype(int))
        lens = self.lens or Lens.from_fov(size, fit.ASSUMED_FOV_DEG)
        swept = _is_swept(bout.marker, lens)
        return *pair_traces(eyes.traces, bout.marker, lens, current, swept), swept


def _is_swept(marker: Trace, lens: Lens) -> bool:
    rays, later = lens.rays(marker.position_px), lens.rays(marker.at(marker.time_s + SWEEP_STEP_S))
    return bool(np.median(angles_deg(rays, later)) > SWEEP_DEG_S * SWEEP_STEP_S)


def _looks(bout: Bout, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last look that began before each time, and whether it still lasts."""
    assert bout.ends_s is not None
    look = np.searchsorted(bout.rows[:, 0], times_s, side="right") - 1
    return look, (look >= 0) & (times_s <= bout.ends_s[look])


def _at_looks(eye: Trace, bout: Bout) -> Pairs:
    look, lasting = _looks(bout, eye.time_s)
    return Pairs(eye.time_s, eye.position_px, eye.confidence, bout.rows[look, 1:3])[lasting]


def _trace(rows: Any) -> Trace:
    table = np.array(rows, float)
    return Trace(table[:, 0], table[:, 1:3], table[:, 3])
