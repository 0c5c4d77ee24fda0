"""What real rigs do to a picture of an eye, painted on one that is drawn or real. Nothing moves."""

import string
from collections.abc import Callable

import cv2
import numpy as np

from edge.simulator import paint
from edge.simulator.paint import Ellipse

# Takes float32 grey levels, and the pupil or a stand-in for it, which it never hides.
Effect = Callable[[np.ndarray, Ellipse, np.random.Generator], np.ndarray]


def through_a_rig(
    pixels: np.ndarray, pupil: Ellipse, rng: np.random.Generator, exact: bool = True
) -> np.ndarray:
    """`exact` says that `pupil` is the true outline, and in plain view."""
    image = pixels.astype(np.float32)
    # Lamps matter most where they fit inside the pupil.
    lamps = 0.12 + min(pupil.minor, 50) / 180, _lamps
    of_the_pupil = (0.11, _relit_pupil), (0.06, _overexposed), lamps
    for chance, effect in (*(of_the_pupil if exact else ()), *_OF_THE_FRAME):
        if rng.random() < chance:
            image = effect(image, pupil, rng)
    return _bytes(image)


def _bytes(image: np.ndarray) -> np.ndarray:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def _relit_pupil(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Nearly as light as its iris, or shining."""
    window = paint.around(pupil, image.shape, 0.3 * pupil.major + 2)
    inside = paint.coverage(pupil, window, rng.uniform(1, 2.5))
    if inside.sum() < 20:
        return image
    own, iris = (
        float(np.median(image[window][inside > 0.5])),
        np.median(image[window][inside < 0.5]),
    )
    if own > iris - 12:
        return image
    if rng.random() < 0.45:
        lifted = np.maximum(image[window], own + (iris - own) * rng.uniform(0.3, 0.75))
        paint.blend(image[window], lifted, inside)
        return image
    dimming = min(1, rng.uniform(50, 130) / iris)
    tone = rng.uniform(1.45 * iris * dimming + 10, 260)
    tone = tone * (1 + rng.normal(0, 0.07) * paint.unit_disc(pupil, window)[rng.integers(2)])
    shining = np.maximum(image[window], tone)
    image *= dimming
    paint.blend(image[window], shining, inside)
    return image


def _overexposed(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Until the camera's exposure settles, little but the pupil escapes burning out."""
    window = paint.around(pupil, image.shape, 0.3 * pupil.major + 2)
    if not image[window].size:
        return image
    own, iris = np.percentile(image[window], (15, 70))
    gain = min(rng.uniform(170, 330) / (iris + 1), 110 / (own + 1), 6)
    return image * np.float32(max(gain, 1))


def _lamps(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """The cornea mirrors a ring, an arc or an array of LEDs."""
    radius, count = (pupil.major + pupil.minor) / 4, int(rng.triangular(4, 8, 17))
    inside = rng.random() < min(radius / 16 - 0.15, 0.8)  # a small pupil has no room for them
    reach = radius * (rng.uniform(0.25, 0.65) if inside else rng.uniform(0.6, 2))
    size = reach * rng.uniform(0.8, 3) / count
    if (kind := rng.random()) < 0.08:
        count, size = 60, reach * rng.uniform(0.05, 0.15)  # an unbroken ring
    if kind < 0.8:
        share = 1 if rng.random() < 0.75 else rng.uniform(0.4, 1)
        places = np.exp(2j * np.pi * share * np.arange(count) / count)
    else:
        columns, rows = np.linspace(-1, 1, rng.integers(2, 6)), np.arange(rng.integers(1, 4)) - 1
        places = (columns + 0.6j * rows[:, None]).ravel()
    places = places * np.exp(2j * np.pi * rng.random())
    places = reach * (places.real + 1j * places.imag * rng.uniform(0.7, 1))
    places += complex(*rng.normal(pupil[:2], 0.2 * radius))
    size = float(np.clip(size, 0.4, rng.uniform(0.09, 0.19) * radius + 0.3))
    spots = np.zeros(image.shape, np.uint8)
    for place in places * 16:
        cv2.circle(
            spots, (int(place.real), int(place.imag)), int(size * 16), 255, -1, cv2.LINE_AA, 4
        )
    light = paint.blur(spots.astype(np.float32), size * rng.uniform(0.1, 0.6))
    halo = paint.blur(light, min(2.5 * size, 5)) * rng.uniform(0, 0.6)
    return image + light * rng.uniform(0.5, 2.5) + halo


def _glare(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Lamps in a spectacle lens."""
    for _ in range(rng.integers(1, 4)):
        size = min(pupil.major * rng.uniform(0.15, 0.7), 24) + 1
        x, y = rng.normal(pupil[:2], pupil.major + 8)
        spot = Ellipse(x, y, size, size * rng.uniform(0.5, 1), rng.uniform(0, 180))
        paint.spot(image, spot, rng.uniform(200, 500), 1 + size * rng.uniform(0, 0.7), 1)
    return image


def _haloed_glint(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """A small sensor's sharpening draws a dark ring round it, which passes for a pupil."""
    x, y = rng.normal(pupil[:2], 0.8 * pupil.major + 4)
    size = min(pupil.major * rng.uniform(0.15, 0.4), 12) + 1.5
    halo = size * rng.uniform(1.5, 2.3)
    paint.spot(image, Ellipse(x, y, halo, halo, 0), 0, size * 0.6, rng.uniform(0.3, 0.95))
    paint.spot(image, Ellipse(x, y, size, size * rng.uniform(0.7, 1), 0), 270, size * 0.4, 1)
    return image


def _rim(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Of spectacles or of a headset's lens, with the haze of the glass."""
    across = max(len(image) * rng.uniform(0.6, 1.4), 3.5 * pupil.major)
    centre = rng.normal(pupil[:2], 0.08 * across).tolist()
    box = (centre, (across, across * rng.uniform(0.6, 1)), rng.normal(0, 25))
    band = np.zeros(image.shape, np.uint8)
    cv2.ellipse(band, box, 255, int(rng.integers(3, 22)))
    image += (rng.uniform(60, 200) - image) * rng.uniform(0, 0.3)
    tone = 255 * rng.random() ** 5
    paint.blend(image, tone, paint.blur(band * np.float32(1 / 255), rng.uniform(0.5, 3)))
    return image


def _hairs(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    count, heading = rng.integers(2, 14), rng.normal(0, 0.5, 2) + np.array([0, 0.5])
    steps = (heading + rng.normal(0, 0.15, (count, 4, 2))) * (pupil.major * rng.uniform(0.5, 2))
    lines = rng.normal(pupil[:2], pupil.major * 0.7, (count, 1, 2)) + (steps.cumsum(1) - 2 * steps)
    hair = paint.strokes(image.shape, lines, min(pupil.major * rng.uniform(0.01, 0.05), 2))
    tone = float(image.mean()) * rng.uniform(0, 1.2) ** 2
    paint.blend(image, tone, paint.blur(hair, rng.uniform(0, 1.2)) * rng.uniform(0.4, 0.9))
    return image


def _border(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Bars, a frame, a round mask or a vignette, of any shade."""
    height, width = image.shape
    clear = np.zeros(image.shape, np.uint8)
    margins = 0.33 * rng.random(4) ** 1.5 * (rng.random(4) < 0.7) * (width, height, width, height)
    spared = pupil.major + 24
    near, far = np.array(pupil[:2]) - spared, np.array(pupil[:2]) + spared
    first = np.minimum(margins[:2], near)
    last = np.maximum((width, height) - margins[2:], far)
    if rng.random() < 0.55:
        cv2.rectangle(clear, first.astype(int).tolist(), last.astype(int).tolist(), 255, -1)
    else:
        axes = (last - first) * rng.uniform(1, 1.3)
        cv2.ellipse(clear, (((first + last) / 2).tolist(), axes.tolist(), 0), 255, -1)
        cv2.circle(clear, (int(pupil.x), int(pupil.y)), int(spared), 255, -1)
    if rng.random() < 0.35:
        side = int(rng.integers(4, 40))
        clear = np.asarray(cv2.blur(clear, (side, side)))
    tone = rng.choice([0, 0, rng.uniform(0, 30), rng.uniform(0, 255), 255])
    paint.blend(image, float(tone), 1 - clear * np.float32(1 / 255))
    return image


def _caption(image: np.ndarray, _: Ellipse, rng: np.random.Generator) -> np.ndarray:
    ink = np.zeros(image.shape, np.uint8)
    for _line in range(rng.integers(1, 4)):
        text = "".join(rng.choice(list(string.ascii_letters + 4 * "0689: "), rng.integers(3, 16)))
        x, y = (rng.beta(0.4, 0.4, 2) * image.shape[::-1]).astype(int).tolist()
        cv2.putText(ink, text, (x - 30, y + 4), 0, rng.uniform(0.25, 0.7), 255, 1, cv2.LINE_AA)
    paint.blend(image, 255.0 * (rng.random() < 0.7), ink * np.float32(1 / 255))
    return image


def _smeared(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """By motion, or by a sensor with few pixels."""
    length = min(pupil.minor * rng.uniform(0.05, 0.3), 8)
    if rng.random() < 0.5:
        sides = (1 + 2 * round(length / 2), 1)
        return cv2.blur(image, sides if rng.random() < 0.7 else sides[::-1])
    height, width = image.shape
    few = [int(side / max(1, length * 0.6)) for side in (width, height)]
    return cv2.resize(cv2.resize(image, few, interpolation=cv2.INTER_AREA), (width, height))


def _interlaced(image: np.ndarray, pupil: Ellipse, rng: np.random.Generator) -> np.ndarray:
    shift = int(min(pupil.minor * 0.12, 3) * rng.random() + 0.5) * rng.choice((-1, 1))
    image[::2] = np.roll(image[::2], shift, 1) * rng.uniform(0.88, 1)
    image[1::2] = np.roll(image[1::2], -shift, 1)
    return image


def _banded(image: np.ndarray, _: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Flickering light on a rolling shutter."""
    phases = np.arange(len(image), dtype=np.float32)[:, None] * rng.uniform(0.2, 1.2) ** 3
    return image * (1 + rng.uniform(0.02, 0.1) * np.sin(phases + rng.uniform(0, 7)))


def _grainy(image: np.ndarray, _: Ellipse, rng: np.random.Generator) -> np.ndarray:
    grain = paint.smooth_noise(rng, image.shape, rng.uniform(1, 3))
    return image + grain * (float(image.std()) * rng.uniform(0.02, 0.16))


def _sharpened(image: np.ndarray, _: Ellipse, rng: np.random.Generator) -> np.ndarray:
    image = np.minimum(image, 255)
    return image + (image - paint.blur(image, rng.uniform(0.7, 3))) * rng.uniform(0.4, 2.2)


def _equalised(image: np.ndarray, _: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Automatic contrast, over the frame or in tiles."""
    tiles = int(rng.choice((1, 1, 3, 6)))
    even = cv2.createCLAHE(rng.uniform(1, 3.5), (tiles, tiles)).apply(_bytes(image))
    return even.astype(np.float32)


def _compressed(image: np.ndarray, _: Ellipse, rng: np.random.Generator) -> np.ndarray:
    return paint.compress(_bytes(image), int(rng.integers(12, 70))).astype(np.float32)


_OF_THE_FRAME: tuple[tuple[float, Effect], ...] = (
    (0.02, _lamps),
    (0.07, _glare),
    (0.05, _haloed_glint),
    (0.05, _hairs),
    (0.08, _rim),
    (0.08, _smeared),
    (0.02, _banded),
    (0.08, _grainy),
    (0.04, _interlaced),
    (0.12, _sharpened),
    (0.08, _equalised),
    (0.16, _border),
    (0.06, _caption),
    (0.08, _compressed),
)
