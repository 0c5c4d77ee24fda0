"""Which tracker runs which method's models."""

import importlib
from pathlib import Path
from typing import Any

from edge.inference.runner import OpenRunner
from edge.models.manifest import EYE_MODELS, read_manifest
from edge.tracking.tracker import Tracker

TRACKERS = {
    "default": "edge.tracking.eye_tracker.EyeTracker",
}


def open_tracker(
    models: Path | None = None, open_runner: OpenRunner | None = None, **options: Any
) -> Tracker:
    """`options` are those of the tracker's class, such as `stills` and `threads`."""
    method = read_manifest(models or EYE_MODELS).method
    if method not in TRACKERS:
        raise ValueError(f"{models} holds models of an unknown method, {method}; upgrade gazed")
    module, _, name = TRACKERS[method].rpartition(".")
    tracker = getattr(importlib.import_module(module), name)
    return tracker(models=models, open_runner=open_runner, **options)
