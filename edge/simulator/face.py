"""The lids and skin around one of the virtual wearer's eyes, as they move."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from edge.simulator.appearance import Appearance, Lashes, Lids
from edge.simulator.lids import Framing
from edge.simulator.paint import Ellipse, unit_disc
from edge.simulator.renderer import Drawing, EyePose, EyeRenderer
from firmware_bridge.sample import EYES, Eye

# Lengths are in iris radii. Lids move in steps, so that the skin is seldom drawn afresh.
LID_STEP = 0.04
SQUINT_STEPS = 3
LOWER_LID_FOLLOWS = 0.3  # as far as the upper one
SQUINT_UPPER, SQUINT_LOWER = 0.25, 0.4
CHEEK_RISE, BROW_RISE = 0.25, 0.35
STILL_SKIN = 1.4  # up and down from the corners; no pupil is seen beyond it


class Expression(NamedTuple):
    lid_drop: float = 0.0  # in iris radii, as the lids follow the gaze
    squint: float = 0.0  # 1 is a full squint, and -1 a raised brow


class Face:
    def __init__(self, wearer: int, eye: Eye) -> None:
        self._look = _looks(wearer, eye)
        # A renderer redraws the skin whenever the lids move, so each lid position has its own.
        self._renderer = lru_cache(maxsize=64)(self._new_renderer)

    def draw(
        self, framing: Framing, pose: EyePose, expression: Expression, noise: np.random.Generator
    ) -> Drawing:
        drop = round(expression.lid_drop / LID_STEP) * LID_STEP
        squint = round(expression.squint * SQUINT_STEPS) / SQUINT_STEPS
        drawing = self._renderer(drop, squint, pose.openness).draw(framing, pose, noise)
        if not squint:
            return drawing
        pixels = cv2.remap(
            drawing.pixels, *_pulled(framing, squint), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        return drawing._replace(pixels=pixels)

    def _new_renderer(self, drop: float, squint: float, _openness: float) -> EyeRenderer:
        lids = self._look.lids
        upper = max(0.1, lids.upper - drop - SQUINT_UPPER * squint)
        lower = lids.lower + LOWER_LID_FOLLOWS * drop - SQUINT_LOWER * max(squint, 0)
        lids = replace(lids, upper=upper, lower=lower, meeting=min(lids.meeting, lower))
        return EyeRenderer(replace(self._look, lids=lids))


@lru_cache(maxsize=16)
def _pulled(framing: Framing, squint: float) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel comes from while a squint lifts the cheek, or the brow is raised."""
    across = 2 * framing.iris_radius_px
    outline = Ellipse(*framing.centre_px, across, across, framing.roll_deg)
    along, down = unit_disc(outline, (slice(0, framing.height), slice(0, framing.width)))
    side, rise = (1, CHEEK_RISE) if squint > 0 else (-1, BROW_RISE)
    down = down + abs(squint) * rise * np.clip((side * down - STILL_SKIN) / 0.6, 0, 1)
    x, y = np.moveaxis(framing.to_pixels(np.stack(np.broadcast_arrays(along, down), -1)), -1, 0)
    return x.astype(np.float32), y.astype(np.float32)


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
