"""Image files and camera JPEGs as 8-bit grey or BGR pixels."""

import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg

from edge.core.frame import Frame
from edge.files.jpeg_habits import without_habits

MAX_PIXELS = 64_000_000
SENT_QUALITY = 85
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP")

# Pillow's. Our own limit is lower, and is an error.
warnings.filterwarnings("ignore", r"Image size .* could be decompression bomb")


def check_size(width: int, height: int, what: object) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{what} is {width}×{height}, over the limit of {MAX_PIXELS // 10**6} megapixels; "
            "scale it down"
        )


def list_images(folder: Path) -> list[Path]:
    """In natural order (2 before 10), without hidden and other stray files."""
    images = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    return sorted(images, key=_natural_order)


def read_grey(path: Path) -> np.ndarray:
    return read_image(path, colour=False)


def read_image(path: Path, colour: bool) -> np.ndarray:
    """Upright as a viewer shows it. Alpha is ignored, and deeper pixels are scaled to 8 bits."""
    from PIL import Image, ImageOps  # a daemon that reads no image file is spared its memory

    with open(path, "rb") as file:
        try:
            image: Image.Image = Image.open(file, formats=_FORMATS)
            if image.width * image.height <= MAX_PIXELS:
                image.draft("RGB" if colour else "L", None)  # JPEG then skips its colour planes
                ImageOps.exif_transpose(image, in_place=True)
                image.load()
            is_stack = (
                getattr(image, "is_animated", False) and image.format != "MPO"
            )  # a phone's JPEG
        except Image.DecompressionBombError as error:
            raise ValueError(f"{path} is far over the limit of size; scale it down") from error
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            raise ValueError(
                f"{path} is empty, truncated or not an image; replace or remove it"
            ) from error
    check_size(image.width, image.height, path)
    if is_stack:
        raise ValueError(f"{path} holds several frames; save them as a video or as one file each")
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    if image.mode == "P":  # Pillow warns when a palette's transparency is dropped in one step
        image = image.convert("RGBA")
    if colour:
        return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])
    return np.array(image if image.mode == "L" else image.convert("L"))


def encode_jpeg(pixels: np.ndarray, quality: int) -> bytes:
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    if pixels.shape[2] == 1:
        return simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray")
    return simplejpeg.encode_jpeg(pixels, quality, "BGR", "420")


def jpeg_of(frame: Frame) -> bytes:
    """The camera's own, if it sent one."""
    return frame.jpeg or encode_jpeg(frame.pixels, SENT_QUALITY)


def jpeg_size(data: bytes) -> tuple[int, int]:
    """Width and height."""
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(data, strict=False)
    except KeyError as error:  # simplejpeg's word for a header that ends early
        raise ValueError("its header is incomplete") from error
    check_size(width, height, "a JPEG frame")
    return width, height


def decode_jpeg(data: bytes, colour: bool, shrink: int = 1) -> np.ndarray:
    """Raises ValueError for damage that other decoders paint over with grey or shifted blocks.

    Each side is divided by `shrink`: 1, 2, 4 or 8. The last finds the same damage the soonest.
    """
    width, height = jpeg_size(data)
    width, height = -(-width // shrink), -(-height // shrink)
    pixels = np.empty((height, width, 3) if colour else (height, width), np.uint8)
    decode = partial(
        simplejpeg.decode_jpeg,
        colorspace="BGR" if colour else "GRAY",
        min_height=height if shrink > 1 else 0,
        min_width=width if shrink > 1 else 0,
        buffer=pixels,
    )

    def first_warning(jpeg: bytes) -> str:
        pixels[-1] = 0
        try:
            decode(jpeg, strict=True)
        except ValueError as error:
            return str(error)
        return ""

    if warning := first_warning(data):
        sound = without_habits(data, warning, first_warning)
        if not pixels[-1].any():  # a progressive JPEG warns before its first row
            decode(sound, strict=False)
    return pixels


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Sensors often leave 10 or 12 bits at the bottom of a 16-bit file."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels)
        pixels = np.rint(pixels * 255) if pixels.max() <= 1 else pixels
    brightest = pixels.max()
    bits = next((bits for bits in (8, 10, 12, 16) if brightest < 2**bits), 31)
    return np.clip(pixels // 2 ** (bits - 8), 0, 255).astype(np.uint8)
