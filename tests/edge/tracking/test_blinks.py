import numpy as np
import pytest

from edge.tracking.events import EventDetector, find_events
from firmware_bridge.sample import EyeSample, EyeState, GazeSample

RATES_HZ = pytest.mark.parametrize("rate_hz", [30, 60, 200, 500])


def lids(course, rate_hz, other=None):
    """`course` maps milliseconds to openness. The pupil is hidden below a quarter."""
    times_ms = np.arange(0, 3000, 1000 / rate_hz)
    noise = np.random.default_rng(0).normal(0, 0.02, len(times_ms))
    openness = (np.interp(times_ms, list(course), list(course.values())) + noise).clip(0, 1)
    return [
        GazeSample(
            n,
            round(time_ms * 1e6),
            left=other,
            right=EyeSample(EyeState.CLOSED if value < 0.25 else EyeState.OPEN, openness=value),
        )
        for n, (time_ms, value) in enumerate(zip(times_ms, openness.tolist(), strict=True))
    ]


@RATES_HZ
@pytest.mark.parametrize(
    ("course", "expected"),
    [
        pytest.param({1000: 1, 1080: 0, 1130: 0, 1300: 1}, [("blink", 1000, 1290, 1)], id="whole"),
        pytest.param({1000: 1, 1080: 0.45, 1250: 1}, [("blink", 1000, 1240, 0.55)], id="partial"),
        pytest.param(
            {1000: 0.6, 1080: 0.3, 1250: 0.6}, [("blink", 1000, 1240, 0.5)], id="narrow lids"
        ),
        pytest.param(
            {1000: 1, 1080: 0, 2000: 0, 2200: 1}, [("closure", 1000, 2190, 1)], id="closure"
        ),
        pytest.param(
            {1000: 1, 1080: 0, 1130: 0, 1250: 0.7}, [("blink", 1000, 1260, 1)], id="ends lower"
        ),
        pytest.param(
            {1000: 1, 1080: 0, 1130: 0, 1250: 0.7, 1320: 0, 1370: 0, 1550: 1},
            [("blink", 1000, 1250, 1), ("blink", 1270, 1530, 1)],
            id="two in a row",
        ),
        pytest.param({1000: 1, 1060: 0.55, 2000: 0.55, 2060: 1}, [], id="a glance down"),
        pytest.param({1000: 1, 1080: 0.8, 1250: 1}, [], id="a flutter"),
        pytest.param({1000: 1, 1001: 0.5, 1010: 0.5, 1011: 1}, [], id="a stray reading"),
    ],
)
def test_the_lids_give_onset_end_and_depth(course, expected, rate_hz):
    events = find_events(lids(course, rate_hz), None)
    assert [event.kind for event in events] == [kind for kind, *_ in expected]
    for event, (_, onset_ms, end_ms, depth) in zip(events, expected, strict=True):
        assert event.onset_ns / 1e6 == pytest.approx(onset_ms, abs=50)
        assert (event.onset_ns + event.duration_ns) / 1e6 == pytest.approx(end_ms, abs=60)
        assert event.depth == pytest.approx(depth, abs=0.1)


def test_a_wink_is_no_blink():
    wide = EyeSample(EyeState.OPEN, openness=1.0)
    assert find_events(lids({1000: 1, 1080: 0, 1130: 0, 1300: 1}, 200, wide), None) == []


@pytest.mark.parametrize("lowest", [0, 0.45])
def test_a_listener_hears_each_onset_before_its_blink(lowest):
    samples = lids({1000: 1, 1080: lowest, 1130: lowest, 1300: 1}, 200)
    onset, blink = EventDetector(None).push(samples)
    assert (onset.kind, blink.kind, onset.onset_ns) == ("blink_onset", "blink", blink.onset_ns)
