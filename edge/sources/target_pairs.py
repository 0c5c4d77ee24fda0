"""Pairs from a video and a table of the frames in which each target was fixated."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from calibration.model import Eye, MountedCamera
from calibration.pairs import Pairs
from calibration.sketch import Sketch
from edge.calibrating.files import read_targets
from edge.calibrating.jobs import Evidence
from edge.calibrating.remembering import SKETCH_EVERY_S, keep_sketch, sketch_of
from edge.files.shots import read_ahead
from edge.pipeline.pipeline import Pipeline
from edge.pipeline.rig import Rig
from edge.sources.footage import eyes_of, open_footage, recorded_view, recording_at
from edge.sources.stored import Stored, arrivals_of, timed
from firmware_bridge.sample import EyeSample, EyeState

LEAD_IN_FRAMES = 3  # lets a tracker find the pupil before the frames that count
UNREADABLE = EyeSample(EyeState.MEDIUM)


def track_targets(
    rig: Rig, sources: Sequence[Path], targets: Path, models: Path | None
) -> Evidence:
    sketches: dict[Eye, list[Sketch]] = {}
    evidence = Evidence({}, {}, rig.name, sketches)
    for camera, source in zip(eyes_of(sources), sources, strict=True):
        if recording := recording_at(source):
            recording.check_rig(rig.name)
        rows: dict[Eye, list[tuple[Any, ...]]] = {eye: [] for eye in rig.eyes_seen_by(camera)}
        size, sketched_ns = None, -math.inf
        views = {camera: recorded_view(recording, camera)}
        with closing(Pipeline(rig, views, models=models)) as pipeline:
            for stored, target_px in _wanted(source, camera, targets):
                arrivals = arrivals_of([stored])
                found = {sighting.eye: sighting.found for sighting in pipeline.track(arrivals)}
                size = rig.eye_size(arrivals[0].frame.size) if arrivals else size
                for eye in rows if target_px is not None else ():
                    _, x, y, _, _, confidence = found.get(eye, UNREADABLE)
                    rows[eye].append((stored.time_ns / 1e9, x, y, confidence, *target_px))
                due = stored.time_ns - sketched_ns >= SKETCH_EVERY_S * 1e9
                if due and rig.worn and arrivals and target_px is not None:
                    pixels, time_s = arrivals[0].frame.pixels, stored.time_ns / 1e9
                    if sketch := sketch_of(pixels, found[camera], views[camera], time_s):
                        keep_sketch(sketches.setdefault(camera, []), sketch)
                        sketched_ns = stored.time_ns
        if size is None:
            raise ValueError(f"every frame of {source} that {targets} names is corrupt")
        for eye, table in ((eye, np.array(each, float)) for eye, each in rows.items()):
            evidence.pairs[eye] = Pairs(table[:, 0], table[:, 1:3], table[:, 3], table[:, 4:])
            evidence.cameras[eye] = MountedCamera(size=size)
    return evidence


def _wanted(source: Path, camera: Eye, targets: Path) -> Iterator[tuple[Stored, Any]]:
    """The frames of each target with its position, and a few before them with None."""
    ranges, positions_px = read_targets(targets)
    index, target, final = -1, 0, int(ranges[-1, 1])
    with (
        open_footage(source, name=camera) as footage,
        tqdm(
            timed(camera, read_ahead(footage)),
            source.name,
            final + 1,
            leave=False,
            unit="frame",
            disable=None,
        ) as progress,
    ):
        for stored in progress:
            if (index := stored.shot.index) > final:
                return
            while index > ranges[target, 1]:
                target += 1
            if index >= ranges[target, 0] - LEAD_IN_FRAMES:
                yield stored, positions_px[target] if index >= ranges[target, 0] else None
    if index < final:
        raise ValueError(
            f"{targets} names frame {final}, but {source} ends at frame {index}; "
            "frames count from 0"
        )
