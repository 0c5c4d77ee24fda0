"""Drives the pipeline over stored frames, and gives the rows that `gazed track` writes."""

import logging
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tqdm import tqdm

from edge.core.errors import describe
from edge.core.services import Services
from edge.files.shots import Footage, Shot, batches
from edge.files.tables import as_text
from edge.inference.backends import settled_backend
from edge.pipeline.eye_model import MEASURES, Hindsight, pupil_of
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import FIT_COLUMNS, GAZE_COLUMNS, Rig
from edge.sources.footage import open_footage, recorded_view, recording_at
from edge.sources.second_pass import Held, Row, completed
from edge.sources.stored import Stored, arrivals_of, turns
from firmware_bridge.sample import EYES, Eye, GazeSample

if TYPE_CHECKING:  # calibrations load only when there is one: they are a third of the start-up
    from calibration.model import Calibration
    from edge.calibrating.keeper import Keeper

log = logging.getLogger(__name__)

FRAME_COLUMNS = ("frame", "file", "time_s")
END_NS = 2**63
Tracked = tuple[Shot, Any, GazeSample | None]  # with what the tracker found in it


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
    with closing(_Run(job)) as run:
        columns = job.rig.columns(with_gaze=run.keeper is not None)
        yield *FRAME_COLUMNS, *columns
        held = _held(job, run, columns)
        if job.stills or not job.rig.worn:
            yield from (each.row for each in held)
            return
        first = len(FRAME_COLUMNS) + columns.index(MEASURES[0])

        def complete(row: Row, measures: tuple) -> Row:
            row[first : first + len(measures)] = _cells(measures)
            return row

        yield from completed(held, run.hindsight, complete)


def samples(job: Job) -> Generator[GazeSample, None, None]:
    with closing(_Run(job)) as run:
        yield from (sample for _, _, sample in run.tracked() if sample)


def _held(job: Job, run: "_Run", columns: Sequence[str]) -> Iterator[Held]:
    # Tracking and writing take turns by the batch, so that each finds the cache warm.
    for batch in batches(run.tracked(), lambda tracked: tracked[0].size_bytes):
        for shot, found, sample in batch:
            eye = getattr(sample, run.camera, None) if job.rig.worn else None
            values = job.rig.values(eye or found) if found else {}
            if sample:
                values |= {name: getattr(sample, name) for name in GAZE_COLUMNS + FIT_COLUMNS}
            time_s = "" if shot.time_s is None else f"{shot.time_s:.6f}"
            row = [shot.index, as_text(shot.file), time_s, *_cells(map(values.get, columns))]
            yield (
                Held(row, sample.capture_ns, pupil_of(eye))
                if sample and eye
                else Held(row, 0, None)
            )


class _Run:
    """A job's cameras, with the views and the calibrations that belong to them."""

    def __init__(self, job: Job) -> None:
        self._job, self._stack = job, ExitStack()
        self._recording = recording = recording_at(job.source)
        self._schedule: deque[tuple[float, Calibration | None]] = deque()
        known: Iterable[str] = recording.cameras if recording else ()
        if job.calibration:
            from edge.calibrating.files import load_calibration

            given = load_calibration(job.calibration)
            self._schedule.append((-math.inf, given))
            known = known if recording else given.eyes
        elif recording:
            self._schedule.extend(recording.calibration_schedule())
        if recording:
            recording.check_rig(job.rig.name)

        eyes = [eye for eye in EYES if eye in known] or ["right"]
        self.camera: Eye = job.camera or eyes[0]
        fused = recording and self._schedule and not (job.camera or job.half)
        cameras: list[Eye] = eyes if fused else [self.camera]
        self._views = {
            eye: recorded_view(recording, eye, job.half, job.focal_px) for eye in cameras
        }
        self.keeper: Keeper | None = None
        self.hindsight = Hindsight()
        self._slow = Services()
        self._problem: str | None = None
        if self._schedule:
            self._keep_calibrations()

    def tracked(self) -> Iterator[Tracked]:
        """A frame may wait for the other eye's, so it comes out once its sample is made."""
        job, enter = self._job, self._stack.enter_context
        backend = settled_backend(job.backend, job.models or job.rig.shipped_models)
        pipeline = Pipeline(
            job.rig,
            self._views,
            self.keeper,
            models=backend.models,
            open_runner=backend.open_runner,
            stills=job.stills,
        )
        enter(closing(pipeline))
        footages = {self.camera: enter(open_footage(job.source, name=self.camera))}
        for eye in self._views.keys() - {self.camera}:
            footages[eye] = enter(Footage(_while_readable(job.source, eye), None))
        bar = enter(tqdm(None, "Tracking", footages[self.camera].count, unit="frame", disable=None))
        waiting: deque[tuple[Stored, Any]] = deque()
        samples: dict[int, GazeSample] = {}

        def advance(turn: list[Stored], now_ns: int) -> Iterator[Tracked]:
            arrivals = arrivals_of(turn)
            moments = pipeline.sample(pipeline.track(arrivals), now_ns)
            self._slow.share(arrivals, [moment.sample for moment in moments])
            for stored in turn:
                if stored.camera == self.camera:
                    whole = stored.shot.pixels is not None
                    waiting.append((stored, pipeline.found[self.camera] if whole else None))
            for sample, sightings, _ in moments:
                samples.update((it.capture_ns, sample) for it in sightings if it.eye == self.camera)
            if moments and (model := pipeline.eye_models.get(self.camera)):
                self.hindsight.note(model, moments[-1].sample.capture_ns)
            held = pipeline.pairer.waiting
            while waiting and not (held and waiting[0][0].time_ns >= held.capture_ns):
                stored, found = waiting.popleft()
                bar.update()
                yield stored.shot, found, samples.pop(stored.time_ns, None)

        for turn in turns(footages):
            while (
                self.keeper and self._schedule and self._schedule[0][0] * 1e9 <= turn[0].time_ns + 1
            ):
                self.keeper.choose(self.keeper.wearer, self._schedule.popleft()[1])
            yield from advance(turn, turn[0].time_ns)
            if pipeline.trackers[self.camera].two_eyes:
                raise ValueError(
                    f"{job.source} shows two eyes; choose one with --half left or --half right"
                )
            if self.keeper and self.keeper.problem != self._problem:
                self._tell(self.keeper.problem)
        yield from advance([], END_NS)

    def close(self) -> None:
        self._stack.close()

    def _tell(self, problem: str | None) -> None:
        """A calibration that nobody asked for must not cost the pupils."""
        self._problem = problem
        if self._job.calibration:
            raise ValueError(f"{self._job.calibration} does not apply: {problem}")
        if problem:
            log.warning("The recording's calibration gives no gaze here: %s", problem)

    def _keep_calibrations(self) -> None:
        from edge.calibrating.keeper import Keeper
        from edge.pipeline.slippage import Slippage

        job, recording = self._job, self._recording
        eyes = [eye for camera in self._views for eye in job.rig.eyes_seen_by(camera)]
        lenses = [recording.lens] if recording and recording.lens and recording.lens_known else []
        self.keeper = Keeper(job.rig.name, dict.fromkeys(eyes, ""), lenses=lenses)
        if job.calibration and recording and "scene" in recording.cameras:
            self.keeper.resize("scene", recording.scene_size)
        if job.rig.worn and not job.stills:
            self._slow = Services(Slippage(self.keeper, self._views))


def _while_readable(source: Path, eye: Eye) -> Generator[Shot, None, None]:
    """The eye that has no rows of its own only adds to the gaze, which can do without it."""
    try:
        with open_footage(source, name=eye) as footage:
            yield from footage
    except (ValueError, OSError) as error:
        log.warning("Gaze goes on without the %s eye: %s", eye, describe(error))


def _cells(values: Iterable[Any]) -> list[str]:
    return [
        "" if it is None else f"{it:.3f}" if isinstance(it, float) else str(it) for it in values
    ]
