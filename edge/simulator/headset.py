"""A wearer, three cameras and the truth, all as functions of time."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from calibration.lens import Lens, angles_deg, unit
from edge.core.frame import Frame
from edge.simulator.behaviour import Posture, posture
from edge.simulator.eyeball import EYE_SIZE_PX, LIDS_FROM_CENTRE, make_eyeball, turned_axes
from edge.simulator.face import Expression, Face
from edge.simulator.options import parse_source
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import Drawing, EyePose
from edge.simulator.scene import film_wall, scene_lens, wall_point
from edge.simulator.seating import AT_REST, Seat, is_worn, seat
from edge.simulator.stills import random_clutter
from firmware_bridge.sample import EYES, CameraName, Eye, GazeSample

LID_STEPS = 5
LID_DROP = 1.5  # in iris radii, over the sine of the gaze's angle downwards
ON_THE_DESK = turned_axes(0.1, 0.66)  # the scene camera faces the floor


@dataclass(frozen=True, slots=True)
class Truth:
    gaze_px: tuple[float, float]
    marker_px: tuple[float, float]
    openness: float
    in_saccade: bool
    on_marker: bool
    worn: bool
    point_mm: tuple[float, float, float]  # what the wearer looks at, in the scene camera's frame
    marker_distance_mm: float


@dataclass(frozen=True, slots=True)
class EyeTruth:
    pupil: Ellipse
    iris: Ellipse
    pupil_mm: float
    axis: np.ndarray  # the optical axis: x and y along the eye image, and z towards its camera
    centre_mm: np.ndarray  # of the eye, in its camera's frame, whose z points at the eye
    origin_mm: np.ndarray  # the same point in the scene camera's frame
    ray: np.ndarray  # the line of sight from there

    @property
    def yaw_deg(self) -> float:
        return math.degrees(math.atan2(self.axis[0], self.axis[2]))

    @property
    def pitch_deg(self) -> float:
        return math.degrees(math.asin(self.axis[1]))


class VirtualHeadset:
    """Two of these with one source string agree on every pixel, in any process.

    >>> VirtualHeadset("sim:wearer=3").pixels("left", 2.5).shape
    (192, 192)
    """

    def __init__(self, source: str = "sim:") -> None:
        self.options = options = parse_source(source)
        self.lens = scene_lens(options.lens)
        self._project = self.lens.projector()
        self._eyeballs = {
            eye: make_eyeball(
                options.wearer, eye, options.off_axis_deg, options.anatomy == "varied"
            )
            for eye in EYES
        }
        self._faces = {eye: Face(options.wearer, eye) for eye in EYES}

    def time_s(self, capture_ns: int) -> float:
        return (capture_ns - self.options.start_ns) / 1e9

    def rate_hz(self, camera: CameraName) -> float:
        return self.options.scene_hz if camera == "scene" else self.options.eye_hz

    def capture_ns(self, camera: CameraName, sequence: int) -> int:
        return self.options.start_ns + round(sequence * 1e9 / self.rate_hz(camera))

    def eye_lens(self, eye: Eye) -> Lens:
        return self._eyeballs[eye].lens

    def truth(self, time_s: float) -> Truth:
        now, scene = posture(self.options, time_s), seat(self.options, "scene", time_s)
        x, y, z = scene.undo(self._target(now)).tolist()
        marker = scene.undo(_head_axes(now) @ wall_point(self.options, np.zeros(2))).tolist()
        return Truth(
            gaze_px=self._project(x / z, y / z),
            marker_px=self._project(marker[0] / marker[2], marker[1] / marker[2]),
            openness=now.openness,
            in_saccade=now.in_saccade,
            on_marker=now.on_marker,
            worn=is_worn(self.options, time_s),
            point_mm=(x, y, z),
            marker_distance_mm=math.hypot(*marker),
        )

    def eye_truth(self, eye: Eye, time_s: float) -> EyeTruth:
        now, eyeball = posture(self.options, time_s), self._eyeballs[eye]
        target, own = self._target(now), self._seat(eye, time_s)
        scale = self._pupil_scale(eye, now)
        middle, axes = eyeball.turned(target)
        centre, ahead = eyeball.in_camera(np.array([middle, middle + axes[2]]), own)
        origin, point = seat(self.options, "scene", time_s).undo(np.array([middle, target]))
        return EyeTruth(
            *eyeball.outlines(target, scale, own),
            pupil_mm=2 * eyeball.pupil_radius * scale,
            axis=(ahead - centre) * (1, 1, -1),
            centre_mm=centre,
            origin_mm=origin,
            ray=unit(point - origin),
        )

    def errors_deg(self, samples: Sequence[GazeSample]) -> np.ndarray:
        """Against the true gaze, for every sample that claims gaze. On the desk, that is 180°."""
        valid = [sample for sample in samples if sample.valid]
        truths = [self.truth(self.time_s(sample.capture_ns)) for sample in valid]
        gaze_px = np.reshape([(sample.gaze_x, sample.gaze_y) for sample in valid], (-1, 2))
        true_rays = unit(np.reshape([truth.point_mm for truth in truths], (-1, 3)))
        errors = angles_deg(self.lens.rays(gaze_px), true_rays)
        return np.where([truth.worn for truth in truths], errors, 180.0)

    def pupil(self, eye: Eye, time_s: float) -> Ellipse:
        """The pupil's outline in the eye image, whether or not a lid hides it."""
        return self._pose(eye, posture(self.options, time_s), self._seat(eye, time_s)).pupil

    def draw_eye(self, eye: Eye, time_s: float) -> Drawing:
        noise = np.random.default_rng([abs(round(time_s * 1e6)), EYES.index(eye)])
        if not is_worn(self.options, time_s):
            desk = _desk(self.options.wearer, eye)
            return Drawing(cv2.add(desk, noise.integers(0, 4, desk.shape, np.uint8)), 0.0)
        now, own = posture(self.options, time_s), self._seat(eye, time_s)
        drop = LID_DROP * unit(self._target(now))[1] if self.options.lids_follow else 0.0
        framing, pose = self._eyeballs[eye].framing(own), self._pose(eye, now, own)
        drawing = self._faces[eye].draw(framing, pose, Expression(drop, now.squint), noise)
        if now.light == 1:
            return drawing
        return drawing._replace(pixels=cv2.convertScaleAbs(drawing.pixels, alpha=now.light))

    def pixels(self, camera: CameraName, time_s: float) -> np.ndarray:
        if camera != "scene":
            return self.draw_eye(camera, time_s).pixels
        options, shown_s = self.options, time_s - self.options.delay_ms / 1e3
        if not is_worn(options, shown_s):
            return film_wall(options, ON_THE_DESK, AT_REST)
        axes = _head_axes(posture(options, shown_s))
        return film_wall(options, axes, seat(options, "scene", shown_s), shown_s)

    def exposures(
        self, start_s: float, end_s: float, cameras: Sequence[CameraName]
    ) -> Iterator[tuple[int, int, CameraName]]:
        """The time, number and camera of each frame, in order of time."""

        def schedule(camera: CameraName) -> Iterator[tuple[int, int, CameraName]]:
            rate_hz = self.rate_hz(camera)
            for sequence in range(math.ceil(start_s * rate_hz), math.ceil(end_s * rate_hz)):
                yield self.capture_ns(camera, sequence), sequence, camera

        return heapq.merge(*map(schedule, cameras))

    def frames(
        self, start_s: float, end_s: float, cameras: Sequence[CameraName] = (*EYES, "scene")
    ) -> Iterator[tuple[CameraName, Frame]]:
        """The cameras' frames in order of time, as fast as they can be drawn."""
        for capture_ns, sequence, camera in self.exposures(start_s, end_s, cameras):
            pixels = self.pixels(camera, self.time_s(capture_ns))
            yield camera, Frame(pixels, capture_ns, capture_ns, sequence)

    def _pose(self, eye: Eye, now: Posture, own: Seat) -> EyePose:
        outlines = self._eyeballs[eye].outlines(self._target(now), self._pupil_scale(eye, now), own)
        return EyePose(*outlines, round(now.openness * LID_STEPS) / LID_STEPS)

    def _target(self, now: Posture) -> np.ndarray:
        return _head_axes(now) @ wall_point(self.options, now.look_deg)

    def _pupil_scale(self, eye: Eye, now: Posture) -> float:
        held_mm = self.options.pupil_mm
        return held_mm / 2 / self._eyeballs[eye].pupil_radius if held_mm else now.pupil_scale

    def _seat(self, eye: Eye, time_s: float) -> Seat:
        return seat(self.options, eye, time_s, self._eyeballs[eye].centre + LIDS_FROM_CENTRE)


def _head_axes(now: Posture) -> np.ndarray:
    return turned_axes(*np.radians(now.head_deg))


@lru_cache(maxsize=2)
def _desk(wearer: int, eye: Eye) -> np.ndarray:
    rng = np.random.default_rng([wearer, 5, EYES.index(eye)])
    return random_clutter(rng, EYE_SIZE_PX, EYE_SIZE_PX)
