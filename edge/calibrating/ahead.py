"""With neither a scene camera nor an application, the one target is straight ahead."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from calibration.ahead import SeenEye, maps_from_look, not_known_upright, not_looked_about
from calibration.mapper import is_sure
from calibration.model import Calibration, Eye, MountedCamera
from calibration.pairs import Pairs
from calibration.placing import placed
from calibration.refusal import rarely_seen
from edge.calibrating.gathering import PATIENCE_S, RECENTRE_S
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.told import FORWARD_LENS, ToldGathering
from edge.core.services import Target
from edge.core.view import View
from firmware_bridge.sample import EYES, EyeSample, GazeSample

AHEAD_MM = 2000.0  # about where a headset's lenses put its picture
GLANCE_NS, GLANCES = 200_000_000, 300
SETTLE_S = 5.0  # a ball that has only just been found is still rough


class Glances:
    """Where the eyes have lately been, and for how long the eye model has known them."""

    def __init__(self) -> None:
        self._samples: deque[GazeSample] = deque(maxlen=GLANCES)
        self._known: dict[Eye, tuple[int, EyeSample]] = {}  # since when, and the newest ball

    def add(self, sample: GazeSample) -> None:
        if self._samples and abs(sample.capture_ns - self._samples[-1].capture_ns) < GLANCE_NS:
            return
        self._samples.append(sample)
        for name in EYES:
            if (eye := getattr(sample, name)) and eye.ball_px:
                self._known[name] = self._known.get(name, (sample.capture_ns,))[0], eye
            elif eye:
                self._known.pop(name, None)

    def known_s(self, eye: Eye) -> float:
        if eye not in self._known:
            return 0.0
        return (self._samples[-1].capture_ns - self._known[eye][0]) / 1e9

    def seen(self, looks: Mapping[Eye, Pairs], views: Mapping[Eye, View]) -> dict[Eye, SeenEye]:
        samples, found = self._samples.copy(), {}
        for name, (_, eye) in self._known.copy().items():
            if name in looks and (rows := looks[name][looks[name].seen]):
                found[name] = SeenEye(
                    (eye.ball_x or 0.0, eye.ball_y or 0.0),
                    eye.ball_px or 1.0,
                    _upright(views.get(name, View())),
                    np.median(rows.pupil_px, axis=0),
                    np.array([_pupil_px(getattr(sample, name)) for sample in samples]),
                )
        return found


class AheadGathering(ToldGathering):
    """A recentring. If it is `afresh`, the eye model stands in for the calibration to be moved."""

    def __init__(
        self,
        settings: CalibrationSettings,
        glances: Glances,
        views: Mapping[Eye, View],
        afresh: bool,
    ) -> None:
        super().__init__("recentre", FORWARD_LENS, True, settings)
        self.afresh, self._glances, self._views = afresh, glances, views
        self._with_pupil: set[Eye] = set()
        self._upright = settings.upright
        if afresh and len(views) == 1 and not settings.upright:
            raise not_known_upright()

    @property
    def progress(self) -> float:
        looked = min(max(self._now_s - self._first_s, 0) / RECENTRE_S, 1)
        if not self.afresh:
            return looked
        known_s = min((self._glances.known_s(eye) for eye in self._with_pupil), default=SETTLE_S)
        return (looked + min(known_s / SETTLE_S, 1)) / 2

    @property
    def done(self) -> bool:
        return self.progress >= 1 or self._now_s - self._first_s > PATIENCE_S

    def may_end(self) -> bool:
        return True

    def add_sample(self, sample: GazeSample) -> None:
        if not self._marker:
            ahead = Target(sample.capture_ns, (0, 0, AHEAD_MM), RECENTRE_S)
            self.add_targets([ahead], sample.capture_ns)
        super().add_sample(sample)
        self._with_pupil |= {name for name in EYES if is_sure(getattr(sample, name))}

    def starting_point(self, cameras: Mapping[Any, MountedCamera]) -> Calibration | None:
        if not self.afresh:
            return None
        if not self._with_pupil:
            raise rarely_seen("left or right", "in no sample")
        if not (eyes := self._glances.seen(self.pairs(None)[0], self._views)):
            raise not_looked_about()
        views = {name: cameras[name] for name in eyes}
        views |= {"scene": MountedCamera(size=FORWARD_LENS.resolution)}  # type: ignore[dict-item]
        maps = maps_from_look(eyes, self._upright)
        made = Calibration(eyes=maps, lens=FORWARD_LENS, views=views, rig="headset")
        return placed(made, AHEAD_MM, *self.eyes_place())

    def _at_one_distance(
        self, pairs: Mapping[Eye, Pairs], current: Calibration | None
    ) -> dict[Eye, Pairs]:
        """The look has no known distance, so it is taken to be at the calibration's."""
        return dict(pairs)

    def _advice(self, marker_seen: bool) -> str:
        if self._now_s - self._first_s <= RECENTRE_S:
            return "Look straight ahead, and hold still."
        return "Now look slowly left, right, up and down."


def rests_on_one_look(calibration: Calibration) -> bool:
    return calibration.lens == FORWARD_LENS and calibration.quality is None


def _pupil_px(eye: EyeSample | None) -> tuple[Any, Any]:
    return (eye.x, eye.y) if eye and is_sure(eye) else (math.nan, math.nan)


def _upright(view: View) -> np.ndarray:
    turn = View(rotation=view.rotation, flip=view.flip)
    origin, *steps = (turn.restore_px(x, y, (2, 2)) for x, y in ((0, 0), (1, 0), (0, 1)))
    return np.subtract(steps, origin)  # a turn's inverse is its transpose
