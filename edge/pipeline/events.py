"""A slow stage that announces blinks, fixations and saccades."""

from collections.abc import Callable

from calibration.model import Calibration
from edge.calibrating.keeper import Keeper
from edge.core.notices import EventFound, Notice
from edge.core.services import Service
from edge.tracking.events import EventDetector
from firmware_bridge.sample import GazeSample

BATCH_NS = 30_000_000  # turning pixels into rays costs the same for one sample as for many


class EventService(Service):
    def __init__(self, keeper: Keeper, announce: Callable[[Notice], None]) -> None:
        self._keeper, self._announce = keeper, announce
        self._detector = EventDetector(None)
        self._batch: list[GazeSample] = []
        self._in_use: Calibration | None = None

    def on_sample(self, sample: GazeSample) -> None:
        if (calibration := self._keeper.in_force) is not self._in_use:
            if self._in_use:
                self._detector.recalibrated_ns.append(sample.capture_ns)
            self._in_use = calibration
        self._batch.append(sample)
        if abs(sample.capture_ns - self._batch[0].capture_ns) < BATCH_NS:
            return
        batch, self._batch = self._batch, []
        if calibration:
            self._detector.lens = calibration.lens
            self._detector.lens_known = calibration.lens_known
        for event in self._detector.push(batch):
            self._announce(EventFound(event.onset_ns, event))
