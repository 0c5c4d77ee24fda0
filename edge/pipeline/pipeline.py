"""From frames to samples: view, track, pair, map and smooth. It is told every time it needs."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from calibration.mapper import Gaze, GazeMapper
from edge.core.frame import Arrival
from edge.core.view import View
from edge.inference.runner import OpenRunner
from edge.pipeline.eye_model import EyeModel, described, optics_of
from edge.pipeline.pairing import Pairer, Sighting
from edge.pipeline.rig import Rig
from edge.pipeline.smoothing import GazeSmoother
from edge.pipeline.surfaces import SurfaceMapper
from edge.tracking.tracker import Tracker, track_together
from firmware_bridge.sample import CameraName, Eye, EyeSample, EyeState, GazeSample, NoGaze

if TYPE_CHECKING:  # calibrations are a third of the start-up of a run that has none
    from calibration.model import Calibration
    from edge.calibrating.keeper import Keeper
    from edge.pipeline.gate import Gate

BLIND_NS = 10_000_000  # between samples while every eye is lost


class Moment(NamedTuple):
    """A sample, and what it was made from."""

    sample: GazeSample
    sightings: tuple[Sighting, ...]
    gaze: Gaze | None


class Pipeline:
    """Call `track` with each turn's frames, and then `sample` with its result.

    `views` names the eye cameras. Slow stages are services, which the caller gives the frames and
    the samples afterwards, and which answer through the `keeper`.
    """

    def __init__(
        self,
        rig: Rig,
        views: Mapping[Eye, View],
        keeper: "Keeper | None" = None,
        *,
        models: Path | None = None,
        open_runner: OpenRunner | None = None,
        stills: bool = False,
        smoothing: bool = False,
        tracking: bool = True,
    ) -> None:
        self._rig, self._views, self._keeper = rig, views, keeper
        self._eyes_of = {camera: rig.eyes_seen_by(camera) for camera in views}
        self._eyes = {eye for eyes in self._eyes_of.values() for eye in eyes}
        shared = open_runner and cache(open_runner)  # both eyes share a network, and so its launch
        self.trackers = {
            camera: rig.open_tracker(models, open_runner=shared, stills=stills)
            for camera in (views if tracking else ())
        }
        self.pairer = Pairer(len(self._eyes))
        self.found: dict[Eye, Any] = {}  # all that each camera's newest frame showed
        self.eye_models: dict[Eye, EyeModel] = {}
        self._sizes: dict[Eye, tuple[int, int]] = {}
        self._modelled = rig.worn and not stills
        self.count = 0
        self.gate = _gate(keeper, views) if keeper else None
        self._mapped: Calibration | None = None
        self._mapper: GazeMapper | None = None
        self._smoother = GazeSmoother() if smoothing else None
        self._surfaces = SurfaceMapper()

    def track(self, arrivals: Sequence[Arrival]) -> list[Sighting]:
        rig, views, sightings = self._rig, self._views, []
        in_views = track_together(
            [self.trackers[arrival.camera] for arrival in arrivals],
            [views[arrival.camera].apply(arrival.frame.pixels) for arrival in arrivals],
        )
        for arrival, in_view in zip(arrivals, in_views, strict=True):
            camera, shape = arrival.camera, arrival.frame.pixels.shape
            found = self.found[camera] = rig.restore(in_view, views[camera], shape)
            sightings += self.take(arrival, [rig.eye_in(found, it) for it in self._eyes_of[camera]])
        return sightings

    def take(self, arrival: Arrival, eyes: Sequence[EyeSample]) -> list[Sighting]:
        """In place of `track`, for a frame that another pipeline has tracked."""
        (camera, frame, period_ns), sightings = arrival, []
        self.resize(camera, frame.size)
        if self.gate:
            self.gate.show(camera, frame)
        for eye, found in zip(self._eyes_of[camera], eyes, strict=True):
            sightings.append(Sighting(eye, found, frame.capture_ns, frame.arrival_ns, period_ns))
        return sightings

    def sample(
        self,
        sightings: list[Sighting],
        now_ns: int,
        lost: tuple[CameraName, ...] = (),
        scene_frame: int | None = None,
    ) -> list[Moment]:
        """The samples that are complete. Call it again by `pairer.deadline_ns`, if there is one."""
        groups = [(pair[-1].capture_ns, pair) for pair in self.pairer.pair(sightings, now_ns)]
        if lost:
            lost = tuple(
                eye for it in lost for eye in (self._eyes_of[it] if it != "scene" else [it])
            )
            if self._eyes.issubset(lost) and now_ns - self.pairer.last_ns >= BLIND_NS:
                self.pairer.last_ns = now_ns
                groups.append((now_ns, ()))
        return [self._moment(*group, now_ns, lost, scene_frame) for group in groups]

    @property
    def stages(self) -> "list[Gate | Tracker | EyeModel]":
        """Those that can `catch_up` in the gap between frames."""
        gates = [self.gate] if self.gate else []
        return [*gates, *self.trackers.values(), *self.eye_models.values()]

    def resize(self, camera: Eye, size: tuple[int, int]) -> None:
        """Frames of another size show another ball, and need the calibration to be adapted."""
        if self._sizes.get(camera) == size:
            return
        self._sizes[camera] = size
        if self._modelled:
            self.eye_models[camera] = EyeModel(optics_of(self._views[camera], size))
        if self._keeper:
            for eye in self._eyes_of[camera]:
                self._keeper.resize(eye, self._rig.eye_size(size))

    def close(self) -> None:
        for tracker in self.trackers.values():
            tracker.close()

    def _moment(
        self,
        capture_ns: int,
        sightings: tuple[Sighting, ...],
        now_ns: int,
        lost: tuple[CameraName, ...],
        scene_frame: int | None,
    ) -> Moment:
        eyes = {sighting.eye: sighting.found for sighting in sightings}
        left, right = eyes.get("left"), eyes.get("right")
        calibration, fitting = self.gate.admit(eyes) if self.gate else (None, {})
        mapper, time_s = self._mapper_of(calibration), capture_ns / 1e9
        gaze = mapper.look(fitting.get("left"), fitting.get("right"), time_s) if mapper else None
        x, y, confidence = gaze[:3] if gaze else (None, None, 0.0)
        left = left and described(
            left, self.eye_models.get("left"), capture_ns, gaze and gaze.left_sight
        )
        right = right and described(
            right, self.eye_models.get("right"), capture_ns, gaze and gaze.right_sight
        )
        vergence_deg, point_mm, point_error_mm = (gaze and gaze.fixation) or (None, None, None)
        point_x_mm, point_y_mm, point_z_mm = point_mm or (None, None, None)
        sample = GazeSample(
            sequence=self.count,
            capture_ns=capture_ns,
            latency_ns=now_ns - capture_ns,
            scene_frame=scene_frame,
            gaze_x=x,
            gaze_y=y,
            confidence=confidence,
            reason=None if gaze else self._why_no_gaze(eyes, fitting, lost),
            error_deg=self.gate.error_deg(fitting, confidence) if gaze and self.gate else None,
            left=left,
            right=right,
            lost_cameras=lost,
            vergence_deg=vergence_deg,
            point_x_mm=point_x_mm,
            point_y_mm=point_y_mm,
            point_z_mm=point_z_mm,
            point_error_mm=point_error_mm,
        )
        self.count += 1
        sample = self._smoother.smooth(sample) if self._smoother else sample
        if self._keeper and (placements := self._keeper.placements) and self._mapped:
            sample = self._surfaces.map(sample, placements, self._mapped.lens)
        return Moment(sample, sightings, gaze)

    def _mapper_of(self, calibration: "Calibration | None") -> GazeMapper | None:
        if calibration is not self._mapped:
            self._mapped = calibration
            if calibration and self._mapper:
                self._mapper.update(calibration)
            else:
                self._mapper = GazeMapper(calibration) if calibration else None
        return self._mapper

    def _why_no_gaze(
        self,
        eyes: dict[Eye, EyeSample],
        fitting: dict[Eye, EyeSample],
        lost: tuple[CameraName, ...],
    ) -> NoGaze:
        counted = self._eyes.intersection(self._mapped.eyes) if self._mapped else self._eyes
        states = [found.state for eye, found in eyes.items() if eye in counted]
        if not states and counted.intersection(lost):
            return NoGaze.CAMERA_LOST
        if states and all(state is EyeState.CLOSED for state in states):
            return NoGaze.CLOSED
        return self.gate.why_not(eyes, fitting) if self.gate else NoGaze.UNCALIBRATED


def _gate(keeper: "Keeper", views: Mapping[Eye, View]) -> "Gate":
    from edge.pipeline.gate import Gate

    return Gate(keeper, views)
