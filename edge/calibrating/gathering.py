"""A procedure under way: what the cameras have seen of it, and what the wearer should do next."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from calibration.lens import Lens, angles_deg
from calibration.model import Calibration, Eye, MountedCamera
from calibration.pairing import Trace, pair_traces
from calibration.pairs import Pairs
from calibration.placing import square_distance_mm
from calibration.refusal import rarely_seen
from edge.calibrating.markers import PRINTED_MM, TAG_SHARE, MarkerFinder
from edge.calibrating.settings import CalibrationSettings
from edge.core.frame import Frame
from edge.core.services import Point
from edge.core.status import Procedure, ProcedureStatus
from firmware_bridge.sample import EYES, GazeSample

_CORNERS = [(0.5, 0.5), (0, 0), (1, 0), (1, 1), (0, 1)]
_RING = [(0.5, 0.5), (0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1), (0.5, 1), (0, 1), (0, 0.5)]
POINTS = {0: [(0.5, 0.5)], 5: _CORNERS, 9: _RING}  # as shares of the screen
INSET = 0.1

POINT_S, RECENTRE_S = 1.2, 2.4
POINT_DEG = 2.5  # a marker that has moved further is at another point
PATIENCE_S = 30.0  # without progress, after which the procedure ends with what it has
SEARCH_S = 0.1  # between searches of a whole frame, which are slow
UNSEEN_S = 0.6
STARVED_S = 5.0  # of scene frames with no sample between them


class Gathering:
    """Runs on the times of frames and samples, never on a clock."""

    wants_scene = True

    def __init__(
        self, procedure: Procedure, points: int, sweep_s: float, lens: Lens, lens_known: bool
    ) -> None:
        self.procedure, self.points, self.swept = procedure, points, not points
        self.afresh = procedure == "calibrate"  # it needs no calibration to start from
        self.lens, self.lens_known = lens, lens_known
        self._needed_s = RECENTRE_S if procedure == "recentre" else sweep_s
        self._finder = MarkerFinder()
        self._marker: list[tuple[float, ...]] = []
        self._corners: list[Any] = []
        self._eyes: dict[Eye, list[tuple[float | None, ...]]] = {eye: [] for eye in EYES}
        self._now_s = self._seen_s = self._missed_s = self._pupil_s = -math.inf
        self._progressed_s = math.inf
        self._gathered_s = self._unsampled_s = 0.0
        self._places: list[np.ndarray] = []  # the ray of each finished point
        self._rest: tuple[float, np.ndarray] | None = None  # since when the marker is where

    @property
    def progress(self) -> float:
        if self.points:
            return len(self._places) / self.points
        return min(self._gathered_s / self._needed_s, 1.0)

    @property
    def done(self) -> bool:
        return self.progress >= 1 or self._now_s - self._progressed_s > PATIENCE_S

    @property
    def starved(self) -> bool:
        """Even lost eye cameras give samples, so the process that makes them is stuck."""
        return self._unsampled_s > STARVED_S

    def may_end(self) -> bool:
        """When asked to finish. If not, it will soon be `done`."""
        return True

    def add_sample(self, sample: GazeSample) -> None:
        self._unsampled_s = 0.0
        time_s = self._advance(sample.capture_ns)
        for name, rows in self._eyes.items():
            if (eye := getattr(sample, name)) is None:
                continue
            if eye.x is not None:
                self._pupil_s = time_s
            # A camera that is slower than the other has its pupil repeated, under the other's time.
            repeated = rows and eye.x is not None and rows[-1][1:3] == (eye.x, eye.y)
            if not repeated:
                rows.append((time_s, eye.x, eye.y, eye.confidence))

    def add_scene(self, frame: Frame) -> None:
        self._unsampled_s += min(max(frame.capture_ns / 1e9 - self._now_s, 0), UNSEEN_S)
        time_s = self._advance(frame.capture_ns)
        if time_s <= self._seen_s or time_s - self._missed_s < SEARCH_S:
            return
        if (centre_px := self._finder.find(frame.grey)) is None:
            self._missed_s = time_s
            return
        self._marker.append((time_s, *centre_px, 1.0))
        self._corners.append(self._finder.corners)
        if self.points:
            self._dwell(time_s, self.lens.rays(np.array([centre_px]))[0])
        elif time_s - self._seen_s < UNSEEN_S:
            self._gathered_s += time_s - self._seen_s
            self._progressed_s = time_s
        self._seen_s = time_s

    def traces(self) -> tuple[dict[Eye, Trace], Trace]:
        eyes = {eye: _trace(rows) for eye, rows in self._eyes.items() if rows}
        return eyes, _trace(self._marker)

    def pairs(self, current: Calibration | None) -> tuple[dict[Eye, Pairs], float]:
        """With how late the marker's times are."""
        eyes, marker = self.traces()
        if not eyes:
            raise rarely_seen("left or right", "in no sample")
        one_look = self.procedure == "recentre"
        return pair_traces(eyes, marker, self.lens, current, self.swept, one_look)

    def starting_point(self, cameras: Mapping[Any, MountedCamera]) -> Calibration | None:
        """What stands in for the calibration in force, if anything does."""
        return None

    def eyes_place(self, settings: CalibrationSettings) -> tuple[Point, float]:
        """Their midpoint, and how far apart they are."""
        return settings.eyes_mm, settings.ipd_mm

    def distance_mm(self, marker_mm: float | None) -> float | None:
        """Of the marker. A printed one has its usual width, but a screen's must be given."""
        marker_mm = marker_mm or (None if self.points else PRINTED_MM)
        if not (marker_mm and self._corners):
            return None
        return square_distance_mm(np.array(self._corners, float), self.lens, TAG_SHARE * marker_mm)

    def status(self, fitting: bool) -> ProcedureStatus:
        point = min(len(self._places), len(POINTS[self.points]) - 1)
        marker_seen = self._now_s - self._seen_s < UNSEEN_S
        return {
            "name": self.procedure,
            "points": self.points,
            "progress": self.progress,
            "marker_seen": marker_seen,
            "point": point,
            "target": [INSET + (1 - 2 * INSET) * share for share in POINTS[self.points][point]],
            "advice": self._advice(marker_seen),
            "fitting": fitting,
        }

    def _advance(self, capture_ns: int) -> float:
        time_s = capture_ns / 1e9
        self._now_s = max(self._now_s, time_s)
        self._progressed_s = min(self._progressed_s, self._now_s)
        return time_s

    def _dwell(self, time_s: float, ray: np.ndarray) -> None:
        if self._rest is None or angles_deg(ray, self._rest[1]) > POINT_DEG:
            self._rest = time_s, ray
        is_new = not self._places or angles_deg(self._rest[1], self._places[-1]) > POINT_DEG
        if is_new and time_s - self._rest[0] >= POINT_S:
            self._places.append(self._rest[1])
            self._progressed_s = time_s

    def _advice(self, marker_seen: bool) -> str:
        if not marker_seen:
            return "Face the marker: the scene camera does not see it."
        if self._now_s - self._pupil_s > 1:
            return "No pupil is seen. Open your eyes wide, or aim the eye cameras."
        if self.points and self._now_s - self._progressed_s > 4 * POINT_S:
            return "Hold your head still, and sit nearer to the screen."
        if self.points:
            return "Hold your head still, and follow the marker's dot with your eyes."
        if self.procedure == "recentre":
            return "Face the marker, hold still, and look at its dot."
        return "Look at the marker's dot, and slowly turn your head left, right, up and down."


def _trace(rows: list[Any]) -> Trace:
    table = np.array(rows, float).reshape(-1, 4)
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    return Trace(table[:, 0], table[:, 1:3], table[:, 3])
