"""Kinds of headset camera whose pictures an ordinary random draw seldom comes near."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge.simulator.appearance import Appearance


class Mount(NamedTuple):
    share: float  # of random eyes
    change: Callable[[Appearance, np.random.Generator], Appearance]
    log_scale: tuple[float, float, float]  # least, usual and most iris radius, over the frame
    centring: float = 2.8  # 1 puts the pupil at the frame's edge as often as in its middle
    sideways: float = 0.0  # the share of eyes that are seen nearly edge-on
    least_dilation: float = 0.0  # the pupil's width over the iris's


def _in_a_visor(look: Appearance, rng: np.random.Generator) -> Appearance:
    """A cheap camera low in a headset: out of focus, with a lit cheek before a dim eye."""
    iris = look.skin * rng.uniform(0.2, 0.6)
    return replace(
        look,
        lids=replace(look.lids, cheek=rng.uniform(0.2, 1.3), cheek_slope=rng.uniform(-0.5, 0.5)),
        sensor=replace(look.sensor, blur_px=rng.uniform(1.5, 5), gain=rng.uniform(0.6, 1.5)),
        iris=iris,
        sclera=iris * rng.uniform(1.2, 2.2),
        pupil=iris * rng.uniform(0.25, 0.7),
        glint_radius=rng.uniform(0.04, 0.1),
        vignette=look.vignette / 2,
        reflections=0,
    )


def _from_the_side(look: Appearance, rng: np.random.Generator) -> Appearance:
    """The pupil is a slit in an iris that hardly shows, and the glints have left the cornea."""
    iris = look.skin * rng.uniform(0.45, 1)
    return replace(
        look,
        lids=replace(look.lids, upper=look.lids.upper + rng.uniform(0, 0.4)),
        sensor=replace(look.sensor, gain=min(look.sensor.gain, 0.85 / iris)),
        iris=iris,
        sclera=iris * rng.uniform(1, 1.6),
        limbus=look.limbus * rng.random(),
        pupil=iris * rng.uniform(0.05, 0.55),
        glints=look.glints * int(rng.random() < 0.35),
    )


def _washed_out(look: Appearance, rng: np.random.Generator) -> Appearance:
    """A colour sensor with no infrared filter, far from an eye with narrow lids."""
    iris = look.skin * rng.uniform(0.45, 0.95)
    lower = rng.uniform(0.1, 0.7)
    return replace(
        look,
        lids=replace(look.lids, upper=rng.uniform(0.4, 0.9), lower=lower, meeting=0.7 * lower),
        lashes=replace(look.lashes, tone=iris * rng.uniform(0.4, 1.1), droop=rng.random()),
        vignette=rng.uniform(0, 0.9),
        sensor=replace(
            look.sensor, veil=rng.uniform(0.15, 0.55), gain=rng.uniform(0.35, 0.7) / iris
        ),
        iris=iris,
        sclera=iris * rng.uniform(1, 1.7),
        pupil=iris * rng.uniform(0.3, 0.82),
        glint_radius=min(look.glint_radius, 0.07),
    )


def _on_the_axis(look: Appearance, rng: np.random.Generator) -> Appearance:
    """Lit from beside the lens, so that the retina shines back through the pupil."""
    iris = min(look.iris, rng.uniform(0.2, 0.5))
    return replace(
        look,
        sensor=replace(look.sensor, gain=min(look.sensor.gain, 1.2)),
        iris=iris,
        pupil=max(iris * rng.uniform(1.35, 2.5), rng.uniform(0.2, 1.0)),
        glints=min(look.glints, 2),
        glint_radius=min(look.glint_radius, 0.06),
    )


def _for_the_iris(look: Appearance, rng: np.random.Generator) -> Appearance:
    """Sharp and close, as a camera that identifies people is."""
    return replace(
        look,
        sensor=replace(look.sensor, blur_px=rng.uniform(0.2, 0.7)),
        iris_texture=rng.uniform(0.04, 0.22),
        crypts=rng.uniform(0.04, 0.2),
        pupil=look.iris * rng.uniform(0.05, 0.55),
        obstacles=0,
    )


def _in_the_dark(look: Appearance, rng: np.random.Generator) -> Appearance:
    """Closed goggles: a wide black pupil, in an iris that is nearly as pale as the sclera."""
    iris = look.skin * rng.uniform(0.55, 1)
    return replace(
        look,
        sensor=replace(look.sensor, gain=min(look.sensor.gain, 0.85 / iris)),
        iris=iris,
        sclera=iris * rng.uniform(0.95, 1.3),
        limbus=look.limbus * rng.random(),
        pupil=iris * rng.uniform(0.02, 0.3),
        pupil_shading=0.0,
    )


USUAL = Mount(0.46, lambda look, _: look, (-2.9, -1.5, -0.8))
MOUNTS = (
    USUAL,
    Mount(0.07, _in_a_visor, (-1.8, -1.25, -0.7)),
    Mount(0.1, _from_the_side, (-2.2, -1.5, -0.9), sideways=1),
    Mount(0.15, _washed_out, (-2.6, -1.9, -1.3), centring=1.6, sideways=0.25),
    Mount(0.06, _on_the_axis, (-2.4, -1.45, -0.8)),
    Mount(0.08, _for_the_iris, (-1.6, -1.05, -0.6), centring=5, least_dilation=0.25),
    Mount(0.08, _in_the_dark, (-1.9, -1.2, -0.6), centring=4, least_dilation=0.36),
)
