"""Drives the pipeline over tracked frames, for `gazed track` and `gazed process`."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from edge.core.frame import patience_ns
from edge.core.notices import Notice
from edge.core.services import Services
from edge.pipeline.eye_model import Hindsight
from edge.pipeline.pipeline import Moment, Pipeline
from edge.sources.stored import turns
from edge.sources.tracked import Seen, StoredCamera
from firmware_bridge.sample import CameraName, Eye

if TYPE_CHECKING:  # calibrations load only when there is one: they are a third of the start-up
    from calibration.model import Calibration
    from edge.calibrating.keeper import Keeper
    from edge.recording.contents import Recording

log = logging.getLogger(__name__)

END_NS = 2**63
Schedule = Sequence[tuple[float, "Calibration | None"]]  # from which second each holds


class Run:
    """`named` is the file of a calibration that was asked for, and so must apply.

    `scene_frames` gives each scene frame's time and number, for the samples to name.
    """

    def __init__(
        self,
        cameras: Sequence[StoredCamera],
        recording: "Recording | None",
        schedule: Schedule,
        named: object = None,
        *,
        announce: Callable[[Notice], None] = lambda _: None,
        scene_frames: Iterable[tuple[int, int]] = (),
    ) -> None:
        rig, stills, self._start_ns = cameras[0].rig, cameras[0].stills, cameras[0].start_ns
        views = {camera.name: camera.view for camera in cameras}
        self._schedule, self._named = deque(schedule), named
        self._problem: str | None = None
        self._slow = Services()
        self.keeper: Keeper | None = None
        if schedule:
            from edge.calibrating import keeper
            from edge.pipeline.slippage import Slippage

            lens = recording.lens if recording and recording.lens_known else None
            lenses = [lens] if lens else []
            eyes = [eye for camera in views for eye in rig.eyes_seen_by(camera)]
            self.keeper = keeper.Keeper(rig.name, dict.fromkeys(eyes, ""), lenses=lenses)
            if named and recording and "scene" in recording.cameras:
                self.keeper.resize("scene", recording.scene_size)
            if rig.worn and not stills:
                self._slow = Services(Slippage(self.keeper, views, announce))
        self.pipeline = Pipeline(rig, views, self.keeper, stills=stills, tracking=False)
        self.hindsights = {name: Hindsight() for name in views if rig.worn and not stills}
        self._due_ns: dict[Eye, int] = {}  # each camera is lost if no frame has come by then
        self._scene_frames = iter(scene_frames)
        self._scene_frame: int | None = None
        self._next_scene = next(self._scene_frames, (math.inf, None))

    def play(self, seen: Mapping[Eye, Iterator[Seen]]) -> Iterator[tuple[list[Seen], list[Moment]]]:
        """The frames of each instant, with the samples that they complete."""
        for turn in turns(list(seen.values())):
            now_ns, keeper, schedule = turn[0].time_ns, self.keeper, self._schedule
            while keeper and schedule and schedule[0][0] * 1e9 <= now_ns - self._start_ns + 1:
                keeper.choose(keeper.wearer, schedule.popleft()[1])
            while self._next_scene[0] <= now_ns:
                self._scene_frame = self._next_scene[1]
                self._next_scene = next(self._scene_frames, (math.inf, None))
            yield turn, self._advance(turn, now_ns)
            if keeper and keeper.problem != self._problem:
                self._tell(keeper.problem)
        yield [], self._advance([], END_NS)

    def _advance(self, turn: list[Seen], now_ns: int) -> list[Moment]:
        pipeline, arrivals, sightings = self.pipeline, [], []
        for seen in turn:
            if arrival := seen.arrival:
                arrivals.append(arrival)
                sightings += pipeline.take(arrival, seen.eyes)
                self._due_ns[seen.camera] = now_ns + patience_ns(arrival.period_ns)
        lost: tuple[CameraName, ...] = ()
        if arrivals:  # where no camera has frames, samples are missing and none is made up
            lost = tuple([name for name, due_ns in self._due_ns.items() if due_ns < now_ns])
        elif not turn and pipeline.pairer.deadline_ns is not None:
            now_ns = pipeline.pairer.deadline_ns
        moments = pipeline.sample(sightings, now_ns, lost, self._scene_frame)
        self._slow.share(arrivals, [moment.sample for moment in moments])
        if moments:
            for name, model in pipeline.eye_models.items():
                self.hindsights[name].note(model, moments[-1].sample.capture_ns)
        return moments

    def _tell(self, problem: str | None) -> None:
        """A calibration that nobody asked for must not cost the pupils."""
        self._problem = problem
        if self._named:
            raise ValueError(f"{self._named} does not apply: {problem}")
        if problem:
            log.warning("The recording's calibration gives no gaze here: %s", problem)
