import numpy as np
import pytest

from edge.cameras.frame import CorruptFrame
from edge.cameras.pixels import Layout
from tests.edge.cameras.frames import jpeg, picture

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


def test_a_scene_jpeg_has_a_size_and_a_verdict_before_it_has_pixels():
    one, same, other, cut = (
        Layout("mjpeg").frame(data, True, 1, 2, 3)
        for data in (jpeg(90), jpeg(90), jpeg(120), jpeg(90)[:-200])
    )
    for frame in (one, same, other):
        frame.check()
    assert one.size == (64, 48) and not one.repeats(other) and "pixels" not in vars(one)
    assert one.repeats(same)
    assert one.pixels.shape == (48, 64, 3) and one.pixels.mean() == pytest.approx(90, abs=1)
    for look in (cut.check, lambda: cut.pixels):
        with pytest.raises(CorruptFrame):
            look()


def test_too_small_a_shift_saturates_rather_than_wraps():
    assert (Layout("y16", 10, 4, 20, 2).unpack((WORDS << 8).tobytes(), False) == 255).all()
