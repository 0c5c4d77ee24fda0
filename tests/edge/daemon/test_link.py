import os
from collections import deque
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.core.frame import Frame
from edge.daemon import link as link_module
from edge.daemon.link import Link
from edge.daemon.messages import Failed, Report
from edge.files.images import decode_jpeg, encode_jpeg
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze


def ends():
    fast, far = Link.create()
    return closing(fast), closing(Link(far, os.dup(fast.memory_fd)))


@pytest.mark.parametrize(
    "sample",
    [
        GazeSample(2**40, 5, reason=NoGaze.CAMERA_LOST, lost_cameras=("right", "scene")),
        GazeSample(
            1,
            2,
            3,
            4,
            0.1,
            np.float32(0.5),
            0.9,
            left=EyeSample(EyeState.CLOSED),
            right=EyeSample(EyeState.MEDIUM, 1 / 3, 2.0, 3.0, 2.5, 170.0, 0.7),
        ),
    ],
)
def test_samples_cross_unchanged(sample):
    near, far = ends()
    with near as fast, far as side:
        fast.send(sample)
        crossed = side.receive()
    assert crossed == sample
    assert crossed.reason is sample.reason


@given(st.sampled_from([0, 1, 32_000, 33_000, 131_072, 5_000_000]), st.integers(0, 800))
def test_a_message_of_any_length_crosses_whole_and_in_turn(length, more):
    messages = [Failed("a"), Failed("\udcff" + "x" * (length + more)), Failed("z")]
    near, far = ends()
    with near as fast, far as side:
        for message in messages:
            side.send(message)
        assert list(iter(fast.receive, None)) == messages


def test_a_reader_that_stalls_costs_messages_and_no_wait():
    near, far = ends()
    with near as fast, far as side:
        for number in range(20_000):
            fast.send(Report(samples=number))
        fast.hang_up()
        received = []
        with pytest.raises(EOFError):
            while True:
                received.append(side.receive().samples)
    assert fast.dropped > 0
    assert received == list(range(20_000 - fast.dropped))


@pytest.mark.parametrize(("every_frame", "queued", "dropped"), [(False, 3, 0), (True, 32, 8)])
def test_only_a_recording_may_fill_the_ring(every_frame, queued, dropped):
    near, far = ends()
    with near as fast, far as side:
        side.board.wants_every_frame = every_frame
        for number in range(40):
            fast.send_frame("left", Frame(np.zeros((1024, 1024), np.uint8), 1, 2, number))
        assert (len(list(iter(side.receive, None))), fast.dropped) == (queued, dropped)


@pytest.mark.parametrize("shape", [(24, 40), (24, 40, 3)])
def test_a_jpeg_crosses_alone_and_gives_the_same_pixels(shape):
    jpeg = encode_jpeg(np.random.default_rng(0).integers(0, 256, shape, np.uint8), 80)
    frame = Frame(decode_jpeg(jpeg, colour=len(shape) > 2), 1, 2, 3, jpeg)
    near, far = ends()
    with near as fast, far as side:
        fast.send_frame("left", frame)
        got = side.read_frame(side.receive())
        assert side.board.ring_read == len(jpeg)
    assert got.size == (40, 24) and np.array_equal(got.pixels, frame.pixels)


@given(st.lists(st.one_of(st.none(), st.tuples(st.integers(1, 40), st.binary(max_size=400)))))
def test_frames_cross_whole_or_are_counted_however_the_reader_lags(steps):
    """None is a read; anything else is a frame of that height, with that JPEG."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(link_module, "RING_BYTES", 1000)
        near, far = ends()
        with near as fast, far as side:
            sent = deque()
            for number, step in enumerate([*steps, *[None] * len(steps)]):
                if step:
                    pixels = np.full((step[0], 10), number % 256, np.uint8)
                    frame, dropped = Frame(pixels, 1, 2, number, step[1] or None), fast.dropped
                    fast.send_frame("left", frame)
                    if fast.dropped == dropped:
                        sent.append(frame)
                    else:
                        assert sent, "an empty ring must take a frame"
                elif sent:
                    got, expected = side.read_frame(side.receive()), sent.popleft()
                    assert got.jpeg or np.array_equal(got.pixels, expected.pixels)
                    assert (got.sequence, got.jpeg) == (expected.sequence, expected.jpeg)
            assert side.receive() is None
