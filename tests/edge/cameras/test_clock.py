import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.cameras.clock import MAX_AGE_NS, DeviceClock

MS = 1_000_000
START = 10**12


def lateness_ms(offsets_ms, delays_ms):
    """How long after the exposure each frame is said to have been captured."""
    clock, late = DeviceClock(), []
    for index, (offset, delay) in enumerate(zip(offsets_ms, delays_ms, strict=True)):
        exposed = START + index * 10 * MS
        late.append(
            round((clock.capture_ns(exposed + offset * MS, exposed + delay * MS) - exposed) / MS)
        )
    return late


def test_stamps_on_our_clock_are_kept():
    assert lateness_ms([0] * 3, [4, 9, 5]) == [0, 0, 0]


def test_another_clock_takes_out_jitter():
    assert lateness_ms([29_000] * 4, [4, 2, 9, 5]) == [4, 2, 2, 2]


def test_jumps_either_way_fall_back_to_arrival():
    assert lateness_ms([0, 60_000, 60_000, -5000, -5000], [3] * 5) == [0, 3, 3, 3, 3]


@pytest.mark.parametrize("offset_ms", [0, 29_000, -29_000])
def test_frames_that_were_held_up_do_not_pass_for_fresh_ones(offset_ms):
    assert lateness_ms([offset_ms] * 4, [0, 700, 690, 400]) == [0, 200, 190, 0]


def test_a_clock_that_has_lost_time_is_followed_again():
    assert lateness_ms([0] * 200, [0] + [700] * 199)[-90:] == [700] * 90


def test_a_stuck_stamp_gives_arrival():
    assert lateness_ms([0, -10, -20], [3, 4, 5]) == [0, 4, 5]


@given(st.lists(st.integers(0, 2 * START) | st.integers(START - 10**9, START + 10**9)))
def test_any_stamps_give_times_shortly_before_arrival(stamps):
    clock = DeviceClock()
    for index, stamp in enumerate(stamps):
        arrival = START + index * 5 * MS
        assert 0 <= arrival - clock.capture_ns(stamp, arrival) <= MAX_AGE_NS
