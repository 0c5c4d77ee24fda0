import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from edge.files.images import decode_jpeg, list_images, read_grey, read_image

GREY = np.random.default_rng(0).integers(0, 256, (37, 51), np.uint8)
DEEP = GREY.astype(np.uint16)
JPEG = cv2.imencode(".jpg", GREY)[1].tobytes()


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("œil droit é.PNG", GREY),
        ("colour.bmp", np.dstack([GREY] * 3)),
        ("alpha.png", np.dstack([GREY] * 3 + [GREY[::-1]])),
        ("16.png", DEEP * 257),
        ("16.pgm", DEEP * 256),
        ("16-colour.png", np.dstack([DEEP * 257] * 3)),
        ("12.tif", DEEP * 16),
        ("10.png", DEEP * 4),
        ("8-in-16.png", DEEP),
        ("float.tiff", (GREY / 255).astype(np.float32)),
    ],
)
def test_every_way_of_saving_gives_the_same_pixels(tmp_path, name, pixels):
    path = tmp_path / name
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1])
    assert np.array_equal(read_grey(path), GREY)
    assert np.array_equal(read_image(path, colour=True), np.dstack([GREY] * 3))


def test_colour_is_bgr_and_photos_are_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20), "red").save(tmp_path / "phone.jpg", exif=exif)
    pixels = read_image(tmp_path / "phone.jpg", colour=True)
    assert pixels.shape == (40, 20, 3)
    assert pixels[0, 0] == pytest.approx([0, 0, 255], abs=3)


@pytest.mark.parametrize(
    "content", [b"", b"hello", JPEG[:900], bytes(cv2.imencode(".png", GREY)[1][:900])], ids=len
)
def test_a_broken_file_is_named_without_noise(tmp_path, capfd, content):
    (tmp_path / "eye.png").write_bytes(content)
    with pytest.raises(ValueError, match=r"eye\.png is empty, truncated or not an image"):
        read_grey(tmp_path / "eye.png")
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [9000, 11_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    data = bytearray(cv2.imencode(".png", GREY)[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(ValueError, match="over the limit"):
        read_grey(tmp_path / "huge.png")


def test_a_stack_is_not_taken_for_its_first_page(tmp_path):
    page = Image.fromarray(GREY)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    with pytest.raises(ValueError, match="several frames"):
        read_grey(tmp_path / "stack.tif")


def test_folders_are_in_natural_order_without_strays(tmp_path):
    names = ["2.png", "10.png", "Eye 9.JPG", "eye 10.jpeg", "eye 10b.png"]
    for name in [*names, "._2.png", "Thumbs.db", "labels.csv"]:
        (tmp_path / name).touch()
    (tmp_path / "old.png").mkdir()
    assert [path.name for path in list_images(tmp_path)] == names


@pytest.mark.parametrize("data", [b"", JPEG[:100], JPEG[:900], JPEG[:900] + JPEG[-2:]], ids=len)
@pytest.mark.parametrize("shrink", [1, 8])
def test_a_damaged_jpeg_is_refused_without_noise(capfd, data, shrink):
    with pytest.raises(ValueError):
        decode_jpeg(data, colour=False, shrink=shrink)
    assert capfd.readouterr().err == ""


def test_the_habits_of_usb_cameras_are_accepted():
    tables, scan = JPEG.index(b"\xff\xc4"), JPEG.index(b"\xff\xda")
    without_tables = JPEG[:tables] + JPEG[scan:]
    padded = JPEG[:-2] + b"\1" * 8 + JPEG[-2:] + bytes(500)
    restarting = cv2.imencode(".jpg", GREY, [cv2.IMWRITE_JPEG_RST_INTERVAL, 7])[1].tobytes()
    padded_midway = restarting.replace(b"\xff\xd1", b"\1\1\xff\xd1")
    decoded = [decode_jpeg(data, False) for data in (without_tables, padded, padded_midway)]
    assert all(np.array_equal(pixels, decode_jpeg(JPEG, False)) for pixels in decoded)


def test_a_jpeg_that_claims_to_be_huge_is_refused():
    size = JPEG.index(b"\xff\xc0") + 5
    with pytest.raises(ValueError, match="over the limit"):
        decode_jpeg(JPEG[:size] + b"\xf0\0\xf0\0" + JPEG[size + 4 :], colour=True)
