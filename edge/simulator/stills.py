"""Unrelated labelled images, for training, quantizing and benchmarks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge.simulator import paint
from edge.simulator.appearance import Appearance, random_appearance
from edge.simulator.lids import Framing, lid_lines, lid_outline
from edge.simulator.mounts import MOUNTS, USUAL
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import Drawing, EyePose, EyeRenderer


class Still(NamedTuple):
    drawing: Drawing
    pupil: Ellipse  # where it is, or would be behind the lids
    iris: Ellipse
    outline: np.ndarray  # of the opening between the lids


def random_eye(
    rng: np.random.Generator, width: int = 192, height: int = 192, look: Appearance | None = None
) -> Still:
    """Any eye, from any angle, at any stage of a blink."""
    mount = USUAL if look else MOUNTS[rng.choice(len(MOUNTS), p=[it.share for it in MOUNTS])]
    look = look or mount.change(random_appearance(rng), rng)
    log_scale = rng.triangular(*mount.log_scale)
    scale = float(min(width, height) * np.exp(log_scale))
    roll_deg = rng.normal(0, 12) + 180 * (rng.random() < 0.35)
    if rng.random() < 0.25:
        roll_deg = rng.uniform(0, 360)

    # The pupil may lie anywhere in the frame; the lids are placed around it.
    place = rng.beta(mount.centring, mount.centring, 2) * (width, height)
    attentive = rng.random() < 0.3  # wide open, and looking ahead
    turn = np.clip(rng.normal((0, -0.03), (0.3, 0.1) if attentive else (0.42, 0.24)), -0.95, 0.95)
    sideways = rng.random() < mount.sideways
    if sideways and rng.random() < 0.5:  # so far that the iris lies in a corner
        turn[0] = np.sign(turn[0]) * rng.uniform(0.6, 1.1)
    offset = turn * (0.85 * look.lids.half_width, 1.4) + (0, (look.lids.lower - 0.9) / 2)
    offset[1] += look.lids.bow * (1 - (0.85 * turn[0]) ** 2)
    blinking = not attentive and rng.random() < 0.52
    openness = max(0.0, rng.uniform(*((-0.35, 0.8) if blinking else (0.8, 1.15))))
    if not attentive and openness > 0.3 and rng.random() < 0.55:  # narrow lids follow the pupil
        upper, lower, _ = lid_lines(look, offset[:1], openness)
        offset[1] = (upper + (lower - upper) * rng.uniform(0, 0.9)).item()
    centre = place - Framing(width, height, (0, 0), scale, roll_deg).to_pixels(offset)
    framing = Framing(width, height, (float(centre[0]), float(centre[1])), scale, float(roll_deg))

    tilt = turn + rng.normal(0, 0.3, 2)  # the camera is off-axis too
    squash = max(0.3, float(np.cos(min(np.hypot(*tilt), 1.5))))
    if sideways:
        tilt, squash = np.array([np.sign(turn[0]), rng.normal(0, 0.7)]), rng.uniform(0.22, 0.58)
    angle_deg = float(np.degrees(np.arctan2(tilt[1], tilt[0])) + 90 + roll_deg)
    dilation = rng.triangular(0.12, 0.33, 0.7) if rng.random() < 0.78 else rng.uniform(0.45, 0.85)
    dilation = max(dilation, mount.least_dilation * rng.uniform(1, 1.8))
    diameter = max(4.0, 2 * scale * dilation, 4.0 / squash * sideways)
    # A pupil that blur has wiped out would teach a network to see pupils everywhere.
    most_blur_px = diameter * min(1 / 8, squash / 4)
    look = replace(
        look, sensor=replace(look.sensor, blur_px=min(look.sensor.blur_px, most_blur_px))
    )
    minor = diameter * min(1.0, squash * rng.uniform(0.92, 1.1))
    x, y = place.tolist()
    pupil = Ellipse(x, y, diameter, minor, (angle_deg + rng.normal(0, 6)) % 180)
    # The cornea refracts the pupil away from the iris's centre, the more so from the side.
    x, y = (place + rng.normal(0, 0.04 + 0.12 * (1 - squash), 2) * scale).tolist()
    iris = Ellipse(x, y, 2 * scale, 2 * scale * squash, angle_deg)

    drawing = EyeRenderer(look).draw(framing, EyePose(pupil, iris, openness), rng)
    return Still(drawing, pupil, iris, lid_outline(look, framing, openness))


def random_clutter(rng: np.random.Generator, width: int = 192, height: int = 192) -> np.ndarray:
    """What an eye camera sees when nobody wears it."""
    shape = (height, width)
    light = np.full(shape, rng.uniform(0, 1.1), np.float32)
    for _ in range(rng.integers(4)):
        light *= np.exp(
            paint.smooth_noise(rng, shape, 2 ** rng.uniform(0, 7)) * rng.random() ** 2 / 2
        )
    if rng.random() < 0.4:  # foliage, cloth or print
        leaves = np.sum([paint.smooth_noise(rng, shape, 2**it) for it in rng.uniform(1, 5.5, 3)], 0)
        paint.blend(light, rng.random(), paint.ramp(leaves, rng.uniform(0.5, 5)))
    for _ in range(int(rng.integers(-4, 14))):
        centre, size = rng.random(2) * (width, height), width * rng.uniform(0.15, 0.8) ** 2
        thing = paint.blur(paint.stray_shape(rng, shape, centre, size), rng.uniform(0, 3))
        paint.blend(light, rng.random() ** 2, thing)
    return paint.expose(light, random_appearance(rng).sensor, rng)
