import time

import numpy as np
import pytest

from edge.cameras.settings import CameraSettings
from edge.core.frame import Frame
from edge.pipeline.pipeline import BLIND_NS
from edge.sources.feed import NEVER_NS, Feed, close_feeds
from tests.edge.daemon.conftest import wait_for


@pytest.fixture
def watch(play, stack):
    player = play("right")
    feed = Feed("right", CameraSettings(source=player.cameras["right"].url), lambda _: None)
    stack.callback(close_feeds, [feed])
    wait_for(lambda: feed.frames > 10)
    return player, feed


def test_a_stall_is_due_to_be_reported_within_100_ms(watch):
    _, feed = watch

    def due_in_time():
        frame = feed.take()
        return frame and feed.due_ns + BLIND_NS - frame.arrival_ns <= 100_000_000

    assert wait_for(due_in_time)


def test_a_slow_reader_gets_the_newest_frame_and_the_rest_are_counted(watch):
    _, feed = watch
    frame = wait_for(feed.take)
    assert frame.sequence >= 10 and feed.dropped >= 10


def test_a_frame_that_has_waited_long_is_not_handed_out(watch):
    player, feed = watch
    with player.lock:
        player.frames["right"] = []
    wait_for(lambda: time.monotonic_ns() > feed.due_ns + 300_000_000)
    assert feed.take() is None


@pytest.mark.parametrize(("rate_hz", "kept"), [(200, [9]), (500, [7, 8, 9])])
def test_a_fast_camera_is_caught_up_with_for_a_few_milliseconds(monkeypatch, stack, rate_hz, kept):
    class Burst:
        numbers = iter(range(10))

        def read(self, timeout_s):
            if (number := next(self.numbers, None)) is None:
                return time.sleep(timeout_s)
            pixels = np.full((8, 8), number, np.uint8)
            return Frame(pixels, number * 10**9 // rate_hz, NEVER_NS // 2, number)

        def close(self): ...

    monkeypatch.setattr("edge.sources.feed.open_camera", lambda *_: Burst())
    feed = Feed("right", CameraSettings(source="/dev/video0"), lambda _: None)
    stack.callback(close_feeds, [feed])
    wait_for(lambda: feed.next_ns == 6 * 10**9 // rate_hz)
    assert [frame.sequence for frame in iter(feed.take, None)] == kept
    assert feed.dropped == 10 - len(kept)
