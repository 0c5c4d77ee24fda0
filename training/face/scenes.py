"""Training strips, put together from labelled faces, labelled eyes and rendered eyes."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.files.images import read_grey
from edge.labels.eyes import Label, labels_file, read_labels
from edge.labels.faces import is_face_dataset, read_face_labels
from edge.simulator import paint
from edge.simulator.appearance import Sensor, random_appearance
from edge.simulator.lids import Framing
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import EyePose, EyeRenderer
from edge.simulator.stills import random_clutter
from edge.tracking.face.sample import BY_EYE
from firmware_bridge.sample import EyeState
from training.drawing import Examples, stack
from training.face import surroundings
from training.face.portraits import Portrait, read_portrait
from training.face.retouching import Glance, borrow_skin, change_eye, label_pupil
from training.face.strips import APART_PX, HEIGHT, IRIS_PX, WIDTH, Strip

EYE_PHOTO_PX = 0.8 * APART_PX  # a remote camera's crop of one eye runs from the brow to the cheek
PORTRAIT_SLACK_PX = 0.25


class Source(NamedTuple):
    dataset: Path
    leave_out: frozenset[str]


def read_strips(source: Source) -> Examples:
    """The labelled images as they are, with crops of single eyes set in plain skin."""
    portraits, eyes = _read((source,))
    if not (portraits or eyes):
        raise ValueError(f"every subject of {source.dataset} is left out")

    def plain(strip: Strip) -> tuple[np.ndarray, np.ndarray]:
        return cv2.convertScaleAbs(strip.light, alpha=255)[None], strip.label()

    def in_skin(label: Label) -> Strip:
        strip = Strip(np.full((HEIGHT, WIDTH), 0.4, np.float32))
        _paste_photo(strip, 0, label, EYE_PHOTO_PX)
        strip.absent[1], strip.closed[1] = 1, np.nan
        return strip

    examples = [plain(_grey(each, np.array([0.11, 0.59, 0.3]))) for each in portraits]
    return stack(examples + [plain(in_skin(label)) for label in eyes])


def draw_face(
    rng: np.random.Generator, sources: tuple[Source, ...] = ()
) -> tuple[np.ndarray, np.ndarray]:
    portraits, eyes = _read(sources)
    strip = _no_face(portraits, rng) if rng.random() < 0.05 else _face(portraits, eyes, rng)
    return surroundings.photograph(strip.light, rng)[None], strip.label()


@cache  # each worker reads the folders once
def _read(sources: tuple[Source, ...]) -> tuple[list[Portrait], list[Label]]:
    portraits, eyes = [], []
    for dataset, leave_out in sources:
        if is_face_dataset(dataset):
            faces = read_face_labels(dataset)
            portraits += [read_portrait(face) for face in faces if face.subject not in leave_out]
        else:
            folder = labels_file(dataset).parent
            kept = (label for label in read_labels(dataset) if label.subject not in leave_out)
            eyes += [replace(label, file=str(folder / label.file)) for label in kept]
    return portraits, eyes


def _face(portraits: list[Portrait], eyes: list[Label], rng: np.random.Generator) -> Strip:
    if portraits:
        portrait, other = (portraits[row] for row in rng.integers(len(portraits), size=2))
        strip = _grey(portrait, weights := rng.dirichlet((1, 3, 2)))
        if rng.random() < 0.6:
            borrow_skin(strip, portrait, other, _grey(other, weights).light)
    else:
        strip = Strip(0.55 + 0.03 * paint.smooth_noise(rng, surroundings.SHAPE, 30))
    kind = rng.choice(["warped", "painted", "rendered", "photo"], p=[0.33, 0.35, 0.1, 0.22])
    if kind == "photo" and eyes:
        for eye in range(2):
            side_px = EYE_PHOTO_PX * rng.uniform(0.9, 1.15)
            _paste_photo(strip, eye, eyes[rng.integers(len(eyes))], side_px)
        surroundings.light_up(strip, rng)
        return strip

    glance = _random_glance(rng, sliding=kind == "warped")
    if portraits and kind != "rendered":
        for eye, lids in enumerate(portrait.lids):
            change_eye(strip, eye, lids, glance, repaint=kind != "warped")
        strip.slack_px = PORTRAIT_SLACK_PX * (kind == "warped")
    else:
        _paste_rendered(strip, glance, rng)
    for chance, change in (
        (0.85, surroundings.reshape),
        (0.9, surroundings.light_up),
        (0.45, surroundings.add_spectacles),
        (0.12, surroundings.add_hair),
        (0.25, surroundings.add_room),
        (0.04, surroundings.hide_eye),
    ):
        if rng.random() < chance:
            change(strip, rng)
    return strip


def _grey(portrait: Portrait, weights: np.ndarray) -> Strip:
    light = cv2.transform(portrait.colours.astype(np.float32), weights[None] / 255)
    return Strip(light, portrait.points_px.copy(), slack_px=PORTRAIT_SLACK_PX)


def _random_glance(rng: np.random.Generator, sliding: bool) -> Glance:
    right = np.clip(rng.normal(0, 0.35), -0.7, 0.7) if sliding else rng.triangular(-1.5, 0, 1.5)
    down = 0.0 if sliding else rng.triangular(-0.45, 0, 0.7)
    closing = 0.5 * down + abs(rng.normal(0, 0.12)) - 0.08  # lids follow the eye
    if rng.random() < 0.16:
        closing = min(1.0, rng.uniform(0.3, 1.5))
    squint = rng.uniform(0, 0.4) * (rng.random() < 0.45)
    return Glance(float(right), float(down), float(closing), squint, int(rng.integers(2**31)))


def _paste_photo(strip: Strip, eye: int, label: Label, side_px: float) -> None:
    pixels = read_grey(Path(label.file))
    size = np.array(pixels.shape[::-1])
    shrunk = np.maximum(size * side_px / size.max(), 24).astype(int)
    patch = cv2.resize(pixels, shrunk.tolist(), interpolation=cv2.INTER_AREA)
    origin_px = strip.paste(eye, patch * np.float32(1 / 255))
    strip.points_px[BY_EYE[eye]] = np.nan
    if label.x is not None:
        strip.points_px[eye] = (
            origin_px + (np.array([label.x, label.y]) + 0.5) * shrunk / size - 0.5
        )
    strip.closed[eye] = label.state is EyeState.CLOSED if label.state else np.nan
    strip.slack_px = 1.5


def _paste_rendered(strip: Strip, glance: Glance, rng: np.random.Generator) -> None:
    """The renderer's infrared eye, with the tones of visible light."""
    look = random_appearance(rng)
    lids = replace(
        look.lids,
        half_width=rng.uniform(2.1, 2.7),
        upper=rng.uniform(0.8, 1.3),
        lower=(lower := rng.uniform(0.35, 0.75)),
        meeting=lower * rng.uniform(0.6, 1),
        cheek=9,
    )
    iris = look.skin * rng.uniform(0.3, 0.85) ** 2
    look = replace(
        look,
        lids=lids,
        lashes=replace(look.lashes, droop=0.1, tone=0.08, length=look.lashes.length / 2),
        sensor=Sensor(blur_px=0, veil=0, noise=0),
        iris=iris,
        pupil=iris * rng.uniform(0.1, 0.6),
        sclera=look.skin * rng.uniform(0.85, 1.35),
        glints=min(look.glints, 2),
        vignette=0,
        obstacles=0,
        reflections=0,
    )
    framing = Framing(84, 72, (41.5, 35.5), IRIS_PX, rng.normal(0, 4))
    openness = 1 - glance.closing
    offset = np.array([glance.right, glance.down - 0.3])
    x, y = framing.to_pixels(offset).tolist()
    narrowing = 1 - 0.13 * glance.right**2
    sizes = 2 * IRIS_PX * rng.uniform(0.25, 0.55), 2 * IRIS_PX
    pupil, iris_outline = (Ellipse(x, y, size, size * narrowing, 90) for size in sizes)
    drawing = EyeRenderer(look).draw(framing, EyePose(pupil, iris_outline, openness), rng)

    arch = (1 - (glance.right / lids.half_width) ** 2) ** lids.roundness
    upper = arch * (lids.meeting - openness * (lids.upper + lids.meeting))
    lower = arch * (lids.meeting + openness**0.5 * (lids.lower - lids.meeting))
    corners_px = framing.to_pixels(np.array([[-0.95, 0], [0.95, 0]]) * lids.half_width)
    for eye, rows in enumerate(BY_EYE):
        origin_px = strip.paste(eye, drawing.pixels * np.float32(1 / 255))
        strip.points_px[rows[1:]] = origin_px + corners_px
        pupil_px = origin_px + np.array([x, y])
        label_pupil(strip, eye, pupil_px, *(pupil_px[1] + IRIS_PX * ([upper, lower] - offset[1])))


def _no_face(portraits: list[Portrait], rng: np.random.Generator) -> Strip:
    """A room, or the parts of a face that look most like eyes: the nostrils and the mouth."""
    if portraits and rng.random() < 0.6:
        whole = portraits[rng.integers(len(portraits))].whole
        lower_face = whole[int(0.56 * len(whole)) :]
        height = int(len(lower_face) * rng.uniform(0.3, 0.9))
        size = np.array([height, height * WIDTH // HEIGHT])
        top, left = (rng.beta((1, 3), 3) * (lower_face.shape - size)).astype(int)
        pixels = cv2.resize(lower_face[top:, left:][: size[0], : size[1]], (WIDTH, HEIGHT))
    else:
        pixels = random_clutter(rng, WIDTH, HEIGHT)
    return Strip(pixels * np.float32(1 / 255), absent=np.ones(2), closed=np.full(2, np.nan))
