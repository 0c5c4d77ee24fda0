"""The images that an export is tuned on, and the others that it is verified on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from edge.core.view import View
from edge.files.images import list_images, read_grey
from edge.simulator.appearance import Appearance
from edge.simulator.paint import Ellipse
from edge.simulator.renderer import EyePose, EyeRenderer, Framing
from edge.simulator.stills import random_eye
from edge.sources.footage import open_footage, recorded_view, recording_at

MIN_IMAGES = 20
MAX_IMAGES = 1600
MAX_BYTES = 1 << 30
FACES, FACE_EYE_PX = 400, 96
BLOCKS = 10  # neighbours in a video are nearly equal, so whole runs go to one side or the other


class Samples(NamedTuple):
    origin: str
    tuning: list[np.ndarray]
    held_out: list[np.ndarray]
    eyes_px: np.ndarray | None = None  # where they are in every rendered face


def rendered_samples() -> Samples:
    random = np.random.default_rng(4)
    draws = tqdm(range(MAX_IMAGES), "Drawing eyes", disable=None, leave=False)
    return _split("rendered eyes", [random_eye(random).drawing.pixels for _ in draws])


def rendered_faces() -> Samples:
    """Pairs of eyes alone, which no detector would take for a face."""
    random = np.random.default_rng(4)
    faces = [np.hstack([_webcam_eye(random), _webcam_eye(random)]) for _ in range(FACES)]
    eyes_px = np.array([(0.5, 0.5), (1.5, 0.5)]) * FACE_EYE_PX
    return _split("rendered faces", faces)._replace(eyes_px=eyes_px)


def _webcam_eye(random: np.random.Generator) -> np.ndarray:
    iris = random.uniform(0.08, 0.35)
    look = Appearance(seed=int(random.integers(2**31)), iris=iris, pupil=iris / 3, glints=1)
    middle, radius = FACE_EYE_PX / 2, FACE_EYE_PX / 10.5
    framing = Framing(FACE_EYE_PX, FACE_EYE_PX, (middle, middle), radius, random.normal(0, 3))
    x, y = framing.to_pixels(random.normal(0, (0.5, 0.15))).tolist()
    pupil, outline = (Ellipse(x, y, share * radius, share * radius, 0) for share in (0.8, 2))
    openness = 0 if random.random() < 0.15 else random.uniform(0.5, 1.1)
    return EyeRenderer(look).draw(framing, EyePose(pupil, outline, openness), random).pixels


def read_samples(source: Path) -> Samples:
    """From a video, a recording, or the images in and below a folder; evenly spread if many."""
    distinct: dict[int, np.ndarray] = {}
    for pixels in _spread(source):
        distinct.setdefault(hash(pixels.tobytes()), pixels)
    if len(distinct) < MIN_IMAGES:
        raise ValueError(
            f"{source} holds {len(distinct)} different images; "
            f"an export needs at least {MIN_IMAGES}, and is best with some hundreds"
        )
    return _split("own images", list(distinct.values()))


def _spread(source: Path) -> list[np.ndarray]:
    recording = recording_at(source)
    if source.is_dir() and not recording:
        paths = [path for folder in _folders(source) for path in list_images(folder)]
        stride = -(-len(paths) // _most_images(read_grey(paths[0]))) if paths else 1
        chosen = tqdm(paths[::stride], "Reading images", disable=None, leave=False)
        return [read_grey(path) for path in chosen]

    view = recorded_view(recording, recording.first_eye) if recording else View()
    kept: list[np.ndarray] = []
    stride = 1
    with open_footage(source) as footage:
        shots = tqdm(footage, "Reading frames", footage.count, disable=None, leave=False)
        for index, pixels in enumerate(it.pixels for it in shots if it.pixels is not None):
            most = _most_images(pixels)
            stride = stride if index else -(-(footage.count or 1) // most)
            if not index % stride:
                kept.append(view.apply(pixels))
            if len(kept) > most:  # a file need not know its length
                kept, stride = kept[::2], 2 * stride
    return kept


def _folders(top: Path) -> list[Path]:
    below = (path for path in top.rglob("*") if path.is_dir())
    return [top, *sorted(path for path in below if "/." not in f"/{path.relative_to(top)}")]


def _most_images(example: np.ndarray) -> int:
    return max(MIN_IMAGES, min(MAX_IMAGES, MAX_BYTES // example.nbytes))


def _split(origin: str, images: list[np.ndarray]) -> Samples:
    sides: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for index, pixels in enumerate(images):
        sides[index * BLOCKS // len(images) % 2].append(pixels)
    return Samples(origin, sides[0], sides[1])
