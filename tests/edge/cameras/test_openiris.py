import os
import time
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.cameras import stream
from edge.cameras.frame import CorruptFrame
from edge.cameras.openiris import MARKER, OpenIrisSplitter
from edge.cameras.pixels import Layout
from tests.edge.cameras.frames import camera, jpeg, next_frame
from tests.firmware_bridge.samples import open_pty


def packet(data):
    return MARKER + len(data).to_bytes(2, "little") + data


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr(stream, "PAUSE_NS", 10**11)
    near, far, name = open_pty()
    os.close(far)
    with closing(camera(name)) as source, open(near, "wb", buffering=0) as line:
        yield line, source


def test_the_newest_frame_is_found_among_log_text(board):
    line, source = board
    assert source.read(0.01) is None
    line.write(b"boot\r\n" + packet(jpeg(50)) + b"[I] wifi\r\n" + packet(jpeg(90)))
    time.sleep(0.2)
    frame = next_frame(source)
    assert (frame.sequence, frame.jpeg, round(frame.pixels.mean())) == (1, jpeg(90), 90)


def test_lost_bytes_spoil_one_frame_and_unplugging_is_an_error(board):
    line, source = board
    line.write(packet(jpeg(50))[:500] + packet(jpeg(90))[:50])
    with pytest.raises(CorruptFrame):
        next_frame(source)
    line.write(packet(jpeg(90))[50:])
    assert next_frame(source).jpeg == jpeg(90)
    line.close()
    with pytest.raises(OSError, match="has gone"):
        next_frame(source)


def test_what_piled_up_during_a_pause_is_not_delivered(board, monkeypatch):
    line, source = board
    monkeypatch.setattr(stream, "PAUSE_NS", 100_000_000)
    line.write(packet(jpeg(50)))
    time.sleep(0.2)
    assert source.read(0.1) is None


noise = st.lists(st.binary(max_size=9) | st.just(MARKER) | st.just(jpeg(9)[:400])).map(b"".join)


@given(noise, st.integers(1, 900))
def test_frames_after_any_noise_come_through(before, chunk):
    data, splitter = before + packet(jpeg(50)) + packet(jpeg(90)), OpenIrisSplitter()
    found = [
        p.data for at in range(0, len(data), chunk) for p in splitter.feed(data[at : at + chunk])
    ]
    assert found[-1] == jpeg(90)
    for payload in found:
        with suppress(CorruptFrame):
            assert Layout("mjpeg").frame(payload, False, 0, 0, 0).pixels.shape == (48, 64)


@given(st.integers(0, len(jpeg(50))), st.binary(min_size=1, max_size=4), st.booleans())
def test_a_damaged_jpeg_gives_pixels_or_counts_as_corrupt(at, noise, colour):
    data = jpeg(50)[:at] + noise + jpeg(50)[at + len(noise) :]
    for payload in OpenIrisSplitter().feed(packet(data)):
        with suppress(CorruptFrame):
            assert Layout("mjpeg").frame(payload.data, colour, 0, 0, 0).pixels.ndim == 2 + colour
