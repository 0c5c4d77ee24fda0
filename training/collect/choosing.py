"""Chooses the frames of existing footage that are most worth a person's time."""

import math
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from edge.labels.eye_scores import error_px
from edge.labels.eyes import UNCHECKED, Label
from edge.tracking.eye.hits import HIT_PX
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import open_tracker
from firmware_bridge.sample import EyeSample, EyeState
from training.collect.dataset import Dataset
from training.collect.footage import Picture, Reel
from training.collect.pupils import with_pupil
from training.collect.store import png

MOST_EXAMINED = 4000  # of each reel; a longer one is thinned evenly
COUNT_EYES_EVERY = 15  # examined frames
TWO_EYES_SHARE = 0.05  # of those counts; a wearer may spend much of a video putting the headset on
THUMBNAIL_PX = 24
CLOSED_DOUBT = 0.5  # mostly a blink, but an open eye that is called closed is the worst of faults
LEAST_WEIGHT = 0.15  # a frame with no doubt is still worth a look, if it is unlike all others


class Candidate(NamedTuple):
    reel: Reel
    number: int
    proposal: Label
    doubt: float  # from 0 to 1, and to 2 where a given label contradicts the model
    thumbnail: np.ndarray


def offer_frames(
    dataset: Dataset, reels: Sequence[Reel], count: int, subject: str, models: Path | None
) -> int:
    """Copies up to `count` new frames into the dataset, with proposals. Returns how many."""
    with (
        closing(open_tracker(models, stills=True)) as tracker,
        closing(open_tracker(models)) as follower,
    ):
        candidates = [it for reel in reels for it in _examine(reel, tracker, follower, subject)]
    if not candidates:
        raise ValueError(f"no frame of {reels[0].path} could be read")
    labels = dataset.labels()
    images = map(dataset.store.pixels, labels[-MOST_EXAMINED:])
    files, deleted = {it.file for it in labels}, dataset.store.deleted()
    held = [_thumbnail(it) for it in images if it is not None]
    held += [it.thumbnail for it in candidates if it.proposal.file in deleted]
    chosen = best_first([it for it in candidates if it.proposal.file not in files], held, count)
    for reel in reels:
        numbers = {it.number for it in chosen if it.reel is reel}
        pictures = reel.read(numbers.__contains__, max(numbers, default=-1))
        for picture in tqdm(pictures, "Copying", len(numbers), False, unit="frame", disable=None):
            dataset.store.put_image(_file(reel, picture), png(picture.pixels))
    dataset.add_frames([it.proposal for it in chosen])
    return len(chosen)


def best_first(
    candidates: Sequence[Candidate], held: Iterable[np.ndarray], count: int
) -> list[Candidate]:
    """Each is the best by its doubt times its distance from all before it, and from those held."""
    if not candidates:
        return []
    thumbnails = np.array([it.thumbnail for it in candidates])
    weights = np.array([LEAST_WEIGHT + it.doubt for it in candidates])
    # Beyond the usual distance all are equally new, or a hand before the lens would always win.
    usual = np.median(np.linalg.norm(thumbnails - np.median(thumbnails, 0), axis=1))
    novelty = np.full(len(candidates), 2 * usual or np.finfo(np.float32).max, float)
    for thumbnail in held:
        novelty = np.minimum(novelty, np.linalg.norm(thumbnails - thumbnail, axis=1))
    chosen: list[Candidate] = []
    while len(chosen) < count and novelty.any():
        chosen.append(best := candidates[int(np.argmax(weights * novelty))])
        novelty = np.minimum(novelty, np.linalg.norm(thumbnails - best.thumbnail, axis=1))
    return chosen


def _shows_two_eyes(pixels: np.ndarray, follower: Tracker[EyeSample]) -> bool:
    """A tracker looks for a second eye only in video, so it is shown a short one of this frame."""
    follower.reset()
    for _ in range(3):
        follower.track(pixels)
    return follower.two_eyes


def _examine(
    reel: Reel, tracker: Tracker[EyeSample], follower: Tracker[EyeSample], subject: str
) -> list[Candidate]:
    stride = math.ceil((reel.count or 1) / MOST_EXAMINED)
    kept: list[Candidate] = []
    two_eyes = []

    def wanted(number: int) -> bool:
        return number % stride == 0

    with tqdm(None, f"Examining {reel.path.name}", reel.count, unit="frame", disable=None) as bar:
        for picture in reel.read(wanted, math.inf):
            if len(kept) % COUNT_EYES_EVERY == 0 and not picture.given:
                two_eyes.append(_shows_two_eyes(picture.pixels, follower))
            kept.append(_candidate(reel, picture, tracker, subject))
            bar.update(picture.number + 1 - bar.n)
            if len(kept) > MOST_EXAMINED:  # the file understated its length
                stride *= 2
                kept = [it for it in kept if wanted(it.number)]
    if sum(two_eyes) > TWO_EYES_SHARE * len(two_eyes):
        raise ValueError(f"{reel.path} shows two eyes; choose one with --half left or --half right")
    return kept


def _candidate(
    reel: Reel, picture: Picture, tracker: Tracker[EyeSample], subject: str
) -> Candidate:
    found = tracker.track(picture.pixels)
    doubt = _doubt(found, picture.pixels, tracker)
    proposal = with_pupil(Label(_file(reel, picture), subject, state=found.state), found)
    if given := picture.given:
        proposal = replace(proposal, subject=given.subject or subject)
        if given.state is EyeState.CLOSED:
            proposal = replace(with_pupil(proposal, None), state=given.state)
            doubt += found.x is not None
        elif given.x is not None:
            state = given.state or (EyeState.OPEN if found.x is None else found.state)
            proposal = replace(with_pupil(proposal, given), state=state)
            doubt += _disagreement(found, given, picture.pixels.shape)
        elif given.state and found.state is EyeState.CLOSED:
            proposal, doubt = replace(proposal, state=given.state), doubt + 1
    proposal = replace(proposal, labelled_by=UNCHECKED)
    return Candidate(reel, picture.number, proposal, doubt, _thumbnail(picture.pixels))


def _doubt(found: EyeSample, pixels: np.ndarray, tracker: Tracker[EyeSample]) -> float:
    """A confident mistake seldom comes out the same when the frame is turned upside down."""
    turned, (height, width) = tracker.track(pixels[::-1, ::-1].copy()), pixels.shape
    if found.state is turned.state is EyeState.CLOSED:
        return CLOSED_DOUBT
    if turned.x is None or turned.y is None:
        return 1.0
    back = replace(turned, x=width - 1 - turned.x, y=height - 1 - turned.y)
    return max(1 - found.confidence, _disagreement(found, back, pixels.shape))


def _disagreement(found: EyeSample, other: EyeSample | Label, shape: tuple[int, ...]) -> float:
    return min(1.0, error_px(found, other, shape) / (2 * HIT_PX))


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    """In logarithms, so that a dark eye's movements count as much as a bright one's."""
    size = THUMBNAIL_PX, THUMBNAIL_PX
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return np.log(small.ravel() + np.float32(10), dtype=np.float32)


def _file(reel: Reel, picture: Picture) -> str:
    """The checksum keeps a new video under an old name from overwriting a checked image."""
    return f"{reel.name}/{picture.number:06}-{zlib.crc32(picture.pixels.tobytes()):08x}.png"
