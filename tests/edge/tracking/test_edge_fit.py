import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.simulator.paint import Ellipse, blur, spot
from edge.tracking.eye.edge_fit import fit_edge

MISS = st.floats(-1, 1)


def picture(*spots):
    light = np.full((120, 120), 120, np.float32)
    for ellipse, tone in spots:
        spot(light, ellipse, tone, 1, 1)
    return blur(light, 0.8).round().astype(np.uint8)


@given(MISS, MISS, st.floats(30, 80), st.floats(0.6, 1), st.floats(0, 180))
def test_a_near_miss_moves_onto_the_centre(right, down, major, ratio, angle_deg):
    pupil = Ellipse(60.3, 59.6, major, major * ratio, angle_deg)
    guess = pupil._replace(x=pupil.x + right, y=pupil.y + down, major=major * 1.03)
    fit = fit_edge(picture((pupil, 20)), *guess)
    assert math.dist(fit[:2], pupil[:2]) < 0.2
    assert fit[2:4] == pytest.approx(pupil[2:4], rel=0.015)
    assert fit.support > 0.7


def test_a_glint_on_the_edge_does_not_pull():
    pupil = Ellipse(60, 60, 40, 40, 0)
    fit = fit_edge(picture((pupil, 20), (Ellipse(80, 60, 8, 8, 0), 255)), *pupil)
    assert math.dist(fit[:2], (60, 60)) < 0.1


def test_without_an_edge_nothing_moves():
    fit = fit_edge(picture(), 50, 50, 20, 20, 0)
    assert fit[:4] == (50, 50, 20, 20)
    assert fit.support < 0.4
