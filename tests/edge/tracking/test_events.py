from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import events as benchmark
from benchmarks.recording import CALIBRATION, START_NS, TARGETS_PX, scanpath
from edge.calibrating.keeper import Keeper
from edge.pipeline.events import EventService
from edge.tracking.events import EventDetector, find_events
from firmware_bridge.sample import EyeSample, EyeState, GazeSample

LENS = CALIBRATION.lens
MS = 1_000_000
EYES = {
    "o": (EyeSample(EyeState.OPEN),) * 2,
    "c": (EyeSample(EyeState.CLOSED),) * 2,
    "w": (EyeSample(EyeState.CLOSED), EyeSample(EyeState.OPEN)),  # a wink
    "m": (None, EyeSample(EyeState.CLOSED)),  # monocular
    "-": (None, None),
}


def of_kind(events, kind):
    return [event for event in events if event.kind == kind]


def lids(letters):
    """One letter each 10 ms."""
    return [
        GazeSample(n, n * 10 * MS, left=EYES[letter][0], right=EYES[letter][1])
        for n, letter in enumerate(letters)
    ]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        pytest.param("oo" + "c" * 12 + "o" * 9, [("blink", 20, 120)], id="blink"),
        pytest.param("oo" + "m" * 12 + "o" * 9, [("blink", 20, 120)], id="one eye"),
        pytest.param("oo" + "c" * 80 + "o" * 9, [("closure", 20, 800)], id="closure"),
        pytest.param("occccoccccoooooo", [("blink", 10, 90)], id="glimpse of the pupil"),
        pytest.param("occcoooooooccco", [("blink", 10, 30), ("blink", 110, 30)], id="two"),
        pytest.param("o" + "c" * 70, [("closure", 10, 690)], id="closed at the end"),
        pytest.param("ococococococooooo", [], id="stray frames"),
        pytest.param("oo" + "w" * 12 + "oo", [], id="wink"),
        pytest.param("oo" + "-" * 12 + "oo", [], id="camera lost"),
    ],
)
def test_lids(letters, expected):
    events = find_events(lids(letters), None)
    assert [(e.kind, e.onset_ns // MS, e.duration_ns // MS) for e in events] == expected


def test_a_pause_in_the_stream_is_not_a_closure():
    samples = lids("occcc" + "o" * 100 + "o")
    assert [e.duration_ns // MS for e in find_events(samples[:5] + samples[-1:], None)] == [30]


def test_onsets_are_told_while_the_eyes_are_still_closed():
    events = EventDetector(None).push(lids("o" + "c" * 60))
    assert [(e.kind, e.onset_ns) for e in events] == [
        ("blink_onset", 10 * MS),
        ("closure_onset", 10 * MS),
    ]


@pytest.mark.parametrize("noise_px", [0.0, 0.25, 1.5])  # 1.5 px is 0.3 degrees
@pytest.mark.parametrize("rate_hz", [30, 60, 200, 500])
def test_a_known_scanpath(rate_hz, noise_px):
    events = find_events(scanpath(3.9, rate_hz, noise_px), LENS)
    fixations, saccades = of_kind(events, "fixation"), of_kind(events, "saccade")
    visited = [*TARGETS_PX[:3], *TARGETS_PX[2:]] * 2  # the blink splits the third
    assert [(e.x, e.y) for e in fixations] == [pytest.approx(t, abs=2) for t in visited]
    onsets_ms = [(saccade.onset_ns - START_NS) / MS for saccade in saccades]
    assert onsets_ms == pytest.approx([360 + 400 * n for n in range(9)], abs=12 + 1000 / rate_hz)
    assert saccades[0].amplitude_deg == pytest.approx(37, abs=1.5)
    assert len(of_kind(events, "blink")) == 2


def test_an_assumed_lens_gives_events_without_angles():
    events = find_events(scanpath(1), LENS, lens_known=False)
    assert of_kind(events, "saccade")
    assert {(e.amplitude_deg, e.peak_deg_s, e.dispersion_deg) for e in events} == {(None,) * 3}


def test_live_events_are_the_offline_ones():
    notices = []
    service = EventService(Keeper("headset", {"right": ""}, CALIBRATION), notices.append)
    for sample in scanpath(4.2):
        service.on_sample(sample)
    live = [(n.time_ns, n.subject, n.details["duration_ms"]) for n in notices]
    events = find_events(scanpath(4.2), LENS)[:-1]  # the last fixation has not ended
    offline = [(e.onset_ns, f"event.{e.kind}", e.duration_ns / MS) for e in events]
    assert sorted(item for item in live if "onset" not in item[1]) == offline


@given(
    st.lists(
        st.tuples(st.integers(0, 100), st.none() | st.floats(-1e4, 1e4)), min_size=20, max_size=150
    )
)
def test_movements_never_overlap(steps):
    samples, time_ns = [], 0
    for elapsed_ms, x in steps:
        for _ in range(6):
            time_ns += elapsed_ms * MS // 6
            samples.append(replace(GazeSample(0, time_ns), gaze_x=x, gaze_y=x))
    end_ns = 0
    for event in find_events(samples, LENS):
        assert event.onset_ns >= end_ns and event.duration_ns > 0
        end_ns = event.onset_ns + event.duration_ns


def test_agreement_with_the_experts_of_lund2013(real_data):
    trials = benchmark.read_trials(real_data / "events" / "lund2013")
    assert (benchmark.score(benchmark.label_with_gazed, trials) > [0.79, 0.87, 0.77]).all()
