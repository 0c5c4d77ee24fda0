import numpy as np
import pytest

from benchmarks.recording import scanpath
from edge.pipeline.smoothing import GazeSmoother
from firmware_bridge.sample import GazeSample


def smoothed(gaze_px):
    smoother = GazeSmoother()
    samples = [GazeSample(n, n * 5_000_000, 0, None, x, y) for n, (x, y) in enumerate(gaze_px)]
    return np.array([(s.gaze_x, s.gaze_y) for s in map(smoother.smooth, samples)], float)


@pytest.mark.parametrize("noise_px", [0.1, 1, 10])
def test_fixations_are_steadied_and_a_saccade_passes_at_once(noise_px):
    gaze = np.random.default_rng(0).normal(0, noise_px, (1000, 2))
    gaze[800:] += 10 * noise_px
    result = smoothed(gaze)
    assert result[200:800].std() < 0.45 * noise_px
    assert (result[800] == gaze[800]).all()


def test_pursuit_lags_by_no_more_than_the_noise_explains():
    gaze = np.random.default_rng(0).normal(0, 1, (1000, 2)) + np.arange(1000)[:, None] / 2
    assert np.linalg.norm(smoothed(gaze) - gaze, axis=1)[200:].max() < 4.5


def test_nothing_is_carried_over_a_blink():
    samples = list(scanpath(1.2))
    result = list(map(GazeSmoother().smooth, samples))
    closed = [n for n, sample in enumerate(samples) if not sample.valid]
    assert result[closed[0] : closed[-1] + 2] == samples[closed[0] : closed[-1] + 2]
    assert result[closed[-1] + 3] != samples[closed[-1] + 3]
