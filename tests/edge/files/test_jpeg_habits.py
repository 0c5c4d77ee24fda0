import re
from contextlib import suppress

import cv2
import numpy as np
import pytest

from edge.files.images import decode_jpeg

NOISE = np.random.default_rng(0).integers(0, 256, (120, 200, 3), np.uint8)
PICTURE = cv2.GaussianBlur(NOISE, (0, 0), 1)
SCAN, END = b"\xff\xda", b"\xff\xd9"
ADOBE = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\x07"


def encoded(*options):
    return cv2.imencode(".jpg", PICTURE, options)[1].tobytes()


def padded_runs(jpeg, padding):
    header, _, scan = jpeg.partition(SCAN)
    return header + SCAN + re.sub(rb"\xff[\xd0-\xd7\xd9]", lambda it: padding() + it[0], scan)


def odd_scan(jpeg):
    at = jpeg.index(SCAN) + 11
    return jpeg[:at] + bytes(3) + jpeg[at + 3 :]


HABITS = {
    "none": lambda jpeg: jpeg,
    "zeros before the scan": lambda jpeg: jpeg.replace(SCAN, bytes(24) + SCAN),
    "litter before the scan": lambda jpeg: jpeg.replace(SCAN, bytes(range(40)) + SCAN),
    "zeros after a table": lambda jpeg: jpeg.replace(b"\xff\xc0", bytes(24) + b"\xff\xc0"),
    "JFIF 0.0": lambda jpeg: jpeg[:11] + bytes(2) + jpeg[13:],
    "odd scan parameters": odd_scan,
    "odd colour transform": lambda jpeg: jpeg[:2] + ADOBE + jpeg[20:],
    "zeros before the end": lambda jpeg: jpeg[:-2] + bytes(700) + END + bytes(9),
    "nine after each run": lambda jpeg: padded_runs(jpeg, lambda: b"\1" * 9),
}
HABITS["several"] = lambda jpeg: odd_scan(jpeg[:11] + b"\2" + jpeg[12:-2] + bytes(99) + END)
DAMAGES = {
    "cut off": lambda jpeg, at: jpeg[:at],
    "cut off and ended": lambda jpeg, at: jpeg[:at] + END,
    "zeros to the end": lambda jpeg, at: jpeg[:at] + bytes(len(jpeg)) + END,
    "a packet lost": lambda jpeg, at: jpeg[:at] + jpeg[at + 3060 :],
    "a packet twice": lambda jpeg, at: jpeg[: at + 3060] + jpeg[at:],
}
LAYOUTS = {"one run": encoded(), "restarts": encoded(cv2.IMWRITE_JPEG_RST_INTERVAL, 5)}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_habit_changes_no_pixel_and_hides_no_damage(capfd, layout, habit):
    jpeg = HABITS[habit](LAYOUTS[layout])
    for colour, shrink in ((False, 1), (True, 1), (True, 2), (False, 8)):
        expected = decode_jpeg(LAYOUTS[layout], colour, shrink)
        assert np.array_equal(decode_jpeg(jpeg, colour, shrink), expected)
        for damage in DAMAGES.values():
            for at in (1000, 4321):
                with pytest.raises(ValueError):
                    decode_jpeg(damage(jpeg, at), colour, shrink)
    assert capfd.readouterr().err == ""


def test_spare_bytes_that_add_up_over_many_runs_pass_but_as_many_in_one_run_do_not():
    """A Logitech C910 leaves a byte after some runs, and libjpeg reports ten at once."""
    jpeg, random = encoded(cv2.IMWRITE_JPEG_RST_INTERVAL, 1), np.random.default_rng(1)
    expected, passed = decode_jpeg(jpeg, False), 0
    for _ in range(100):
        with suppress(ValueError):
            padded = padded_runs(jpeg, lambda: b"Z" * random.integers(2))
            passed += np.array_equal(decode_jpeg(padded, False), expected)
    assert passed == 100
    with pytest.raises(ValueError, match="extraneous"):
        decode_jpeg(jpeg.replace(b"\xff\xd3", bytes(range(1, 13)) + b"\xff\xd3", 1), False)


@pytest.mark.parametrize("interval", [13, 10], ids=["whole rows", "the last run is short"])
def test_padding_between_runs_hides_no_loss_within_one(interval):
    def unnoticed(jpeg):
        passed = []
        for run, marker in enumerate(re.finditer(rb"\xff[\xd0-\xd7]", jpeg)):
            with suppress(ValueError):
                decode_jpeg(jpeg[: marker.end() + 40] + jpeg[marker.end() + 240 :], False)
                passed.append(run)
        return passed

    plain = encoded(cv2.IMWRITE_JPEG_RST_INTERVAL, interval)
    padded = padded_runs(plain, lambda: bytes(9))
    assert np.array_equal(decode_jpeg(padded, False), decode_jpeg(plain, False))
    assert unnoticed(padded) == unnoticed(plain) and len(unnoticed(plain)) <= 3


def test_a_padded_progressive_jpeg_is_whole():
    jpeg = encoded(cv2.IMWRITE_JPEG_PROGRESSIVE, 1)
    for padding in (bytes(range(1, 9)), bytes(50)):
        assert np.array_equal(decode_jpeg(jpeg[:-2] + padding + END, True), decode_jpeg(jpeg, True))


def test_a_table_that_was_pushed_apart_is_refused():
    jpeg = LAYOUTS["one run"]
    at = jpeg.index(b"\xff\xdb") + 10
    with pytest.raises(ValueError, match="header is damaged"):
        decode_jpeg(jpeg[: at + 30] + jpeg[at:], False)


def test_a_spoilt_header_gives_a_picture_or_a_value_error():
    random = np.random.default_rng(2)
    jpeg = np.frombuffer(HABITS["several"](LAYOUTS["restarts"]), np.uint8)
    for _ in range(500):
        spoilt = jpeg.copy()
        spoilt[random.integers(2, 640, 2)] = random.choice([0, 1, 0xC0, 0xDA, 0xDD, 0xFF], 2)
        with suppress(ValueError):
            assert decode_jpeg(spoilt.tobytes(), False, shrink=8).ndim == 2
