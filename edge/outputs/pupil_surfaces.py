"""The `surfaces.NAME` topic of Pupil's Network API. There, a surface runs from 0 to 1, y up."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from math import nan
from typing import Any

import cv2
import numpy as np

from calibration.lens import Lens
from calibration.surface import SQUARE, Placement
from edge.calibrating.keeper import Keeper
from edge.core.notices import FixationOnSurface, Notice
from firmware_bridge.sample import GazeSample

Datum = dict[str, Any]


class SurfaceTopics:
    """Capture sends a datum for each scene frame. These come with each sample, and so sooner."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._placements: dict[str, Placement] = {}  # kept for samples that are on their way
        self._fixations: dict[str, deque[tuple[int, float, FixationOnSurface]]] = {}
        self._count = 0

    def on_notice(self, notice: Notice, timestamp: float) -> None:
        if isinstance(notice, FixationOnSurface):
            waiting = self._fixations.setdefault(notice.surface, deque(maxlen=8))
            waiting.append((self._count, timestamp, notice))
            self._count += 1

    def datums(self, sample: GazeSample, gaze_topic: str, timestamp: float) -> Iterator[Datum]:
        """Publish them after the gaze datum, which clients look up by its topic and timestamp."""
        self._placements.update((it.name, it) for it in self._keeper.placements)
        calibration = self._keeper.in_force
        for spot in sample.surfaces:
            if not (calibration and (placement := self._placements.get(spot.name))):
                continue
            gaze = _mapped(gaze_topic, timestamp, spot.x, spot.y, sample.confidence, placement)
            fixations = [_fixation(*it, placement) for it in self._fixations.pop(spot.name, ())]
            yield {
                "topic": f"surfaces.{spot.name}",
                "name": spot.name,
                "timestamp": timestamp,
                **_homographies(placement, calibration.lens),
                "gaze_on_surfaces": [gaze],
                "fixations_on_surfaces": fixations,
            }


def _mapped(
    topic: str, timestamp: float, x: Any, y: Any, confidence: float | None, placement: Placement
) -> Datum:
    norm_pos = x / placement.size[0], 1 - y / placement.size[1]
    return {
        "topic": f"{topic}_on_surface",
        "norm_pos": norm_pos,
        "confidence": confidence,
        "on_surf": all(0 <= it <= 1 for it in norm_pos),
        "base_data": (topic, timestamp),
        "timestamp": timestamp,
    }


def _fixation(id_: int, timestamp: float, notice: FixationOnSurface, placement: Placement) -> Datum:
    event = notice.event
    return _mapped("fixations", timestamp, event.x, event.y, event.confidence, placement) | {
        "id": id_,
        "duration": event.duration_ns / 1e6,
        "dispersion": nan if event.dispersion_deg is None else event.dispersion_deg,
    }


@lru_cache(maxsize=16)
def _homographies(placement: Placement, lens: Lens) -> Datum:
    """To the scene's pixels without distortion, and, through the four corners, with it."""
    width, height = placement.size
    from_norm = np.array([[width, 0, 0], [0, -height, height], [0, 0, 1]])
    to_rays = np.linalg.inv(np.reshape(placement.matrix, (3, 3)))
    to_image = np.array(lens.camera_matrix) @ to_rays @ from_norm
    corners_px = placement.pixels(SQUARE * (width, -height) + (0, height), lens)
    to_distorted = cv2.getPerspectiveTransform(*np.array([SQUARE, corners_px], np.float32))
    return {
        "surf_to_img_trans": (to_image / to_image[2, 2]).tolist(),
        "img_to_surf_trans": np.linalg.inv(to_image / to_image[2, 2]).tolist(),
        "surf_to_dist_img_trans": to_distorted.tolist(),
        "dist_img_to_surf_trans": np.linalg.pinv(to_distorted).tolist(),
    }
