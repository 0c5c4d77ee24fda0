"""A procedure whose targets an application shows and tells of, as in a VR headset."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibration.depth import LEAST_APART_MM
from calibration.eyeball import FARTHEST_MM, MAX_OFFSET_MM, NEAREST_MM, fit_eye
from calibration.fit import TOLERANCE_DEG
from calibration.lens import Lens, unit
from calibration.model import Calibration, Eye
from calibration.pairing import MIN_SAMPLES, ROUGH_SAMPLES
from calibration.pairs import Pairs
from calibration.placing import seen_at_distance
from calibration.refusal import Refused
from edge.calibrating.gathering import UNSEEN_S, Gathering
from edge.calibrating.settings import CalibrationSettings
from edge.core.services import Point, Target
from edge.core.status import Procedure

# With no scene camera, gaze is given in this picture: 90 degrees each way, from between the eyes.
FORWARD_LENS = Lens.pinhole((1000, 1000), 500.0, (499.5, 499.5))
HELD_STEP_S = 0.05
SKEW_S = 5.0  # a target further outside the procedure's time is on another clock
LAST_TARGETS_S = 0.3  # they may come by a slower way than the word to finish
LONGEST_S, MAX_HELD_S, MAX_TARGETS = 600.0, 60.0, 100_000
MAX_TANGENT = 3.0


class ToldGathering(Gathering):
    """`eyes_mm` places the right eye and the left, if the application knows where they are."""

    wants_scene = False

    def __init__(
        self,
        procedure: Procedure,
        lens: Lens,
        lens_known: bool,
        settings: CalibrationSettings,
        eyes_mm: tuple[Point, Point] | None = None,
    ) -> None:
        super().__init__(procedure, 0, settings.sweep_s, lens, lens_known)
        self.swept = False
        self._middle_mm = np.array((0, 0, 0) if lens == FORWARD_LENS else settings.eyes_mm, float)
        self._apart_mm = settings.ipd_mm
        # Without a headset's own figures, Unity puts both eyes at one place.
        if eyes_mm and (apart_mm := eyes_mm[0][0] - eyes_mm[1][0]) >= LEAST_APART_MM:
            if not np.abs(eyes_mm).max() < MAX_OFFSET_MM:
                raise ValueError(f"give the eyes' places in millimetres, within {MAX_OFFSET_MM:g}")
            self._middle_mm, self._apart_mm = np.mean(eyes_mm, axis=0), apart_mm
        self._distances_mm: dict[float, float] = {}  # by time
        self._fitted_at_mm: float | None = None
        self._first_s = self._end_s = math.inf

    @property
    def progress(self) -> float:
        """Only the application knows how many targets are to come."""
        told_s = self._seen_s - self._marker[0][0] if self._marker else 0.0
        return min(told_s / self._needed_s, 0.95)

    @property
    def done(self) -> bool:
        return super().done or self._now_s >= min(self._end_s, self._first_s + LONGEST_S)

    def may_end(self) -> bool:
        self._end_s = min(self._end_s, self._now_s + LAST_TARGETS_S)
        return self.done

    def add_targets(self, targets: Sequence[Target], now_ns: int) -> None:
        """Takes all of them, or raises ValueError and takes none."""
        first_s, now_s = min(self._first_s, now_ns / 1e9), now_ns / 1e9
        for target in targets:
            _check(target, first_s - SKEW_S, now_s + SKEW_S)
        count = sum(1 + target.duration_s / HELD_STEP_S for target in targets)
        if len(self._marker) + count > MAX_TARGETS:
            raise ValueError(f"a procedure takes at most {MAX_TARGETS} targets; finish it")
        project = self.lens.projector()
        for time_ns, (x, y, z), duration_s in targets:
            steps = math.ceil(duration_s / HELD_STEP_S) + 1
            for time_s in (time_ns / 1e9 + np.linspace(0, duration_s, steps)).tolist():
                self._marker.append((time_s, *project(x / z, y / z), 1.0))
                self._distances_mm[time_s] = math.hypot(x, y, z)
                self._seen_s = self._progressed_s = max(self._seen_s, time_s)

    def pairs(self, current: Calibration | None) -> tuple[dict[Eye, Pairs], float]:
        try:
            pairs, delay_s = super().pairs(current)
        except Refused as refusal:
            if self._marker and refusal.cause != "marker_not_seen":
                raise
            detail = "the application told of none that stayed for half a second or more"
            raise Refused("no_targets", detail) from None
        if current and (placement := next(iter(current.eyes.values())).placement):
            self._fitted_at_mm = placement.distance_mm
        return self._at_one_distance(pairs, current), delay_s

    def distance_mm(self, marker_mm: float | None = None) -> float:
        usual_mm = np.median(list(self._distances_mm.values()))
        return self._fitted_at_mm or float(np.clip(usual_mm, NEAREST_MM, FARTHEST_MM))

    def eyes_place(self, settings: CalibrationSettings | None = None) -> tuple[Point, float]:
        x, y, z = self._middle_mm.tolist()
        return (x, y, z), self._apart_mm

    def _at_one_distance(
        self, pairs: Mapping[Eye, Pairs], current: Calibration | None
    ) -> dict[Eye, Pairs]:
        """A map holds for one distance, and the eyes converge on nearer targets.

        So each pupil is moved to where it would have been, had its target been at that distance.
        """
        times_s, distances_mm = np.transpose(sorted(self._distances_mm.items()))
        moved = dict(pairs)
        for name, rows in pairs.items():
            if len(seen := np.flatnonzero(rows.seen)) < MIN_SAMPLES:
                continue
            rays, side = self.lens.rays(rows.target_px), 1 if name == "right" else -1
            points_mm = rays * np.interp(rows.time_s, times_s, distances_mm)[:, None]
            origin_mm = self._middle_mm + np.array([side * self._apart_mm / 2, 0, 0])
            looks = unit(seen_at_distance(points_mm, origin_mm, self.distance_mm()))
            some = seen[np.linspace(0, len(seen) - 1, ROUGH_SAMPLES).astype(int)]
            eye = current.eyes.get(name) if current else None
            eye = eye or fit_eye(rows.pupil_px[some], looks[some], TOLERANCE_DEG)
            shifts_px = eye.pupils_px(rays) - eye.pupils_px(looks)
            moved[name] = replace(rows, pupil_px=rows.pupil_px + shifts_px)
        return moved

    def _advance(self, capture_ns: int) -> float:
        self._first_s = min(self._first_s, capture_ns / 1e9)
        return super()._advance(capture_ns)

    def _advice(self, marker_seen: bool) -> str:
        if self._now_s - self._pupil_s > 1:
            return super()._advice(marker_seen=True)
        if self._now_s - self._seen_s > 4 * UNSEEN_S:
            return "Waiting for the application's targets."
        return "Follow the application's target with your eyes."


def _check(target: Target, earliest_s: float, latest_s: float) -> None:
    x, y, z = target.point_mm
    if not earliest_s <= target.time_ns / 1e9 <= latest_s:
        raise ValueError("a target's time is on another clock; date it on the headset's")
    if not 0 <= target.duration_s <= MAX_HELD_S:
        raise ValueError(f"a target stays for 0 to {MAX_HELD_S:g} seconds")
    if not (MAX_OFFSET_MM <= z < math.inf and math.hypot(x, y) <= MAX_TANGENT * z):
        raise ValueError(
            f"a target at {x:g}, {y:g}, {z:g} is not in view; give millimetres from the head, "
            f"with z forward and at least {MAX_OFFSET_MM:g}"
        )
