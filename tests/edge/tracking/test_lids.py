import json
from pathlib import Path

import numpy as np
import pytest

from edge import EyeTracker
from edge.labels.eyes import gap_px
from edge.simulator.appearance import Appearance
from edge.simulator.lids import LID_POINTS, Framing, lid_outline
from tests.eyes import eye
from training.gathering import gather

FRAMING = Framing(192, 192, (96, 96), 36)  # that of `eye`


def test_the_gap_follows_the_lids():
    steps = (1.0, 0.85, 0.7, 0.55, 0.4, 0.25, 0.0)
    *found, shut = (EyeTracker().track(eye(openness=it)[0]).aperture_px for it in steps)
    truth = [gap_px(lid_outline(Appearance(), FRAMING, it), (192, 192)) for it in steps[:-1]]
    assert found == pytest.approx(truth, abs=0.06 * 72)  # of the iris's width
    assert found == sorted(found, reverse=True)
    assert shut < 3


def test_openness_is_relative_to_the_wearers_own_gap():
    tracker = EyeTracker()
    usual = [tracker.track(eye(openness=0.7)[0]) for _ in range(20)]
    assert usual[0].openness < 0.95
    assert usual[-1].openness == pytest.approx(1, abs=0.02)
    wider, half, shut = (tracker.track(eye(openness=it)[0]).openness for it in (1.0, 0.3, 0.0))
    assert (wider, half, shut) == pytest.approx((1, 0.5, 0), abs=0.1)


def test_lids_that_creep_are_not_left_behind():
    following, fresh = EyeTracker(), EyeTracker(stills=True)
    for openness in np.linspace(1, 0.6, 60):
        pixels, _ = eye(openness=openness)
        gaps = [tracker.track(pixels).aperture_px for tracker in (following, fresh)]
        assert gaps[0] == pytest.approx(gaps[1], rel=0.08)


def test_the_iris_and_the_corners_are_in_the_frames_own_pixels():
    tracker, (pixels, pupil) = EyeTracker(), eye()
    found = tracker.track(np.pad(pixels, ((10, 0), (50, 0))))
    iris, corners = tracker.outline
    assert iris.major == found.iris_px == pytest.approx(72, rel=0.1)
    assert (iris.x - 50, iris.y - 10) == pytest.approx(pupil[:2], abs=3)
    drawn = lid_outline(Appearance(), FRAMING, 1)[[LID_POINTS - 1, 0]]
    assert np.array(corners) - (50, 10) == pytest.approx(drawn, abs=12)


def test_a_frame_without_an_eye_has_no_lids_and_is_not_closed():
    tracker = EyeTracker()
    found = tracker.track(np.random.default_rng(0).integers(0, 255, (192, 192), np.uint8))
    assert (found.state, found.aperture_px, found.openness) == ("medium", None, None)
    assert tracker.outline is None


def test_real_lids_and_irises(real_data, gazed, tmp_path):
    listed = Path(__file__).parents[3] / "training/labels/lids-for-measuring.csv"
    gather(listed, real_data, tmp_path / "lids")
    scores = json.loads(gazed("evaluate", tmp_path / "lids", "--json").stdout)["sets"]["lids"]
    assert scores["images"] > 200
    assert max(scores["gap_error_percent"], scores["iris_size_error_percent"]) <= 8
