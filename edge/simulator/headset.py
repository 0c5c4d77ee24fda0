"""A wearer, three cameras and the truth, all as functions of time."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from calibration.lens import Lens, angles_deg
from edge.core.frame import Frame
from edge.simulator.appearance import Appearance, Lashes, Lids
from edge.simulator.behaviour import Posture, posture
from edge.simulator.eyeball import make_eyeball, turned_axes
from edge.simulator.options import parse_source
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import Drawing, EyePose, EyeRenderer
from edge.simulator.scene import SCENE_INTRINSICS, film_wall, scene_px, wall_point
from firmware_bridge.sample import EYES, CameraName, Eye, GazeSample

LID_STEPS = 5


@dataclass(frozen=True, slots=True)
class Truth:
    gaze_px: tuple[float, float]
    marker_px: tuple[float, float]
    openness: float
    in_saccade: bool
    on_marker: bool


class VirtualHeadset:
    """Two of these with one source string agree on every pixel, in any process.

    >>> VirtualHeadset("sim:wearer=3").pixels("left", 2.5).shape
    (192, 192)
    """

    def __init__(self, source: str = "sim:") -> None:
        self.options = parse_source(source)
        self._eyeballs = {eye: make_eyeball(self.options.wearer, eye) for eye in EYES}
        # A renderer redraws the skin whenever the lids move, so each lid position has its own.
        self._renderers: dict[tuple[Eye, float], EyeRenderer] = {}

    def time_s(self, capture_ns: int) -> float:
        return (capture_ns - self.options.start_ns) / 1e9

    def rate_hz(self, camera: CameraName) -> float:
        return self.options.scene_hz if camera == "scene" else self.options.eye_hz

    def capture_ns(self, camera: CameraName, sequence: int) -> int:
        return self.options.start_ns + round(sequence * 1e9 / self.rate_hz(camera))

    def truth(self, time_s: float) -> Truth:
        now = posture(self.options, time_s)
        axes, slip = _head_axes(now), self._slip(time_s)
        return Truth(
            gaze_px=scene_px(axes @ wall_point(now.look_deg) - slip),
            marker_px=scene_px(axes @ wall_point(np.zeros(2)) - slip),
            openness=now.openness,
            in_saccade=now.in_saccade,
            on_marker=now.on_marker,
        )

    def errors_deg(self, samples: Sequence[GazeSample]) -> np.ndarray:
        """Against the true gaze, for every sample that claims gaze."""
        lens, valid = Lens.model_validate(SCENE_INTRINSICS), [s for s in samples if s.valid]
        gaze_px = np.array([(sample.gaze_x, sample.gaze_y) for sample in valid])
        true_px = np.array([self.truth(self.time_s(s.capture_ns)).gaze_px for s in valid])
        return angles_deg(lens.rays(gaze_px), lens.rays(true_px))

    def pupil(self, eye: Eye, time_s: float) -> Ellipse:
        """The pupil's outline in the eye image, whether or not a lid hides it."""
        return self._pose(eye, time_s).pupil

    def draw_eye(self, eye: Eye, time_s: float) -> Drawing:
        pose = self._pose(eye, time_s)
        if (eye, pose.openness) not in self._renderers:
            self._renderers[eye, pose.openness] = EyeRenderer(_looks(self.options.wearer, eye))
        noise = np.random.default_rng([abs(round(time_s * 1e6)), EYES.index(eye)])
        framing = self._eyeballs[eye].framing(self._slip(time_s))
        return self._renderers[eye, pose.openness].draw(framing, pose, noise)

    def pixels(self, camera: CameraName, time_s: float) -> np.ndarray:
        if camera != "scene":
            return self.draw_eye(camera, time_s).pixels
        shown_s = time_s - self.options.delay_ms / 1e3
        return film_wall(_head_axes(posture(self.options, shown_s)), self._slip(shown_s))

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

    def _pose(self, eye: Eye, time_s: float) -> EyePose:
        now = posture(self.options, time_s)
        target = _head_axes(now) @ wall_point(now.look_deg)
        pupil, iris = self._eyeballs[eye].outlines(target, now.pupil_scale, self._slip(time_s))
        return EyePose(pupil, iris, round(now.openness * LID_STEPS) / LID_STEPS)

    def _slip(self, time_s: float) -> np.ndarray:
        """How far all three cameras have moved against the face."""
        angle = math.radians(self.options.slip_deg)
        distance = self.options.slip_mm if time_s >= self.options.slip_s else 0.0
        return distance * np.array([math.cos(angle), math.sin(angle), 0])


def _head_axes(now: Posture) -> np.ndarray:
    return turned_axes(*np.radians(now.head_deg))


def _looks(wearer: int, eye: Eye) -> Appearance:
    between = np.random.default_rng([wearer, 3]).uniform
    skin = between(0.52, 0.7)
    return Appearance(
        seed=2 * wearer + EYES.index(eye),
        lids=Lids(
            half_width=between(2.0, 2.4),
            upper=between(0.9, 1.15),
            lower=between(0.8, 1.0),
            skew=between(0, 0.25) * (1 if eye == "right" else -1),
            liner=between(0.1, 0.6),
        ),
        lashes=Lashes(count=int(between(40, 90)), length=between(0.4, 0.7)),
        skin=skin,
        sclera=skin * between(1.0, 1.2),
        iris=skin * between(0.45, 0.7),
    )
