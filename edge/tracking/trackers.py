"""Which tracker runs which method's models."""

import importlib
from pathlib import Path
from typing import Any

from edge.inference.runner import OpenRunner
from edge.models.manifest import EYE_MODELS, FACE_MODELS, read_manifest
from edge.tracking.face.detector import FaceDetector
from edge.tracking.face.tracker import WebcamTracker
from edge.tracking.tracker import Tracker

TRACKERS = {
    "whole-eye": "edge.tracking.eye.tracker.EyeTracker",
    "default": "edge.tracking.eye.tracker.EyeTracker",
    "chinsatit-a": "edge.tracking.eye.chinsatit.ChinsatitTracker",
    "chinsatit-b": "edge.tracking.eye.chinsatit.ChinsatitTracker",
    "chinsatit-single": "edge.tracking.eye.chinsatit.ChinsatitTracker",
    "face": "edge.tracking.face.tracker.FaceTracker",
    "larumbe": "edge.tracking.face.tracker.LarumbeTracker",
}


def open_tracker(
    models: Path | None = None, open_runner: OpenRunner | None = None, **options: Any
) -> Tracker:
    """For an eye camera. `options` are those of `Tracker`, such as `stills` and `threads`."""
    tracker = _tracker_class(models or EYE_MODELS)
    if issubclass(tracker, WebcamTracker):
        raise ValueError(f"{models} holds models for a webcam; add --face, or name eye models")
    return tracker(models=models, open_runner=open_runner, **options)


def open_face_tracker(
    models: Path | None = None,
    open_runner: OpenRunner | None = None,
    detector: Path | None = None,
    **options: Any,
) -> WebcamTracker:
    """For a webcam. Without the path of a `detector`, YuNet is downloaded once."""
    tracker_class, loaded = face_tracker_class(models), FaceDetector(detector)
    tracker = tracker_class(models=models, open_runner=open_runner, **options)
    tracker.detector = loaded
    return tracker


def face_tracker_class(models: Path | None = None) -> type[WebcamTracker]:
    tracker = _tracker_class(models or FACE_MODELS)
    if not issubclass(tracker, WebcamTracker):
        raise ValueError(f"{models} holds models for an eye camera; faces need --face models")
    return tracker


def holds_face_models(models: Path) -> bool:
    return issubclass(_tracker_class(models), WebcamTracker)


def _tracker_class(models: Path) -> type[Tracker]:
    method = read_manifest(Path(models)).method
    if method not in TRACKERS:
        raise ValueError(f"{models} holds models of an unknown method, {method}; upgrade gazed")
    module, _, name = TRACKERS[method].rpartition(".")
    return getattr(importlib.import_module(module), name)
