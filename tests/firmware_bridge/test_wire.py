import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from firmware_bridge import (
    Action,
    Command,
    EyeSample,
    EyeState,
    GazeSample,
    NoGaze,
    Outcome,
    Reply,
    wire,
)
from tests.firmware_bridge.samples import framed, sample, varied_messages, with_crc

ROOT = Path(__file__).parents[2]
DOCUMENTED = [
    GazeSample(
        7,
        1_000_000_000,
        850_000,
        3,
        640.5,
        360.25,
        1.0,
        left=EyeSample(EyeState.CLOSED),
        right=EyeSample(EyeState.OPEN, 96.5, 100.25, 40.0, 30.0, 45.0, 1.0),
    ),
    Command(Action.CALIBRATE, 1),
    Reply(Action.CALIBRATE, 1, Outcome.SUCCEEDED, True, accuracy_deg=0.5, message="ok"),
]
anything = st.none() | st.floats()


def test_a_stream_of_this_version_stays_readable():
    stream = (ROOT / "tests/fixtures/wire-v1.bin").read_bytes()
    assert wire.StreamDecoder().feed(stream) == DOCUMENTED


def test_the_documented_bytes_are_the_encoders():
    blocks = re.findall(r"```hex\n(.*?)```", (ROOT / "docs/wire-format.md").read_text(), re.S)
    expected = [wire.encode(DOCUMENTED[0]), *map(framed, DOCUMENTED)]
    assert [bytes.fromhex(block) for block in blocks] == expected


def test_200_samples_a_second_fit_115200_baud():
    sizes = {len(framed(m)) for m in varied_messages(100) if isinstance(m, GazeSample)}
    assert sizes == {wire.SERIAL_SAMPLE_BYTES}
    assert wire.SERIAL_SAMPLE_BYTES * 10 * 200 < 115_200


def test_decoding_and_encoding_again_changes_nothing():
    for message in varied_messages(200):
        decoded = wire.decode(wire.encode(message))
        assert wire.decode(wire.encode(decoded)) == decoded


@pytest.mark.parametrize("reason", list(NoGaze))
def test_a_sample_without_gaze_keeps_its_reason(reason):
    sent = GazeSample(1, 2, reason=reason, lost_cameras=("right", "scene"))
    packets = *wire.encode_channels(sent), wire.encode(sent)
    assert wire.StreamDecoder().feed(b"".join(map(wire.frame, packets))) == [sent]


@pytest.mark.parametrize("reason", [NoGaze.UNCHECKED, NoGaze.MISFIT])
def test_the_sample_packet_has_only_reasons_that_the_first_readers_know(reason):
    uncalibrated = wire.encode(GazeSample(1, 2, reason=NoGaze.UNCALIBRATED))
    assert wire.encode(GazeSample(1, 2, reason=reason)) == uncalibrated


@given(anything, anything, st.floats())
@example(1e39, 1.0, 0.5)
@example(-30_000.0, 1e9, 2.0)
def test_gaze_is_sent_faithfully_or_not_at_all(x, y, confidence):
    received = wire.decode(wire.encode(sample(0, gaze_x=x, gaze_y=y, confidence=confidence)))
    assert received.valid == all(v is not None and abs(v) <= 3.4e38 for v in (x, y))
    assert 0 <= received.confidence <= 1
    if received.valid:
        assert (received.gaze_x, received.gaze_y) == pytest.approx((x, y), rel=1e-7)
    else:
        assert received.reason is NoGaze.NO_PUPIL


@given(st.lists(anything | st.floats(-5000, 5000), min_size=5, max_size=5), st.floats())
@example([127.999, 0.0, 0.0, 0.0, 179.99], math.nan)
@example([4e6, -4e6, 1.0, 1.0, -1e-20], 1.0)
def test_a_pupil_is_sent_faithfully_or_not_at_all(numbers, confidence):
    sent = EyeSample(EyeState.MEDIUM, *numbers, confidence)
    received = wire.decode(wire.encode(sample(0, left=sent))).left
    assert received.state is EyeState.MEDIUM
    assert (received.x is not None) == all(v is not None and abs(v) <= 4e6 for v in numbers[:2])
    names = [name for name in ("x", "y", "major", "minor") if getattr(received, name) is not None]
    for name in names:
        largest = max(128, *(abs(getattr(sent, other)) for other in names))
        assert getattr(received, name) == pytest.approx(getattr(sent, name), abs=largest / 32_000)


def test_numpy_numbers_and_long_runs_encode():
    eye = EyeSample(EyeState.OPEN, *np.float32([10, 20, 8, 6, -45, 1]))
    sent = sample(2**32 + 5, latency_ns=10**12, scene_frame=np.int64(9), right=eye)
    received = wire.decode(wire.encode(sent))
    assert (received.sequence, received.latency_ns, received.scene_frame) == (5, 655_350_000, 9)
    assert received.right.angle_deg == 135


def test_a_long_reply_is_cut_between_characters():
    reply = Reply(Action.STATUS, 0, Outcome.REFUSED, message="a" + "é" * 100)
    assert wire.decode(wire.encode(reply)).message == "a" + "é" * 47


def test_every_flipped_bit_is_noticed():
    packet = int.from_bytes(wire.encode(sample(1)), "big")
    for bit in range(53 * 8):
        with pytest.raises(ValueError, match="damaged"):
            wire.decode((packet ^ 1 << bit).to_bytes(53, "big"))


def test_another_version_is_named():
    with pytest.raises(ValueError, match="wire format 2, not 1"):
        wire.decode(with_crc(b"\x21" + bytes(50)))


@given(st.integers(0x10, 0x14), st.binary(max_size=12) | st.binary(min_size=50, max_size=50))
def test_any_fields_under_a_good_crc_decode_or_are_refused(header, fields):
    with suppress(ValueError):
        assert isinstance(
            wire.decode(with_crc(bytes([header]) + fields)), wire.Message | wire.ChannelValues
        )


@given(st.binary(max_size=400), st.integers(1, 80))
def test_noise_costs_at_most_one_packet(noise, chunk):
    stream = framed(sample(0)) + noise + b"".join(framed(sample(n)) for n in (1, 2, 3))
    decoder = wire.StreamDecoder()
    chunks = (stream[start : start + chunk] for start in range(0, len(stream), chunk))
    received = [message.sequence for data in chunks for message in decoder.feed(data)]
    assert received == [0, 1, 2, 3] or (received == [0, 2, 3] and decoder.damaged)


def test_endless_noise_takes_no_memory():
    decoder = wire.StreamDecoder()
    for _ in range(100):
        assert decoder.feed(b"x" * 10_000) == []
    assert len(decoder._unfinished) < 1000
    assert decoder.feed(b"\0" + framed(sample(4))) == [sample(4)]
