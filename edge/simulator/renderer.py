"""Draws infrared eyes whose pupils are known exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge.simulator import paint
from edge.simulator.appearance import Appearance
from edge.simulator.paint import Ellipse, bell, blend, ramp
from firmware_bridge.sample import EyeState

OPEN_SHARE = 0.96  # of the pupil that the lids leave uncovered
CLOSED_SHARE = 0.1


@dataclass(frozen=True)
class Framing:
    """Where the lids lie in the image. Changing it between frames is a slip of the headset."""

    width: int
    height: int
    centre_px: tuple[float, float]  # midway between the eye's corners
    iris_radius_px: float
    roll_deg: float = 0.0

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """From (..., 2) iris radii, along the eye and down from it."""
        angle = np.radians(self.roll_deg)
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        return points @ axes * self.iris_radius_px + self.centre_px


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


class _Cover(NamedTuple):
    """All but the eyeball: the image is `eyeball * transmission + front`."""

    transmission: np.ndarray
    front: np.ndarray
    aperture: np.ndarray


class EyeRenderer:
    """Frames with the same framing and openness as the one before cost far less."""

    def __init__(self, look: Appearance) -> None:
        self._look = look
        rng = np.random.default_rng([look.seed, 0])
        fibres = paint.smooth_noise(rng, (6, 128), 1.5) + paint.smooth_noise(rng, (6, 128), 5)
        self._fibres = 1 + look.iris_texture * 0.7 * fibres
        self._glints = rng.normal(0, 0.33, (look.glints, 2)) + rng.normal(0, 0.15, 2)
        self._glint_shapes = rng.uniform((0.7, 0.6, 0, 0.8), (1.3, 1, 180, 4), (look.glints, 4))
        self._covered: tuple[Framing, float, _Cover] | None = None

    def draw(self, framing: Framing, pose: EyePose, rng: np.random.Generator) -> Drawing:
        """`rng` gives the sensor's noise; everything else follows from the appearance."""
        if self._covered is None or self._covered[:2] != (framing, pose.openness):
            self._covered = framing, pose.openness, _cover(self._look, framing, pose.openness)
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
        window = paint.around(iris, eyeball.shape, iris.major * look.limbus_softness)
        if not eyeball[window].size:
            return
        disc = paint.unit_disc(iris, window)
        radius, angle = cv2.cartToPolar(*disc)
        rings, spokes = self._fibres.shape
        tone = cv2.remap(
            self._fibres,
            angle * (spokes / (2 * np.pi)),
            radius * (rings - 1),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_WRAP,
        )
        tone *= 1 - look.limbus * bell(radius - 0.95, 0.2) + look.collar * bell(radius - 0.45, 0.2)
        tone *= 1 + look.iris_shading * disc[look.seed // 2 % 2]
        blend(eyeball[window], tone * look.iris, ramp(1 - radius, look.limbus_softness * 1.5))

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


def _lid_lines(look: Appearance, along: np.ndarray, openness: float) -> tuple[np.ndarray, ...]:
    """How far below the corners the upper lid, the lower lid and the crease lie."""
    lids = look.lids
    across = along * (1 / lids.half_width)
    arch = np.maximum(1 - across * across, 1e-6) ** lids.roundness
    skew = lids.skew * np.clip(across, -1, 1)
    meeting = lids.meeting * arch
    raised = -lids.upper * arch * (1 + skew)
    upper = meeting + openness * (raised - meeting)
    lower = meeting + openness**0.5 * (lids.lower * arch * (1 - skew) - meeting)
    crease = -(0.6 + 0.4 * openness) * lids.upper * (1 - 0.8 * across * across) - lids.crease_gap
    return upper, lower, crease


def _cover(look: Appearance, framing: Framing, openness: float) -> _Cover:
    lids, scale, shape = look.lids, framing.iris_radius_px, (framing.height, framing.width)
    rng = np.random.default_rng([look.seed, 1])
    outline = Ellipse(*framing.centre_px, 2 * scale, 2 * scale, framing.roll_deg)
    along, down = paint.unit_disc(outline, (slice(0, shape[0]), slice(0, shape[1])))

    def texture(cells_per_radius: float, stretch: float = 1.0) -> np.ndarray:
        """Noise that is fixed to the face, so that it moves with a slip."""
        cells = rng.standard_normal((48, 48), np.float32)
        x, y = along * (cells_per_radius / stretch) + 24, down * cells_per_radius + 24
        return cv2.remap(cells, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    upper, lower, crease = _lid_lines(look, along, openness)
    wobble = texture(2.0)
    below_upper, above_lower = down - upper + 0.015 * wobble * openness, lower - down
    near = ramp(lids.half_width * 1.1 - np.abs(along), 0.7)
    edge = lids.softness + 1 / scale
    aperture = np.clip(np.minimum(below_upper, above_lower) * (1 / edge), 0, 1)

    grain = texture(rng.uniform(6, 18))
    bare = 1 + look.skin_texture * (wobble + 0.8 * grain + texture(rng.uniform(4, 9), 8))
    skin = bare * (1 - lids.crease * near * bell(down - crease, rng.uniform(0.04, 0.3)))
    skin *= 1 - 0.4 * lids.crease * bell(above_lower + rng.uniform(0.4, 1), rng.uniform(0.05, 0.3))
    skin *= 1 + lids.rim * near * bell(above_lower + 0.06, 0.08)
    liner = bell(below_upper + 0.6 * lids.liner_width, lids.liner_width)
    skin *= 1 - np.clip(lids.liner * near * liner * (1 + 0.15 * (grain + wobble)), 0, 0.97)
    skin *= 1 - lids.lower_liner * near * bell(above_lower + 0.18, 0.04 + lids.liner_width / 2)
    brow = bell(down + lids.brow_gap - 0.07 * along * along, 0.45)
    skin *= 1 - np.clip(lids.brow * brow * (1 + 0.3 * grain), 0, 0.95)
    skin *= look.skin
    _blemish(skin, look, framing, openness, rng)

    corner_shade = rng.uniform(0, 0.75) * np.minimum(np.square(along / lids.half_width), 1)
    shade = (1 - lids.shadow * bell(below_upper, rng.uniform(0.1, 0.6))) * (1 - corner_shade)
    shade *= 1 - rng.uniform(0, 0.4) * bell(above_lower, 0.05) + 0.02 * wobble
    transmission, front = aperture * shade, skin * (1 - aperture)

    def overlay(tone: np.ndarray | float, opacity: np.ndarray, hides: bool) -> None:
        blend(front, tone, opacity)
        np.multiply(transmission, 1 - opacity, out=transmission)
        if hides:
            np.multiply(aperture, 1 - opacity, out=aperture)

    overlay(look.lashes.tone, _lashes(look, framing, openness, rng), hides=False)
    if lids.cheek < 3:
        ridge = lids.cheek + lids.cheek_slope * along + rng.uniform(0, 0.12) * along * along
        overlay(bare * (look.skin * lids.cheek_tone), ramp(down - ridge, 2 * edge), hides=True)
    for _ in range(look.obstacles):
        ring = np.hypot(along - rng.normal(0, 2), down - rng.normal(0, 2))
        middle = float(ring[shape[0] // 2, shape[1] // 2]) + rng.uniform(1.2, 4)
        band = ramp(rng.uniform(0.1, 1.2) - np.abs(ring - middle), rng.uniform(0.05, 0.6))
        overlay(rng.uniform(0, 0.8) ** 3, band, hides=True)

    off_centre = np.square(along - rng.normal()) + np.square(down - rng.normal(0.5))
    light = np.exp(
        look.uneven_light * 0.7 * texture(0.5)
        + look.uneven_light * (rng.normal(0, 0.25) * along + rng.normal(0.15, 0.3) * down)
        - off_centre * (2.5 * look.vignette * scale**2 / (shape[0] * shape[1]))
    )
    column, row = np.clip(framing.centre_px, 0, (shape[1] - 1, shape[0] - 1))
    light /= light[int(row), int(column)] ** 0.7  # whoever fits a headset exposes for the eye
    transmission *= light
    front *= light
    for _ in range(look.reflections):
        centre = framing.to_pixels(rng.normal(0, 0.8, 2))
        glare = paint.stray_shape(rng, shape, centre, scale * rng.uniform(0.2, 1.3))
        glare = paint.blur(glare, scale * rng.uniform(0.05, 0.3) ** 2)
        strength = rng.uniform(0.2, 0.9) ** 3 * (1 if rng.random() < 0.85 else 4)
        front += glare * strength * (aperture if rng.random() < 0.5 else 1)
        aperture *= 1 - glare * (strength * look.sensor.gain > 0.9)  # saturated: nothing shows
    return _Cover(transmission, front, aperture)


def _blemish(
    skin: np.ndarray, look: Appearance, framing: Framing, openness: float, rng: np.random.Generator
) -> None:
    scale = framing.iris_radius_px
    for x, y in framing.to_pixels(rng.normal(0, 2, (look.moles, 2))):
        size = scale * rng.uniform(0.3, 1.1) ** 2
        mole = Ellipse(x, y, size, size * rng.uniform(0.4, 1), rng.uniform(0, 180))
        paint.spot(skin, mole, 0.05, 1 + size * rng.uniform(0.2, 1), rng.uniform(0.2, 0.85))
    if look.sparkles:
        along = rng.normal(rng.normal(0, 0.7), 0.45, look.sparkles)
        spread = rng.uniform(0.15, 0.9) ** 2
        down = _lid_lines(look, along, openness)[1] + rng.normal(0.05, spread, look.sparkles)
        dashes = np.stack([along, down], -1)[:, None] + rng.normal(0, 0.02, (len(along), 2, 2))
        shine = paint.strokes(skin.shape, framing.to_pixels(dashes), scale * 0.025)
        skin += shine * rng.uniform(0.2, 1.2)


def _lashes(
    look: Appearance, framing: Framing, openness: float, rng: np.random.Generator
) -> np.ndarray:
    lashes, half_width = look.lashes, look.lids.half_width
    count = lashes.count * 4 // 3
    on_upper = np.arange(count) < lashes.count
    along = rng.uniform(-0.9, 0.9, count) * half_width
    upper, lower, _ = _lid_lines(look, along, openness)
    roots = np.stack([along, np.where(on_upper, upper - 0.04, lower + 0.14)], -1)
    roots += rng.normal(0, 0.03, roots.shape)

    # Lashes swing down with the lid, and look short while they point at the camera.
    hang = np.clip(2 * lashes.droop - 1 + rng.uniform(0.6, 2) * (1 - openness), -1, 1)
    clumps = np.sin(along * rng.uniform(8, 25)) * rng.uniform(0, 0.3)
    sideways = 0.6 * along / half_width + lashes.sweep + clumps
    headings = np.stack([sideways, np.where(on_upper, hang, 0.8)], -1)
    headings += rng.normal(0, lashes.scatter, headings.shape)
    lengths = lashes.length * rng.uniform(0.4, 1, count) * np.where(on_upper, 1, 0.5)
    curl = rng.normal(0, 0.2, 2) + rng.normal(0, 0.12, (count, 1, 2))
    steps = np.linspace(0, 1, 4)[:, None]
    curves = (headings[:, None] * steps + curl * steps**2) * lengths[:, None, None]
    lines = framing.to_pixels(roots[:, None] + curves)

    shape, scale = (framing.height, framing.width), framing.iris_radius_px
    opacity = paint.strokes(shape, lines, lashes.thickness * scale * 0.5)
    opacity = np.maximum(opacity, paint.strokes(shape, lines[::2, :3], lashes.thickness * scale))
    return paint.blur(opacity, lashes.blur * scale) * lashes.opacity
