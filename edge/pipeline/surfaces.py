"""The cheap stage that puts gaze on the surfaces that are seen, and tells their fixations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from edge.core.notices import Event
from edge.tracking.events_movements import MovementDetector, Point
from firmware_bridge.sample import GazeSample, OnSurface

if TYPE_CHECKING:  # as in the pipeline, to keep start-up quick
    from calibration.lens import Lens
    from calibration.surface import Placement

MAX_AGE_NS = 250_000_000  # the head's movement cannot be carried on further from a scene frame


class SurfaceMovements:
    """Fixations on one surface. Eyes that rest on it while the head turns make one."""

    def __init__(self) -> None:
        self.detector = MovementDetector()
        self._last, self._direction_deg = (0.0, 0.0), (0.0, 0.0)

    def push(self, sample: GazeSample, x: float, y: float, placement: Placement) -> list[Event]:
        # Steps are summed, since scaling whole positions would move them as the wearer nears.
        (across, down), (last_x, last_y) = placement.deg_per_unit, self._last
        right_deg, down_deg = self._direction_deg
        self._direction_deg = right_deg + across * (x - last_x), down_deg + down * (y - last_y)
        self._last = x, y
        point = Point(sample.capture_ns, self._direction_deg, x, y, sample.confidence)
        return self.detector.push(point)


class SurfaceMapper:
    """Call it in time order. `ended` holds the fixations that the last call settled."""

    def __init__(self) -> None:
        self.ended: list[tuple[str, Event]] = []
        self._movements: dict[str, SurfaceMovements] = {}
        self._lens: Lens | None = None

    def map(self, sample: GazeSample, placements: Sequence[Placement], lens: Lens) -> GazeSample:
        time_ns, spots, self.ended = sample.capture_ns, [], []
        for name, movements in self._movements.items():
            self._note(name, movements.detector.lose(time_ns))
        if sample.gaze_x is None or sample.gaze_y is None:
            return sample
        if lens is not self._lens and lens != self._lens:
            self._unproject = lens.unprojector()
        self._lens = lens
        ray = self._unproject(sample.gaze_x, sample.gaze_y)
        for placement in placements:
            fresh = abs(time_ns - placement.time_ns) <= MAX_AGE_NS
            if position := fresh and placement.position(*ray, time_ns):
                spots.append(self._spot(sample, placement, *position))
        return replace(sample, surfaces=tuple(spots)) if spots else sample

    def finish(self) -> list[tuple[str, Event]]:
        """The fixations still under way when the samples end."""
        self.ended = []
        for name, movements in self._movements.items():
            self._note(name, movements.detector.finish())
        return self.ended

    def _spot(self, sample: GazeSample, placement: Placement, x: float, y: float) -> OnSurface:
        name, (width, height) = placement.name, placement.size
        if name not in self._movements:
            self._movements[name] = SurfaceMovements()
        movements = self._movements[name]
        self._note(name, movements.push(sample, x, y, placement))
        inside = 0 <= x <= width and 0 <= y <= height
        return OnSurface(name, x, y, inside, movements.detector.fixated_ns // 1_000_000)

    def _note(self, name: str, events: list[Event]) -> None:
        if events:
            self.ended += [(name, event) for event in events if event.kind == "fixation"]
