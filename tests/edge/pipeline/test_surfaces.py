"""A virtual wearer reads a screen while their head turns, and fingers hide tags."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.screens import Reader, screen_errors_deg
from edge.core.frame import Frame
from edge.core.notices import FixationOnSurface
from edge.simulator.screen import word_px


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    reader = Reader("lens=wide,blink_s=100", tmp_path_factory.mktemp("reader"), tracked=False)
    reader.time_s = 20
    return reader, reader.play(4)


def test_gaze_is_on_the_screen_at_the_eyes_rate(read):
    reader, samples = read
    errors = screen_errors_deg(reader.headset, samples[10:])
    assert errors[:100].mean() < 0.4  # with all the tags
    assert errors[-100:].mean() < 0.4  # with the two at the right


def test_each_word_is_one_fixation_though_the_head_turns(read):
    reader, samples = read
    fixations = [it.event for it in reader.notices if isinstance(it, FixationOnSurface)]
    words = np.array([word_px(slot) for slot in range(40, 47)])
    assert np.array([(it.x, it.y) for it in fixations[-7:]]) == pytest.approx(words, abs=20)
    rests_ms = [sample.on("screen").fixation_ms for sample in samples[10:]]
    assert 0 in rests_ms and 400 < max(rests_ms) < 750


def test_a_surface_that_is_not_seen_gives_no_position(read):
    reader = read[0]
    assert reader.finder.status()["screen"]["tags_seen"] == [2, 3]
    (placement,) = reader.keeper.placements
    reader.finder.on_frame("scene", Frame(np.zeros((480, 640, 3), np.uint8), 24 * 10**9, 0, 0))
    assert not reader.keeper.placements and not reader.finder.status()["screen"]["tags_seen"]

    reader.keeper.placements = (replace(placement, time_ns=23_700_000_000),)  # the scene stalls
    (sample,) = reader.play(0.01)
    assert sample.valid and not sample.surfaces
