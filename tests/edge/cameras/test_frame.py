import numpy as np
import pytest

from edge.cameras.frame import JpegFrame
from edge.core.frame import Frame
from edge.files.images import encode_jpeg
from edge.simulator.headset import VirtualHeadset


@pytest.mark.parametrize("halvings", [0, 1, 3, 4])
def test_a_jpeg_gives_the_grey_and_the_halves_that_its_pixels_would(halvings):
    lazy = JpegFrame(encode_jpeg(VirtualHeadset().pixels("scene", 0), 90), 0, 0, 0)
    grey, small = lazy.grey, lazy.halved(halvings)
    plain = Frame(lazy.pixels, 0, 0, 0)
    assert abs(grey.astype(int) - plain.grey).mean() < 0.5
    assert small.shape == (lazy.size[1] >> halvings, lazy.size[0] >> halvings, 3)
    assert np.abs(small.astype(int) - plain.halved(halvings)).mean() < 2
