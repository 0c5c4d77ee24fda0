"""Real eye videos, knocked or not, played through the pipeline and its check of the fit."""

import cmath
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from calibration.lens import angles_deg
from calibration.model import Calibration
from calibration.move import Move
from edge.calibrating import jobs
from edge.calibrating.files import load_lens, read_targets
from edge.calibrating.keeper import Keeper
from edge.core.frame import Arrival, Frame
from edge.core.services import Services
from edge.core.view import View
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Headset
from edge.pipeline.slippage import Slippage
from edge.sources.footage import open_footage
from edge.sources.target_pairs import track_targets
from firmware_bridge.sample import Eye, GazeSample

RATE_HZ = 60
RIGHT: Mapping[Eye, View] = {"right": View()}


@dataclass
class Sitting:
    """A nine-point recording, and the calibration that it makes."""

    frames: list[np.ndarray]
    targets_px: np.ndarray  # for each frame; NaN between targets
    calibration: Calibration

    @classmethod
    def read(cls, folder: Path) -> "Sitting":
        video, table = folder / "eye.avi", folder / "targets.csv"
        frames = frames_of(video)
        targets_px = np.full((len(frames), 2), np.nan)
        for (first, last), position_px in zip(*read_targets(table), strict=True):
            targets_px[first : last + 1] = position_px
        evidence = track_targets(Headset(), [video], table, None)
        lens = load_lens(folder.parent / "scene.json")
        return cls(frames, targets_px, jobs.make(evidence, lens, jobs.TOLERANCES_DEG["headset"])[0])

    @property
    def on_target(self) -> np.ndarray:
        return np.isfinite(self.targets_px[:, 0])

    def errors_deg(self, samples: list[GazeSample], first: int = 0) -> np.ndarray:
        """For each sample, from frame `first` on. NaN without gaze or without a target."""
        gaze_px = np.array([(it.gaze_x, it.gaze_y) for it in samples], float)
        targets_px, lens = self.targets_px[first : first + len(samples)], self.calibration.lens
        known, errors = np.isfinite(gaze_px + targets_px)[:, 0], np.full(len(samples), np.nan)
        if known.any():
            errors[known] = angles_deg(lens.rays(gaze_px[known]), lens.rays(targets_px[known]))
        return errors


def frames_of(video: Path) -> list[np.ndarray]:
    with open_footage(video) as footage:
        return [shot.pixels for shot in footage if shot.pixels is not None]


def knocked(
    frames: Iterable[np.ndarray], shift_px: complex = 0, turn_deg: float = 0, scale: float = 1
) -> Iterator[np.ndarray]:
    for frame in frames:
        height, width = frame.shape
        middle = complex(width - 1, height - 1) / 2
        move = Move.about(middle, cmath.rect(scale, math.radians(turn_deg)), shift_px)
        yield cv2.warpAffine(frame, move.matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


class Player:
    """Stands where the daemon would. `services` may be replaced, as a side process may."""

    def __init__(
        self, calibration: Calibration, views: Mapping[Eye, View] = RIGHT, rate_hz: float = RATE_HZ
    ) -> None:
        self.keeper = Keeper("headset", dict.fromkeys(views, ""), calibration)
        self.slippage = Slippage(self.keeper, views)
        self.services = Services(self.slippage)
        self._pipeline = Pipeline(Headset(), views, self.keeper)
        self._eyes, self._period_ns = list(views), round(1e9 / rate_hz)

    def without_check(self) -> "Player":
        self.services = Services(Slippage(self.keeper, {}))
        return self

    def play(self, *videos: Iterable[np.ndarray]) -> list[GazeSample]:
        """A video for each eye."""
        pipeline, samples = self._pipeline, []
        for pictures in zip(*videos, strict=True):
            now_ns = pipeline.count * self._period_ns
            arrivals = [
                Arrival(eye, Frame(pixels, now_ns, now_ns, 0), self._period_ns)
                for eye, pixels in zip(self._eyes, pictures, strict=True)
            ]
            ((sample, *_),) = pipeline.sample(pipeline.track(arrivals), now_ns)
            self.services.share(arrivals, [sample])
            samples.append(sample)
        return samples
