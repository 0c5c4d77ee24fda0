"""The rows that `gazed track` writes."""

import logging
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from edge.core.errors import describe
from edge.files.tables import as_text
from edge.inference.backends import settled_backend
from edge.pipeline.eye_model import MEASURES, pupil_of
from edge.pipeline.rig import FIT_COLUMNS, GAZE_COLUMNS, Rig
from edge.sources.beside import tracked_beside
from edge.sources.footage import open_footage, recorded_view, recording_at
from edge.sources.run import Run, Schedule
from edge.sources.second_pass import Held, completed
from edge.sources.tracked import Seen, StoredCamera, tracked
from edge.sources.workers import cores
from firmware_bridge.sample import EYES, Eye, GazeSample

log = logging.getLogger(__name__)

FRAME_COLUMNS = ("frame", "file", "time_s")
WORTH_A_PROCESS = 5000  # frames; for fewer, starting it takes longer than it saves


@dataclass(frozen=True)
class Job:
    source: Path
    rig: Rig
    models: Path | None = None
    stills: bool = False
    calibration: Path | None = None
    camera: Eye | None = None
    half: Literal["left", "right"] | None = None
    focal_px: float | None = None
    backend: str = "auto"


def rows(job: Job) -> Generator[Sequence[object], None, None]:
    """The header, and then a row for each frame of the job's camera."""
    with closing(_Tracking(job)) as tracking:
        columns = job.rig.columns(with_gaze=tracking.run.keeper is not None)
        yield *FRAME_COLUMNS, *columns
        held = _held(job.rig, tracking, columns)
        if not (hindsight := tracking.run.hindsights.get(tracking.camera)):
            yield from ((*frame, *_cells(values)) for (frame, values), _, _ in held)
            return
        first = columns.index(MEASURES[0])
        for (frame, values), (measures,) in completed(held, [hindsight]):
            if measures:
                values = *values[:first], *measures, *values[first + len(measures) :]
            yield *frame, *_cells(values)


def samples(job: Job) -> Generator[GazeSample, None, None]:
    with closing(_Tracking(job)) as tracking:
        yield from (sample for _, sample in tracking.frames() if sample)


def _held(rig: Rig, tracking: "_Tracking", columns: Sequence[str]) -> Iterator[Held]:
    for seen, sample in tracking.frames():
        eye = getattr(sample, seen.camera, None) if rig.worn else None
        values = rig.values(eye or seen.found) if seen.found else {}
        if sample:
            values |= {name: getattr(sample, name) for name in GAZE_COLUMNS + FIT_COLUMNS}
        frame = seen.number, as_text(seen.file), "" if seen.time_s is None else f"{seen.time_s:.6f}"
        row = frame, list(map(values.get, columns))
        yield row, sample.capture_ns if sample else seen.time_ns, [eye and pupil_of(eye)]


class _Tracking:
    """A job's cameras, with the views and the calibrations that belong to them."""

    def __init__(self, job: Job) -> None:
        self._job, self._stack = job, ExitStack()
        recording = recording_at(job.source)
        schedule: Schedule = ()
        known: Iterable[str] = recording.cameras if recording else ()
        if job.calibration:
            from edge.calibrating.files import load_calibration

            given = load_calibration(job.calibration)
            schedule, known = [(-math.inf, given)], known if recording else given.eyes
        elif recording:
            schedule = recording.calibration_schedule()
        if recording:
            recording.check_rig(job.rig.name)

        eyes = [eye for eye in EYES if eye in known] or ["right"]
        self.camera: Eye = job.camera or eyes[0]
        fused = recording and schedule and not (job.camera or job.half)
        backend = settled_backend(job.backend, job.models or job.rig.shipped_models)
        self._cameras = [
            StoredCamera(
                job.source,
                eye,
                recorded_view(recording, eye, job.half, job.focal_px),
                job.rig,
                job.models,
                backend.name,
                job.stills,
                recording.start_ns if recording else 0,
            )
            for eye in (eyes if fused else [self.camera])
        ]
        self.run = Run(self._cameras, recording, schedule, job.calibration)

    def frames(self) -> Iterator[tuple[Seen, GazeSample | None]]:
        """A frame may wait for the other eye's, so it comes out once its sample is made."""
        with open_footage(self._job.source, name=self.camera, packed=True) as footage:
            count = footage.count
        seen = {camera.name: self._seen(camera, count) for camera in self._cameras}
        for eye in seen.keys() - {self.camera}:
            seen[eye] = _while_readable(seen[eye], eye)
        bar = self._stack.enter_context(tqdm(None, "Tracking", count, unit="frame", disable=None))
        waiting: deque[Seen] = deque()
        samples: dict[int, GazeSample] = {}
        for turn, moments in self.run.play(seen):
            waiting += [it for it in turn if it.camera == self.camera]
            for sample, sightings, _ in moments:
                samples.update((it.capture_ns, sample) for it in sightings if it.eye == self.camera)
            held = self.run.pipeline.pairer.waiting
            while waiting and not (held and waiting[0].time_ns >= held.capture_ns):
                bar.update()
                yield waiting[0], samples.pop(waiting.popleft().time_ns, None)

    def close(self) -> None:
        self._stack.close()

    def _seen(self, camera: StoredCamera, count: int | None) -> Iterator[Seen]:
        beside = camera.rig.worn and cores() > 1 and (count or 0) >= WORTH_A_PROCESS
        return self._stack.enter_context(closing((tracked_beside if beside else tracked)(camera)))


def _while_readable(seen: Iterator[Seen], eye: Eye) -> Iterator[Seen]:
    """The eye that has no rows of its own only adds to the gaze, which can do without it."""
    try:
        yield from seen
    except (ValueError, OSError) as error:
        log.warning("Gaze goes on without the %s eye: %s", eye, describe(error))


def _cells(values: Iterable[Any]) -> list[str]:
    return [
        "" if it is None else f"{it:.3f}" if isinstance(it, float) else str(it) for it in values
    ]
