"""Pairs from a video and a table of the frames in which each target was fixated."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.model import Eye, MountedCamera
from calibration.pairs import Pairs
from calibration.stored import Size
from edge.calibrating.files import read_targets
from edge.core.view import View
from edge.sources.footage import (
    Shot,
    eyes_of,
    open_footage,
    read_ahead,
    recorded_view,
    recording_at,
)
from edge.tracking.face.sample import EYE_SIZE, FaceSample, as_delivered
from edge.tracking.tracker import Tracker
from edge.tracking.trackers import open_face_tracker, open_tracker
from firmware_bridge.sample import EYES, EyeSample, EyeState

NOMINAL_HZ = 30  # for images, which have no times
LEAD_IN_FRAMES = 3  # lets a tracker find the pupil before the frames that count
UNREADABLE = EyeSample(EyeState.MEDIUM)

Tracked = tuple[dict[Eye, Pairs], dict[Any, MountedCamera]]


def track_eyes(sources: Sequence[Path], targets: Path, models: Path | None) -> Tracked:
    pairs, views = {}, {}
    for eye, source in zip(eyes_of(sources), sources, strict=True):
        if recording := recording_at(source):
            recording.check_not_a_webcam()
        with closing(open_tracker(models)) as tracker:
            track = partial(_track_in_view, tracker, recorded_view(recording, eye))
            found, size = _track(source, eye, targets, track, {eye: lambda sample: sample})
        pairs[eye], views[eye] = found[eye], MountedCamera(size=size)
    return pairs, views


def track_face(source: Path, targets: Path, models: Path | None, detector: Path | None) -> Tracked:
    (camera,) = eyes_of([source])
    view = recorded_view(recording_at(source), camera)

    def track(pixels: np.ndarray) -> FaceSample:
        return as_delivered(tracker.track(view.apply(pixels)), view, pixels.shape)

    pickers: dict[Eye, Callable[[Any], EyeSample]] = {eye: attrgetter(eye) for eye in EYES}
    with closing(open_face_tracker(models, detector=detector)) as tracker:
        pairs, _ = _track(source, camera, targets, track, pickers)
    return pairs, dict.fromkeys(EYES, MountedCamera(size=EYE_SIZE))


def _track_in_view(tracker: Tracker, view: View, pixels: np.ndarray) -> EyeSample:
    return view.restore(tracker.track(view.apply(pixels)), pixels.shape)


def _track(
    source: Path,
    camera: Eye,
    targets: Path,
    track: Callable[[np.ndarray], Any],
    pickers: dict[Eye, Callable[[Any], EyeSample]],
) -> tuple[dict[Eye, Pairs], Size]:
    rows: dict[Eye, list[tuple[Any, ...]]] = {eye: [] for eye in pickers}
    size = None
    for shot, target_px in _wanted_shots(source, camera, targets):
        result = None
        if shot.pixels is not None:
            result, size = track(shot.pixels), (shot.pixels.shape[1], shot.pixels.shape[0])
        if target_px is not None:
            time_s = shot.index / NOMINAL_HZ if shot.time_s is None else shot.time_s
            for eye, pick in pickers.items():
                pupil = UNREADABLE if result is None else pick(result)
                rows[eye].append((time_s, pupil.x, pupil.y, pupil.confidence, *target_px))
    if size is None:
        raise ValueError(f"every frame of {source} that {targets} names is corrupt")
    tables = {eye: np.array(found, float) for eye, found in rows.items()}
    return {eye: Pairs(t[:, 0], t[:, 1:3], t[:, 3], t[:, 4:]) for eye, t in tables.items()}, size


def _wanted_shots(source: Path, eye: Eye, targets: Path) -> Iterator[tuple[Shot, Any]]:
    """The frames of each target with its position, and a few before them with None."""
    ranges, positions_px = read_targets(targets)
    index, target, final = -1, 0, int(ranges[-1, 1])
    with (
        open_footage(source, name=eye) as footage,
        closing(read_ahead(footage)) as shots,
        tqdm(shots, source.name, final + 1, leave=False, unit="frame", disable=None) as progress,
    ):
        for shot in progress:
            if (index := shot.index) > final:
                return
            while index > ranges[target, 1]:
                target += 1
            if index >= ranges[target, 0] - LEAD_IN_FRAMES:
                yield shot, positions_px[target] if index >= ranges[target, 0] else None
    if index < final:
        raise ValueError(
            f"{targets} names frame {final}, but {source} ends at frame {index}; "
            "frames count from 0"
        )
