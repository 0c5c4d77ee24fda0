"""e_max (Jesorsky et al., 2001): the worse pupil's error, over the distance between the pupils."""

import math
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from edge.files.images import read_grey
from edge.inference.runner import OpenRunner
from edge.labels.faces import read_face_labels
from edge.tracking.face.detector import FaceDetector
from edge.tracking.face.sample import eye_centres
from edge.tracking.trackers import face_tracker_class

THRESHOLDS = (0.025, 0.05, 0.1)


def e_max(found_px: np.ndarray | None, truth_px: np.ndarray) -> float:
    """Both start with the two pupils. No answer is infinitely far."""
    if found_px is None or np.isnan(found_px[:2]).any():
        return math.inf
    worse_px = np.linalg.norm(found_px[:2] - truth_px[:2], axis=1).max()
    return float(worse_px / math.dist(*truth_px[:2]))


def accuracy_percent(errors: np.ndarray, threshold: float) -> float:
    return 100 * float(np.mean(errors <= threshold))


def score_faces(
    dataset: Path,
    models: Path | None = None,
    open_runner: OpenRunner | None = None,
    detector: Path | None = None,
    crops: Literal["detector", "labels"] = "detector",
    subjects: tuple[str, ...] = (),
) -> np.ndarray:
    """e_max of each image. Crops from labels rest on the corners, or on the pupils without them."""
    labels = [it for it in read_face_labels(dataset) if not subjects or it.subject in subjects]
    if subjects and not labels:
        raise ValueError(f"{dataset} has no subject {' or '.join(subjects)}")
    errors = []
    tracker = face_tracker_class(models)(models=models, open_runner=open_runner, stills=True)
    with closing(tracker):
        if crops == "detector":
            tracker.detector = FaceDetector(detector)
        for path, _, truth_px in tqdm(labels, "Scoring", unit="face", disable=None, leave=False):
            if crops == "detector":
                face = tracker.track(read_grey(path))
            else:
                eyes_px = eye_centres(truth_px) if np.isfinite(truth_px).all() else truth_px[:2]
                face = tracker.measure(read_grey(path), eyes_px)
            errors.append(e_max(face.points_px, truth_px))
    return np.array(errors)
