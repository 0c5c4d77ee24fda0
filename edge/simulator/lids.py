"""All that lies before the eyeball: lids, lashes, skin, obstacles and stray light."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge.simulator import paint
from edge.simulator.appearance import Appearance
from edge.simulator.paint import Ellipse, bell, blend, ramp

LID_POINTS = 9  # from corner to corner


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


class Cover(NamedTuple):
    """All but the eyeball: the image is `eyeball * transmission + front`."""

    transmission: np.ndarray
    front: np.ndarray
    aperture: np.ndarray


def lid_lines(look: Appearance, along: np.ndarray, openness: float) -> tuple[np.ndarray, ...]:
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
    bow = lids.bow * (1 - np.minimum(across * across, 2))
    return upper + bow, lower + bow, crease + bow


def _cheek_line(look: Appearance, along: np.ndarray) -> np.ndarray:
    lids = look.lids
    return lids.cheek + lids.bow + (lids.cheek_slope + lids.cheek_curve * along) * along


def lid_outline(look: Appearance, framing: Framing, openness: float) -> np.ndarray:
    """The opening, as a polygon of pixels: from a corner along the upper lid, and back along the
    lower one. A cheek that rises in front of a lid stands for it.
    """
    along = -look.lids.half_width * np.sin(np.linspace(-1.2, 1.2, LID_POINTS)) / np.sin(1.2)
    upper, lower, _ = lid_lines(look, along, openness)
    half_edge = (look.lids.softness + 1 / framing.iris_radius_px) / 2
    lower = np.minimum(lower - half_edge, _cheek_line(look, along))
    upper = np.minimum(upper + half_edge, lower)
    points = np.stack([np.r_[along, along[-2:0:-1]], np.r_[upper, lower[-2:0:-1]]], 1)
    return framing.to_pixels(points)


def draw_cover(look: Appearance, framing: Framing, openness: float) -> Cover:
    lids, scale, shape = look.lids, framing.iris_radius_px, (framing.height, framing.width)
    rng = np.random.default_rng([look.seed, 1])
    outline = Ellipse(*framing.centre_px, 2 * scale, 2 * scale, framing.roll_deg)
    along, down = paint.unit_disc(outline, (slice(0, shape[0]), slice(0, shape[1])))

    def texture(cells_per_radius: float, stretch: float = 1.0) -> np.ndarray:
        """Noise that is fixed to the face, so that it moves with a slip."""
        cells = rng.standard_normal((48, 48), np.float32)
        x, y = along * (cells_per_radius / stretch) + 24, down * cells_per_radius + 24
        return cv2.remap(cells, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    upper, lower, crease = lid_lines(look, along, openness)
    wobble = texture(2.0)
    below_upper, above_lower = down - upper + 0.015 * wobble * openness, lower - down
    near = ramp(lids.half_width * 1.1 - np.abs(along), 0.7)
    edge = lids.softness + 1 / scale
    aperture = np.clip(np.minimum(below_upper, above_lower) * (1 / edge), 0, 1)

    grain = texture(rng.uniform(6, 18))
    bare = 1 + look.skin_texture * (wobble + 0.8 * grain + texture(rng.uniform(4, 9), 8))
    skin = bare * (1 - lids.crease * near * bell(down - crease, rng.uniform(0.04, 0.3)))
    skin *= 1 - 0.4 * lids.crease * bell(above_lower + rng.uniform(0.4, 1), rng.uniform(0.05, 0.3))
    for _ in range(lids.wrinkles):
        line = above_lower if rng.random() < 0.5 else down - crease + 0.2
        fold = line + rng.uniform(0.2, 1.2) + rng.normal(0, 0.12) * along + 0.04 * wobble
        skin *= 1 - rng.uniform(-0.12, 0.3) * bell(fold, rng.uniform(0.03, 0.2))
    skin *= 1 + lids.rim * near * bell(above_lower + 0.75 * lids.rim_width, lids.rim_width)
    upper_rim = lids.upper_rim * min(openness, 1)
    if upper_rim:
        skin *= 1 + lids.rim * near * bell(below_upper + upper_rim / 2, upper_rim / 2 + 0.01)
    liner = bell(below_upper + upper_rim + 0.6 * lids.liner_width, lids.liner_width)
    skin *= 1 - np.clip(lids.liner * near * liner * (1 + 0.15 * (grain + wobble)), 0, 0.97)
    lash_line = above_lower + 0.1 + lids.rim_width
    skin *= 1 - lids.lower_liner * near * bell(lash_line, 0.04 + lids.liner_width / 2)
    brow = bell(down + lids.brow_gap - 0.07 * along * along, 0.45)
    skin *= 1 - np.clip(lids.brow * brow * (1 + 0.3 * grain), 0, 0.95)
    skin *= look.skin
    _blemish(skin, look, framing, openness, rng)

    corner_shade = rng.uniform(0, 0.75) * np.minimum(np.square(along / lids.half_width), 1)
    shade = (1 - lids.shadow * bell(below_upper, rng.uniform(0.1, 0.6))) * (1 - corner_shade)
    shade *= 1 - rng.uniform(0, 0.4) * bell(above_lower, 0.05) + 0.02 * wobble
    shade *= 1 + look.veins * grain * np.minimum(np.abs(along), 1)
    transmission, front = aperture * shade, skin * (1 - aperture)
    if lids.tears:
        front += lids.tears * aperture * bell(above_lower - edge, 0.03) * ramp(wobble, 1.5)

    def overlay(tone: np.ndarray | float, opacity: np.ndarray, hides: bool) -> None:
        blend(front, tone, opacity)
        np.multiply(transmission, 1 - opacity, out=transmission)
        if hides:
            np.multiply(aperture, 1 - opacity, out=aperture)

    if lids.caruncle:
        inner = along * rng.choice((-1, 1)) - lids.half_width + lids.caruncle + 0.08 * wobble
        flesh = bare * (1 + 0.08 * grain) * (look.skin * rng.uniform(0.55, 1.1))
        overlay(flesh, ramp(inner, 0.2) * aperture, hides=True)
    overlay(look.lashes.tone, _lashes(look, framing, openness, rng), hides=False)
    if lids.cheek < 3:
        ridge = _cheek_line(look, along)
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
    return Cover(transmission, front, aperture)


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
        down = lid_lines(look, along, openness)[1] + rng.normal(0.05, spread, look.sparkles)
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
    upper, lower, _ = lid_lines(look, along, openness)
    upper -= 0.04 + look.lids.upper_rim * min(openness, 1)
    roots = np.stack([along, np.where(on_upper, upper, lower + 0.06 + look.lids.rim_width)], -1)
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
