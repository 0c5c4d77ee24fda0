"""Draws infrared eyes whose pupils are known exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge.simulator import paint
from edge.simulator.appearance import Appearance
from edge.simulator.lids import Cover, Framing, draw_cover
from edge.simulator.paint import Ellipse, bell, blend, ramp
from firmware_bridge.sample import EyeState

OPEN_SHARE = 0.96  # of the pupil that the lids leave uncovered
CLOSED_SHARE = 0.1


@dataclass(frozen=True)
class EyePose:
    pupil: Ellipse
    iris: Ellipse
    openness: float = 1.0


class Drawing(NamedTuple):
    pixels: np.ndarray
    visible_share: float  # of the pupil's area

    @property
    def state(self) -> EyeState:
        if self.visible_share < CLOSED_SHARE:
            return EyeState.CLOSED
        return EyeState.OPEN if self.visible_share > OPEN_SHARE else EyeState.MEDIUM


class EyeRenderer:
    """Frames with the same framing and openness as the one before cost far less."""

    def __init__(self, look: Appearance) -> None:
        self._look = look
        rng = np.random.default_rng([look.seed, 0])
        fibres = paint.smooth_noise(rng, (6, 128), 1.5) + paint.smooth_noise(rng, (6, 128), 5)
        self._fibres = 1 + look.iris_texture * 0.7 * fibres
        self._glints = rng.normal(0, 0.33, (look.glints, 2)) + rng.normal(0, 0.15, 2)
        self._glint_shapes = rng.uniform((0.7, 0.6, 0, 0.8), (1.3, 1, 180, 4), (look.glints, 4))
        self._crypts = 1 + look.crypts * paint.smooth_noise(rng, (24, 128), rng.uniform(1.5, 4))
        self._covered: tuple[Framing, float, Cover] | None = None

    def draw(self, framing: Framing, pose: EyePose, rng: np.random.Generator) -> Drawing:
        """`rng` gives the sensor's noise; everything else follows from the appearance."""
        if self._covered is None or self._covered[:2] != (framing, pose.openness):
            self._covered = framing, pose.openness, draw_cover(self._look, framing, pose.openness)
        cover = self._covered[2]

        eyeball = np.full(cover.front.shape, self._look.sclera, np.float32)
        self._draw_iris(eyeball, pose.iris)
        window = paint.around(pose.pupil, eyeball.shape, 0.1 * framing.iris_radius_px + 1)
        edge_px = 1 + self._look.pupil_softness * framing.iris_radius_px
        pupil = paint.coverage(pose.pupil, window, edge_px)
        shading = paint.unit_disc(pose.pupil, window)[self._look.seed % 2]
        contrast = self._look.iris - self._look.pupil
        tone = self._look.pupil + contrast * self._look.pupil_shading * (1 + shading) / 2
        blend(eyeball[window], tone, pupil)
        self._draw_glints(eyeball, framing, pose.iris)

        area = np.pi / 4 * pose.pupil.major * pose.pupil.minor
        seen = float((pupil * cover.aperture[window]).sum())
        light = eyeball * cover.transmission + cover.front
        return Drawing(paint.expose(light, self._look.sensor, rng), min(1.0, seen / area))

    def _draw_iris(self, eyeball: np.ndarray, iris: Ellipse) -> None:
        look = self._look
        window = paint.around(iris, eyeball.shape, iris.major * max(look.limbus_softness, 0.15))
        if not eyeball[window].size:
            return
        disc = paint.unit_disc(iris, window)
        radius, angle = cv2.cartToPolar(*disc)
        tone = _wrapped(self._fibres, radius, angle)
        if look.crypts:
            tone *= _wrapped(self._crypts, radius, angle)
        tone *= 1 - look.limbus * bell(radius - 0.95, 0.2) + look.collar * bell(radius - 0.45, 0.2)
        tone *= 1 + look.iris_shading * disc[look.seed // 2 % 2]
        blend(eyeball[window], tone * look.iris, ramp(1 - radius, look.limbus_softness * 1.5))
        if look.contact_lens:
            eyeball[window] *= 1 - look.contact_lens * bell(radius - 1.18, 0.03)

    def _draw_glints(self, eyeball: np.ndarray, framing: Framing, iris: Ellipse) -> None:
        # The cornea's centre of curvature moves about half as far as the iris does.
        anchor = 0.7 * np.array(iris[:2]) + 0.3 * np.array(framing.centre_px)
        places = framing.to_pixels(self._glints) - framing.centre_px + anchor
        for (x, y), (size, ratio, angle, tone) in zip(places, self._glint_shapes, strict=True):
            across = max(1.5, 2 * self._look.glint_radius * framing.iris_radius_px * size)
            halo = Ellipse(x, y, across * 1.6, across * 1.6, 0)
            paint.spot(eyeball, halo, 1.0, across * 1.6, 0.04 * tone)
            core = Ellipse(x, y, across, across * ratio, angle)
            paint.spot(eyeball, core, tone / min(1, self._look.sensor.gain), 1 + across * 0.25, 1.0)


def _wrapped(texture: np.ndarray, radius: np.ndarray, angle: np.ndarray) -> np.ndarray:
    rings, spokes = texture.shape
    x, y = angle * (spokes / (2 * np.pi)), radius * (rings - 1)
    return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
