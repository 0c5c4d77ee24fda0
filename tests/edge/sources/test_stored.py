import pytest

from edge.files.shots import Shot
from edge.sources.stored import timed, turns


def footage(times_ms):
    return (Shot(index, None, time_s=ms / 1000) for index, ms in enumerate(times_ms))


def turns_of(eyes):
    return turns([timed(*each) for each in eyes.items()])


@pytest.mark.parametrize(
    ("stamps_ms", "expected_ms"),
    [
        ([900, 905, 910, 0, 5, 15, 20], [900, 905, 910, 915, 920, 930, 935]),
        ([900, 905, 0, 915, 920], [900, 905, 910, 915, 920]),
        ([900, 905, 9e6, 915, 920], [900, 905, 910, 915, 920]),
        ([9e6, 905, 910], [905 - 100 / 3, 905, 910]),
        ([0, 5, 9000, 9005], [0, 5, 9000, 9005]),
        ([0, 5, 5, 10, 8, 15], [0, 5, 5, 10, 10, 15]),
    ],
    ids=["set back", "one stray stamp", "one ahead", "the first ahead", "a real gap", "jitter"],
)
def test_time_goes_on_whatever_the_clock_did(stamps_ms, expected_ms):
    times_ns = [stored.time_ns for (stored,) in turns_of({"right": footage(stamps_ms)})]
    assert times_ns == pytest.approx([ms * 1e6 for ms in expected_ms], abs=2)
    assert times_ns == sorted(set(times_ns))


def test_the_eyes_keep_taking_turns_after_their_clock_was_set_back():
    right_ms = [*range(5000, 5100, 5), *range(0, 500, 5)]
    eyes = {"right": footage(right_ms), "left": footage([ms + 2 for ms in right_ms])}
    found = [stored for turn in turns_of(eyes) for stored in turn]
    assert [stored.camera for stored in found] == ["right", "left"] * len(right_ms)
    assert found[-1].period_ns == 5_000_000


def test_the_eyes_keep_taking_turns_after_a_stamp_far_in_the_future():
    right_ms = [*range(0, 50, 5), 9e6, *range(55, 500, 5)]
    eyes = {"right": footage(right_ms), "left": footage(range(2, 500, 5))}
    found = [stored for turn in turns_of(eyes) for stored in turn]
    assert [stored.camera for stored in found] == ["right", "left"] * len(right_ms)
    assert {stored.period_ns for stored in found[2:]} == {5_000_000}
