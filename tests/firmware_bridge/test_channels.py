from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import firmware_bridge
from firmware_bridge import EyeSample, EyeState, OnSurface, wire
from firmware_bridge.channels import (
    EYE_CHANNELS,
    GAZE_CHANNELS,
    LATER_CHANNELS,
    as_json,
    values_of,
    with_values,
)
from tests.firmware_bridge.samples import sample

OPEN = EyeSample(EyeState.OPEN)
NUMBERS = [channel for channel in LATER_CHANNELS if channel.kind is float]


def received(*packets):
    decoder = wire.StreamDecoder()
    messages = decoder.feed(b"".join(map(wire.frame, packets)))
    assert decoder.damaged == 0
    return messages


@given(st.dictionaries(st.sampled_from(NUMBERS), st.floats(-1e6, 1e6, width=32)))
def test_later_channels_reach_their_own_sample_and_no_other(values):
    plain, following = sample(7, left=OPEN, right=OPEN), sample(8, left=OPEN, right=OPEN)
    full = with_values(plain, values)
    ahead = wire.encode_channels(full)
    assert wire.encode(full) == wire.encode(plain)
    assert sum(len(wire.frame(packet)) for packet in ahead) <= wire.SERIAL_CHANNEL_BYTES
    assert received(*ahead, wire.encode(full), wire.encode(following)) == [full, following]
    assert received(*ahead, wire.encode(following)) == [following]


def test_surfaces_reach_their_own_sample_and_no_other():
    spots = OnSurface("screen", 960.5, 20, True, 250), OnSurface("d" * 32, -3, 1e5, False)
    full, following = sample(7, surfaces=spots), sample(8)
    ahead = wire.encode_channels(full)
    assert received(*ahead, wire.encode(full), wire.encode(following)) == [full, following]
    assert received(*ahead, wire.encode(following)) == [following]
    assert not wire.encode_channels(replace(following, surfaces=(OnSurface("a", 1e39, 0, False),)))
    assert (full.on("screen"), full.on("other")) == (spots[0], None)
    told = {"x": 960.5, "y": 20, "inside": True, "fixation_ms": 250}
    assert as_json(full)["surfaces"]["screen"] == told


def test_a_number_that_does_not_fit_is_unknown():
    full = with_values(sample(7, left=OPEN, right=OPEN), dict.fromkeys(NUMBERS, 1e39))
    (got,) = received(*wire.encode_channels(full), wire.encode(full))
    assert set(values_of(got, NUMBERS)) == {None}


def test_the_manual_and_the_c_header_list_every_channel():
    package = Path(firmware_bridge.__file__).parent
    manual, header = (
        (package.parent / "docs/channels.md").read_text(),
        (package / "gazed.h").read_text(),
    )
    channels = GAZE_CHANNELS + EYE_CHANNELS
    rows = [f"| `{it.name}` | {it.unit} | {it.meaning} | {it.code or ''} |" for it in channels]
    names = [f"GAZED_{it.name.upper()} = {it.code}," for it in channels if it.code]
    missing = [row for row in rows if row not in manual] + [it for it in names if it not in header]
    assert not missing, "\n".join(missing)
    assert len({it.code for it in channels if it.code}) == len(names)
