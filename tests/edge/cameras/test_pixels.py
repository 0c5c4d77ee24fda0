import numpy as np
import pytest

from edge.cameras.frame import CorruptFrame
from edge.cameras.pixels import Layout
from tests.edge.cameras.frames import picture

GREY = picture(120, width=10, height=4)
WORDS = GREY.astype("<u2")


@pytest.mark.parametrize(
    ("name", "rows", "shift"),
    [
        ("grey", GREY, 0),
        ("yuyv", WORDS | 0x8000, 0),
        ("y10", WORDS << 2 | 3, 2),
        ("y10", WORDS << 8 | WORDS >> 2, 8),
        ("y16", WORDS << 8, 8),
    ],
)
def test_padded_rows_become_grey(name, rows, shift):
    data = b"".join(row.tobytes().ljust(64, b"\xff") for row in rows)
    layout = Layout(name, 10, 4, 64, shift)
    assert np.array_equal(layout.unpack(data, colour=False), GREY)
    assert layout.unpack(data, colour=True).shape == (4, 10, 3)
    with pytest.raises(CorruptFrame, match="192 bytes"):
        layout.unpack(data[:192], colour=False)


def test_too_small_a_shift_saturates_rather_than_wraps():
    assert (Layout("y16", 10, 4, 20, 2).unpack((WORDS << 8).tobytes(), False) == 255).all()
