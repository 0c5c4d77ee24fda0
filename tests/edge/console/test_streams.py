"""Which sample the client is given with a scene frame."""

import asyncio

import numpy as np
import pytest
from aiohttp.test_utils import make_mocked_request

from edge.console.streams import Streams
from edge.core.frame import Frame
from firmware_bridge import GazeSample
from firmware_bridge.client_format import unpack_frames, unpack_samples

STEP_NS = 100_000_000


def fetch(streams):
    route = next(it for it in streams.routes() if it.path == "/api/frames")
    response = asyncio.run(route.handler(make_mocked_request("GET", "/api/frames?after_ns=1")))
    return list(unpack_frames(response.body))


@pytest.mark.parametrize("behind", [0, 8, None], ids=["on time", "late", "never"])
def test_a_frame_waits_for_its_sample_as_long_as_samples_come(behind):
    streams = Streams(True, lambda: 0.0)
    assert not fetch(streams)
    for step in range(10, 40):
        streams.add_scene(Frame(np.zeros((8, 8), np.uint8), step * STEP_NS, 0, step))
        if behind is not None:
            streams.add_sample(GazeSample(step - behind, (step - behind) * STEP_NS))
    frames = fetch(streams)
    given = [[it.sequence for it in unpack_samples(frame.samples)] for frame in frames]
    assert len(frames) >= 5
    assert given == [[] if behind is None else [frame.number] for frame in frames]
