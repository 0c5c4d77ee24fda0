from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.simulator.appearance import Appearance
from edge.simulator.lids import Framing
from edge.simulator.paint import Ellipse, around, coverage
from edge.simulator.renderer import EyePose, EyeRenderer
from edge.simulator.stills import random_eye


@given(
    st.floats(40, 60), st.floats(40, 60), st.floats(10, 60), st.floats(0.4, 1), st.floats(0, 180)
)
def test_an_ellipse_is_drawn_where_its_label_says(x, y, major, ratio, angle_deg):
    ellipse, image = Ellipse(x, y, major, major * ratio, angle_deg), np.zeros((100, 100))
    window = around(ellipse, image.shape, 1)
    image[window] = coverage(ellipse, window, 1)
    centre = [np.average(axis, weights=image) for axis in np.indices(image.shape)]
    assert centre == pytest.approx([y, x], abs=0.05)
    assert image.sum() == pytest.approx(np.pi / 4 * major**2 * ratio, rel=0.03)


def test_the_state_follows_the_lids():
    pose = EyePose(Ellipse(96, 96, 30, 30, 0), Ellipse(96, 96, 80, 80, 0))
    renderer, rng = EyeRenderer(Appearance()), np.random.default_rng(0)
    drawings = [
        renderer.draw(Framing(192, 192, (96, 96), 40), replace(pose, openness=openness), rng)
        for openness in (1.0, 0.4, 0.0)
    ]
    assert [drawing.state for drawing in drawings] == ["open", "medium", "closed"]


@given(st.integers(0, 2**32), st.integers(48, 160), st.integers(48, 160))
def test_a_seed_always_draws_the_same_eye(seed, width, height):
    one, again = (random_eye(np.random.default_rng(seed), width, height) for _ in range(2))
    assert one.drawing.pixels.shape == (height, width)
    assert np.array_equal(one.drawing.pixels, again.drawing.pixels)
    assert 0 <= one.drawing.visible_share <= 1
