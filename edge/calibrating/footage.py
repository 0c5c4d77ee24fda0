"""Pairs from an eye video and a table of the frames in which each target was fixated."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from calibration.model import Eye, View
from calibration.pairs import Pairs
from edge.calibrating.files import read_targets
from edge.cameras.footage import open_footage, read_ahead
from edge.tracking.tracker import Tracker

NOMINAL_HZ = 30  # for images, which have no times
LEAD_IN_FRAMES = 3  # lets a tracker find the pupil before the frames that count


def track_targets(
    source: Path, eye: Eye, targets: Path, open_tracker: Callable[[], Tracker]
) -> tuple[Pairs, View]:
    ranges, positions_px = read_targets(targets)
    rows, size, index, target = [], None, -1, 0
    with open_footage(source, name=eye) as footage:
        tracker = open_tracker()
        shots = tqdm(read_ahead(footage), f"{eye} eye", ranges[-1, 1] + 1, False, disable=None)
        for shot in shots:
            index, (first, last) = shot.index, ranges[target]
            x = y = confidence = None
            if shot.pixels is not None and index >= first - LEAD_IN_FRAMES:
                size = shot.pixels.shape[1], shot.pixels.shape[0]
                _, x, y, _, _, confidence = tracker.track(shot.pixels)
            if index >= first:
                time_s = index / NOMINAL_HZ if shot.time_s is None else shot.time_s
                rows.append((time_s, x, y, confidence or 0, *positions_px[target]))
            if index >= last and (target := target + 1) == len(ranges):
                break
        shots.close()
        tracker.close()
    if target < len(ranges):
        raise ValueError(
            f"{targets} names frame {ranges[-1, 1]}, but {source} ends at frame {index}; "
            "frames count from 0"
        )
    if size is None:
        raise ValueError(f"every frame of {source} that {targets} names is corrupt")
    table = np.array(rows, float)
    return Pairs(table[:, 0], table[:, 1:3], table[:, 3], table[:, 4:]), View(size=size)
