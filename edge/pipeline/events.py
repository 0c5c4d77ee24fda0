"""Announces events while the daemon runs."""

from collections.abc import Callable
from dataclasses import asdict

from calibration.model import Calibration
from edge.core.services import Notice, Service
from edge.tracking.events import EventDetector
from firmware_bridge.sample import GazeSample

BATCH_NS = 30_000_000  # turning pixels into rays costs the same for one sample as for many


class EventService(Service):
    """Each event is a notice `event.KIND`, dated at its onset."""

    def __init__(
        self, announce: Callable[[Notice], None], calibration: Callable[[], Calibration | None]
    ) -> None:
        self._announce = announce
        self._calibration = calibration
        self._detector = EventDetector(None)
        self._batch: list[GazeSample] = []
        self._in_use: Calibration | None = None

    def on_sample(self, sample: GazeSample) -> None:
        if (calibration := self._calibration()) is not self._in_use:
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
            details = {name: value for name, value in asdict(event).items() if value is not None}
            kind, onset_ns = details.pop("kind"), details.pop("onset_ns")
            details["duration_ms"] = details.pop("duration_ns") / 1e6
            self._announce(Notice(f"event.{kind}", onset_ns, details))
