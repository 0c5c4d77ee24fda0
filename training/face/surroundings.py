"""What a studio leaves out: turned heads, spectacles, hair, room light and a cheap camera."""

import cv2
import numpy as np

from edge.simulator import paint
from edge.simulator.appearance import Sensor
from edge.simulator.paint import bell, blend, ramp
from edge.tracking.face.sample import BY_EYE
from training.face.strips import APART_PX, COLUMNS, EYES_PX, HEIGHT, MIDDLE_PX, ROWS, WIDTH, Strip

SHAPE = (HEIGHT, WIDTH)
_RIGHT, _DOWN = COLUMNS - float(MIDDLE_PX[0]), ROWS - float(MIDDLE_PX[1])
_FROM_EYE = np.abs(_RIGHT) - APART_PX / 2  # outwards from the nearer one


def reshape(strip: Strip, rng: np.random.Generator) -> None:
    """Another build of face, turned a little: the far half narrows."""
    yaw = rng.normal(0, 0.13)
    height = float(np.exp(rng.normal(0.06, 0.12)))
    right = yaw * (_RIGHT**2 - (APART_PX / 2) ** 2) / APART_PX
    right = right + 1.3 * paint.smooth_noise(rng, SHAPE, 36)
    down = (height - 1) * _DOWN + 1.3 * paint.smooth_noise(rng, SHAPE, 36)
    down += rng.normal(0, 3) * bell(_DOWN + 26, 12)  # raised or lowered brows
    near_eye = bell(_FROM_EYE, 30) * bell(_DOWN, 26)
    slant, arch = rng.normal(0, (0.06, 0.002)).tolist()  # a nod bends the lids
    down += near_eye * _FROM_EYE * (slant + arch * _FROM_EYE)
    source = cv2.merge([COLUMNS + right, ROWS + down])
    strip.light = cv2.remap(strip.light, source, None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)

    known = np.isfinite(strip.points_px)
    before = np.where(known, strip.points_px, MIDDLE_PX).astype(np.float32)[None]
    after = before.copy()
    for _ in range(8):  # inverts the warp
        after += 0.8 * (before - cv2.remap(source, after, None, cv2.INTER_LINEAR, None, 1))
    strip.points_px = np.where(known, after[0], np.nan)


def light_up(strip: Strip, rng: np.random.Generator) -> None:
    """Light from above leaves the sockets dark; light from one side casts the nose's shadow."""
    shade = rng.uniform(0, 0.3) * paint.smooth_noise(rng, SHAPE, rng.uniform(25, 90))
    socket = bell(_FROM_EYE + rng.uniform(0, 14), rng.uniform(20, 45)) * bell(
        _DOWN + rng.uniform(-2, 10), rng.uniform(10, 24)
    )
    shade -= rng.uniform(-0.15, 1.1) * rng.random() * socket
    shade += rng.normal(0, 0.3) * ramp(_RIGHT - rng.normal(0, 20), rng.uniform(10, 120))
    bags = _DOWN - rng.uniform(12, 24) + _FROM_EYE**2 * rng.uniform(0.005, 0.02)
    shade -= 0.4 * rng.random() ** 2 * bell(bags, rng.uniform(1.5, 5)) * bell(_FROM_EYE, 24)
    strip.light *= np.exp(shade)


def add_spectacles(strip: Strip, rng: np.random.Generator) -> None:
    half_width, half_height = rng.uniform(29, 44), rng.uniform(15, 33)
    shift = np.array([rng.normal(0, 4), min(rng.normal(6, 6), half_height - 1)])
    angles, squareness = np.linspace(0, 2 * np.pi, 33), rng.uniform(0.4, 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.sign(circle) * np.abs(circle) ** squareness * (half_width, half_height)
    rims = EYES_PX[:, None] + shift + outline
    ends = [[rims[0, 1], rims[1, 15]], [rims[0, 17], (0, rng.normal(65, 12))]]
    ends.append([rims[1, 31], (WIDTH, rng.normal(65, 12))])

    mask = np.zeros(SHAPE, np.uint8)
    cv2.fillPoly(mask, list(rims.astype(np.int32)), 1)
    tone = float(strip.light.mean())
    blend(strip.light, tone * rng.uniform(0.2, 1.5), mask * np.float32(0.45 * rng.random() ** 2))
    for _ in range(rng.integers(4)):
        place, size = rng.normal(0, (17, 11)), rng.uniform(1.6, 4.5) ** 2
        glare = sum(
            paint.stray_shape(rng, SHAPE, eye + place + rng.normal(0, 4, 2), size)
            for eye in EYES_PX
        )
        strength = rng.uniform(0.3, 1) ** 2 * min(1.5, 7 / size)
        strip.light += paint.blur(np.asarray(glare), rng.uniform(0.5, 2)) * mask * strength
    if rng.random() < 0.6:  # ceiling lamps and windows, as clusters of short streaks
        dashes = rng.normal(0, (13, 7), (rng.integers(3, 14), 1, 2)) + rng.normal((0, -6), 7)
        dashes = dashes + rng.normal(0, (3, 1.5), (len(dashes), 2, 2))
        lines = np.concatenate([eye + dashes + rng.normal(0, 4, 2) for eye in EYES_PX])
        streaks = paint.blur(paint.strokes(SHAPE, lines, rng.uniform(1, 3.5)), rng.uniform(0.5, 2))
        strip.light += streaks * mask * tone * rng.uniform(0.3, 1.6)

    if rng.random() < 0.35:  # a mirrored room, in patches
        room = np.maximum(paint.smooth_noise(rng, SHAPE, rng.uniform(4, 12)) - rng.random(), 0)
        band = bell(_DOWN - rng.normal(-9, 9), rng.uniform(3, 12))
        strip.light += room * band * mask * tone * rng.uniform(0.3, 1.5)

    width = rng.uniform(0.9, 2.4) ** 2
    frame = paint.strokes(SHAPE, rims, width) + paint.strokes(SHAPE, np.array(ends), width)
    frame = np.minimum(frame, 1)
    strip.light *= 1 - rng.uniform(0, 0.4) * np.roll(paint.blur(frame, 1.5), rng.integers(12), 0)
    metal = tone * rng.uniform(0.3, 1.6) * np.exp(0.6 * paint.smooth_noise(rng, SHAPE, 14))
    blend(strip.light, metal if rng.random() < 0.55 else tone * rng.uniform(0.05, 0.5), frame)


def add_hair(strip: Strip, rng: np.random.Generator) -> None:
    tone = float(strip.light.mean()) * rng.uniform(0.2, 1.1) ** 2
    roots = np.column_stack([rng.normal(rng.uniform(0, WIDTH), 45, 60), np.zeros(60)])
    steps = rng.normal((rng.normal(0, 6), rng.uniform(12, 21)), (4, 3), (60, 3, 2))
    strands = np.concatenate([roots[:, None], roots[:, None] + steps.cumsum(axis=1)], axis=1)
    blend(strip.light, tone, paint.blur(paint.strokes(SHAPE, strands, rng.uniform(1, 3)), 0.8))


def add_room(strip: Strip, rng: np.random.Generator) -> None:
    """Beside a turned head, the room or dark hair begins close to the far eye."""
    edge = rng.choice([-1, 1]) * _RIGHT - rng.uniform(73, 100) + rng.normal(0, 0.12) * _DOWN
    room = rng.uniform(0.15, 1.1) ** 2 * np.exp(0.3 * paint.smooth_noise(rng, SHAPE, 25))
    blend(strip.light, room, ramp(edge, rng.uniform(1, 12)))


def hide_eye(strip: Strip, rng: np.random.Generator) -> None:
    """As by a hand, a lock of hair or a dark lens."""
    eye = int(rng.integers(2))
    x, y = EYES_PX[eye] + rng.normal(0, 4, 2)
    cover = paint.Ellipse(x, y, rng.uniform(75, 110), rng.uniform(55, 75), rng.uniform(0, 180))
    opacity = paint.coverage(cover, (slice(0, HEIGHT), slice(0, WIDTH)), 4)
    grain = np.exp(rng.uniform(0, 0.2) * paint.smooth_noise(rng, SHAPE, rng.uniform(4, 30)))
    blend(strip.light, float(strip.light.mean()) * rng.uniform(0.05, 1.4) * grain, opacity)
    strip.absent[eye], strip.points_px[BY_EYE[eye]] = 1, np.nan
    strip.closed[eye] = strip.covered[eye] = np.nan


def photograph(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Through a webcam that has 28 to 96 pixels between the eyes."""
    # A lens blurs light, not grey levels: glints spread, and lashes thin out.
    gamma = rng.uniform(1, 2.2)
    light = cv2.pow(np.maximum(light, 0), gamma)
    if rng.random() < 0.08:  # the head moves during the exposure
        light = cv2.blur(light, (int(rng.choice([3, 5, 7])), int(rng.choice([1, 1, 3]))))
    zoom = min(1.0, np.exp(rng.triangular(np.log(0.29), np.log(0.7), 0.4)))
    size = round(WIDTH * zoom), round(HEIGHT * zoom)
    small = cv2.resize(light, size, interpolation=cv2.INTER_AREA)
    small = cv2.pow(paint.blur(small, rng.triangular(0.3, 0.3, 0.9) ** 2), 1 / gamma)
    if rng.random() < 0.4:  # cameras sharpen
        small += rng.uniform(0, 1.2) * (small - paint.blur(small, 1.0))
    sensor = Sensor(
        blur_px=0,
        gain=rng.triangular(0.12, 0.45, 0.85) / (float(small.mean()) + 0.02),
        gamma=float(np.exp(rng.normal(0, 0.2))),
        veil=0.2 * rng.random() ** 3,
        noise=0.002 + 0.02 * rng.random() ** 4,
        jpeg_quality=int(rng.uniform(35, 95)) if rng.random() < 0.5 else 0,
    )
    # Cubic, since cutting the close-up softens the picture as much as the tracker will.
    pixels = paint.expose(small, sensor, rng)
    return cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
