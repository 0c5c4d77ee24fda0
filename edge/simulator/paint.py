"""Brushes for the renderer: noise, soft shapes, stray light and a sensor's faults."""

from typing import NamedTuple

import cv2
import numpy as np

from edge.simulator.appearance import Sensor

SUBPIXEL_BITS = 4


class Ellipse(NamedTuple):
    """In pixels, with full axis lengths."""

    x: float
    y: float
    major: float
    minor: float
    angle_deg: float


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cell_px: float) -> np.ndarray:
    cells = [int(side / max(cell_px, 1)) + 2 for side in shape]
    coarse = rng.standard_normal(cells, np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def ramp(distance: np.ndarray, width: float) -> np.ndarray:
    """0 to 1 across `width`, and a half where the distance is 0."""
    return np.clip(distance * (1 / width) + 0.5, 0, 1)


def bell(distance: np.ndarray, width: float) -> np.ndarray:
    # The cap keeps exp() away from subnormal numbers, which are slow.
    return np.exp(-np.minimum(np.square(distance * (1 / width)), 20))


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    if sigma_px < 0.3:
        return image
    side = 2 * int(2.5 * sigma_px + 1) + 1
    return cv2.GaussianBlur(image, (side, side), sigma_px)


def blend(base: np.ndarray, top: np.ndarray | float, opacity: np.ndarray) -> None:
    base += (top - base) * opacity


def around(ellipse: Ellipse, shape: tuple[int, ...], margin_px: float) -> tuple[slice, slice]:
    """The rows and columns that an ellipse can touch; empty if it lies outside the image."""
    reach = ellipse.major / 2 + margin_px
    rows, columns = (
        slice(min(max(int(centre - reach), 0), side), min(max(int(centre + reach) + 2, 0), side))
        for centre, side in zip((ellipse.y, ellipse.x), shape, strict=True)
    )
    return rows, columns


def unit_disc(ellipse: Ellipse, window: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's coordinates in the frame where the ellipse is the unit circle."""
    y = np.arange(window[0].start, window[0].stop, dtype=np.float32)[:, None] - float(ellipse.y)
    x = np.arange(window[1].start, window[1].stop, dtype=np.float32) - float(ellipse.x)
    angle = np.radians(ellipse.angle_deg)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along, across = 2 / float(ellipse.major), 2 / float(ellipse.minor)
    return x * (cos * along) + y * (sin * along), y * (cos * across) - x * (sin * across)


def coverage(ellipse: Ellipse, window: tuple[slice, slice], edge_px: float) -> np.ndarray:
    along, across = unit_disc(ellipse, window)
    radius = np.sqrt(along * along + across * across) + 1e-6
    slope = np.hypot(along * (2 / float(ellipse.major)), across * (2 / float(ellipse.minor)))
    return ramp((1 - radius) * radius / (slope + 1e-9), edge_px)


def spot(image: np.ndarray, ellipse: Ellipse, tone: float, edge_px: float, opacity: float) -> None:
    window = around(ellipse, image.shape, edge_px)
    blend(image[window], tone, coverage(ellipse, window, edge_px) * opacity)


def strokes(shape: tuple[int, ...], lines_px: np.ndarray, width_px: float) -> np.ndarray:
    """The opacity of (line, point, xy) polylines."""
    mask = np.zeros(shape, np.uint8)
    points = list(np.round(lines_px * 2**SUBPIXEL_BITS).astype(np.int32))
    cv2.polylines(mask, points, False, 255, max(1, round(width_px)), cv2.LINE_AA, SUBPIXEL_BITS)
    return mask * np.float32(min(1.0, max(width_px, 0.4)) / 255)


def stray_shape(
    rng: np.random.Generator, shape: tuple[int, ...], centre_px: np.ndarray, size_px: float
) -> np.ndarray:
    """The opacity of a window, a lamp, a streak or a patch of foliage."""
    kind = rng.integers(4)
    if kind == 0:
        line = centre_px + np.cumsum(rng.normal(0, size_px * 0.8, (1, 3, 2)), axis=1)
        return strokes(shape, line, size_px * rng.uniform(0.03, 0.3))
    mask = np.zeros(shape, np.uint8)
    box = (centre_px.tolist(), (size_px * rng.uniform(0.3, 2, 2)).tolist(), rng.uniform(0, 180))
    if kind == 1:
        cv2.ellipse(mask, box, 255, -1, cv2.LINE_AA)
    else:
        corners = cv2.boxPoints(box) + rng.normal(0, size_px * 0.12, (4, 2))
        cv2.fillPoly(mask, [corners.astype(np.int32)], 255, cv2.LINE_AA)
    opacity = mask * np.float32(1 / 255)
    if kind == 3:
        opacity *= ramp(smooth_noise(rng, shape, size_px * rng.uniform(0.1, 0.5)), 1.5)
    return opacity


def expose(light: np.ndarray, sensor: Sensor, rng: np.random.Generator) -> np.ndarray:
    """Light to the uint8 image that the sensor delivers."""
    signal = np.clip(blur(light, sensor.blur_px) * sensor.gain, 1e-4, 1)
    if sensor.gamma != 1:
        signal **= sensor.gamma
    signal = sensor.veil + signal * (1 - sensor.veil)
    noise = rng.standard_normal(light.shape, np.float32)
    signal += noise * (sensor.noise * min(1.0, sensor.gain))
    pixels = np.clip(signal * 255 + 0.5, 0, 255).astype(np.uint8)
    return compress(pixels, sensor.jpeg_quality) if sensor.jpeg_quality else pixels


def compress(pixels: np.ndarray, jpeg_quality: int) -> np.ndarray:
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
