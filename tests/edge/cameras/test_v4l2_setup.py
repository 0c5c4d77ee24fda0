from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge.daemon.settings import load_settings
from tests.edge.cameras.drivers import ARDUCAM, NVIDIA, UVC, Driver, attach, picture
from tests.edge.cameras.frames import camera, next_frame

EXAMPLE = Path(__file__).parents[3] / "examples/jetson-ov9281.toml"
SIZE = {"width": 640, "height": 400}


@pytest.fixture
def first_frame(monkeypatch, tmp_path):
    def read(driver, **settings):
        source = attach(monkeypatch, tmp_path / "video0", driver)
        with closing(camera(**settings | {"source": source})) as opened:
            return next_frame(opened).pixels

    return read


def test_the_jetson_example_holds_on_arducams_driver(first_frame):
    driver = Driver(ARDUCAM, resets_at_start=True)
    right = load_settings(EXAMPLE).cameras.right
    assert first_frame(driver, **right.model_dump() | {"gain": 300}).shape == (400, 640)
    values = [driver.value(name) for name in ("frame_rate", "Exposure", "Analogue Gain")]
    assert values == [right.fps, right.controls["exposure"], 300]


def test_nvidias_drivers_get_their_own_units(first_frame):
    driver = Driver(NVIDIA)
    first_frame(driver, fps=200, exposure_us=1500, gain=32, **SIZE)
    names = "Frame Rate", "Exposure", "Gain", "Bypass Mode", "Override Enable"
    assert [driver.value(name) for name in names] == [200_000_000, 1500, 32, 0, 1]


def test_exposure_is_counted_in_rows_where_the_driver_tells_their_length(first_frame):
    timing = {
        0x9E0902: ("Horizontal Blanking", 160, 160, 160),
        0x9F0902: ("Pixel Rate", 16 * 10**7, 16 * 10**7, 16 * 10**7),
    }
    driver = Driver(ARDUCAM | timing)
    first_frame(driver, exposure_us=1500, **SIZE)
    assert driver.value("Exposure") == 300  # of 5 µs


@pytest.mark.parametrize(
    ("wish", "error"),
    [
        ({"exposure_us": 1500}, "write controls = { exposure = 681 } with a number from 1 to"),
        ({"fps": 400}, r"\(5 to 240 Hz\) has no mode with fps = 400"),
        ({"controls": {"exposure": 0}}, "controls.exposure = 0 is out of range .* 1 to 65523"),
    ],
)
def test_what_the_driver_cannot_do_is_refused_with_what_it_can(first_frame, wish, error):
    with pytest.raises(ValueError, match=error):
        first_frame(Driver(ARDUCAM), **wish)


@pytest.mark.parametrize("controls", [NVIDIA, {}], ids=["with preferred_stride", "without"])
def test_a_jetsons_rows_are_not_sheared_whatever_mode_came_before(first_frame, controls):
    driver = Driver(controls, sizes=((400, 400), (1000, 800), (640, 400)))
    for width, height in (*driver.sizes, driver.sizes[0]):
        pixels = first_frame(driver, width=width, height=height)
        assert np.array_equal(pixels, picture(width, height))


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("Pupil Cam2 ID1", {}, [1, 28, 200, 0]),
        ("Pupil Cam2 ID0", {"exposure_us": 1000, "controls": {"gamma": 150}}, [1, 10, 150, 0]),
        ("Pupil Cam1 ID0", {}, [1, 63, 100, 0]),
        ("Pupil Cam1 ID2", {}, [3, 157, 100, 64]),
        ("Webcam", {}, [3, 157, 100, 64]),
    ],
)
def test_pupil_eye_cameras_are_lit_as_in_capture(first_frame, name, settings, expected):
    driver = Driver(UVC, card=f"{name}: {name}", driver="uvcvideo")
    first_frame(driver, **settings)
    names = "Auto Exposure", "Exposure Time, Absolute", "Gamma", "Saturation"
    assert [driver.value(name) for name in names] == expected


def test_a_control_that_does_not_answer_hides_no_other(first_frame):
    driver = Driver(UVC, driver="uvcvideo", mute_control=0x980910)
    first_frame(driver, exposure_us=900, controls={"saturation": 5})
    assert (driver.value("Exposure Time, Absolute"), driver.value("Saturation")) == (9, 5)
