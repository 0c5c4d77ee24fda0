from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.pipeline.pairing import Pairer, Sighting
from firmware_bridge.sample import EyeSample, EyeState

MS = 1_000_000
START = 1000 * MS


def camera(eye, first_ms, count, period_ms=5, delay_ms=0):
    times = [START + round((first_ms + n * period_ms) * MS) for n in range(count)]
    found = EyeSample(EyeState.CLOSED)
    return [Sighting(eye, found, t, t + round(delay_ms * MS), period_ms * MS) for t in times]


def play(*cameras):
    """Each group with the time at which it came out, and the pairer."""
    pairer, groups = Pairer(2), []

    def call(sightings, now_ns):
        groups.extend((group, now_ns) for group in pairer.pair(sightings, now_ns))

    for sighting in sorted((s for each in cameras for s in each), key=lambda s: s.arrival_ns):
        if pairer.deadline_ns and pairer.deadline_ns < sighting.arrival_ns:
            call([], pairer.deadline_ns)
        call([sighting], sighting.arrival_ns)
    if pairer.deadline_ns:
        call([], pairer.deadline_ns)
    return groups, pairer


@pytest.mark.parametrize("offset_ms", [0, 0.3, 2.4, 2.5, 2.6, 4.9])
def test_each_frame_is_paired_with_a_near_one_as_soon_as_that_comes(offset_ms):
    groups, pairer = play(camera("right", 0, 100), camera("left", offset_ms, 100))
    assert pairer.late == 0
    for (first, second), sent_ns in groups[1:-1]:
        assert second.capture_ns - first.capture_ns <= 3 * MS
        assert sent_ns == second.arrival_ns


def test_a_lost_eye_is_waited_for_only_briefly_and_rejoins():
    groups, _ = play(camera("right", 0, 100), camera("left", 0, 10) + camera("left", 300, 40))
    assert len(groups) == 100
    for (only,), sent_ns in groups[13:60]:
        assert sent_ns == only.arrival_ns
    assert all(len(group) == 2 for group, _ in groups[62:])


def test_a_late_eye_is_dropped_and_counted_while_the_other_carries_on():
    groups, pairer = play(camera("right", 0, 100), camera("left", 0, 90, delay_ms=30))
    assert [[seen.eye for seen in group] for group, _ in groups] == [["right"]] * 100
    assert pairer.late == 90


def test_a_slower_eye_does_not_slow_the_stream():
    groups, _ = play(camera("right", 0, 200), camera("left", 1, 50, period_ms=20))
    assert len(groups) == 200
    assert sum(len(group) == 2 for group, _ in groups) == 50


def test_eyes_that_come_together_after_a_pause_stay_together():
    pairer = Pairer(2)
    for time_ms in (0, 500):
        pair = camera("right", time_ms, 1) + camera("left", time_ms, 1)
        assert pairer.pair(pair, pair[0].arrival_ns) == [tuple(pair)]


frames = st.lists(st.tuples(st.floats(0, 200), st.floats(0, 20)), max_size=40)


@given(frames, frames)
def test_times_only_increase_and_every_frame_is_used_once_or_counted(right, left):
    cameras = [
        camera(eye, time_ms, 1, delay_ms=delay_ms)
        for eye, times in (("right", right), ("left", left))
        for time_ms, delay_ms in times
    ]
    groups, pairer = play(*cameras)
    assert all(a[-1].capture_ns < b[-1].capture_ns for (a, _), (b, _) in pairwise(groups))
    assert sum(len(group) for group, _ in groups) + pairer.late == len(cameras)
    for group, _ in groups:
        assert len({seen.eye for seen in group}) == len(group)
