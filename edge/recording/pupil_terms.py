"""Pupil Core's conventions, which its files and its Network API share."""

import json
from collections.abc import Sequence
from typing import Any

from edge.recording.layout import finite
from firmware_bridge.sample import Eye, EyeSample, EyeState, GazeSample

EYE_OF_ID: dict[int, Eye] = {0: "right", 1: "left"}
USABLE_CONFIDENCE = 0.6  # Capture's own threshold
CLOSED_CONFIDENCE = 0.2  # Capture has no eye state; this is as near as it comes


def eyes_by_id(sample: GazeSample) -> dict[int, EyeSample]:
    return {id_: eye for id_, name in EYE_OF_ID.items() if (eye := getattr(sample, name))}


def gaze_eye_ids(sample: GazeSample) -> list[int]:
    """The eyes that gaze rests on or, when it rests on none, all that have a frame."""
    eyes = eyes_by_id(sample)
    return [id_ for id_, eye in eyes.items() if eye.x is not None] or list(eyes)


def norm_from_px(x: float, y: float, size: tuple[int, int]) -> tuple[float, float]:
    return x / size[0], 1 - y / size[1]


def px_from_norm(norm_pos: Sequence[float], size: tuple[int, int]) -> tuple[float, float]:
    return float(norm_pos[0]) * size[0], (1 - norm_pos[1]) * size[1]


def datum_from_eye(
    eye: EyeSample, id_: int, timestamp: float, size: tuple[int, int]
) -> dict[str, Any]:
    """Without a pupil, everything is zero, as in Capture."""
    x, y, major, minor = eye.x or 0.0, eye.y or 0.0, eye.major or 0.0, eye.minor or 0.0
    found = eye.x is not None
    return {
        "topic": f"pupil.{id_}.2d",
        "id": id_,
        "method": "2d c++",  # clients pick out 2D data by this name
        "timestamp": timestamp,
        "confidence": eye.confidence if found else 0.0,
        "norm_pos": norm_from_px(x, y, size) if found else (0.0, 0.0),
        "diameter": major,
        # Pupil's angle turns its first axis, which is the minor one.
        "ellipse": {
            "center": (x, y),
            "axes": (minor, major),
            "angle": 0.0 if eye.angle_deg is None else (eye.angle_deg - 90) % 180,
        },
    }


def eye_from_datum(datum: dict[str, Any]) -> EyeSample:
    confidence, ellipse = float(datum["confidence"]), datum["ellipse"]
    if not confidence >= USABLE_CONFIDENCE:
        return EyeSample(EyeState.CLOSED if confidence < CLOSED_CONFIDENCE else EyeState.OPEN)
    x, y, first, second, angle = map(
        finite, (*ellipse["center"], *ellipse["axes"], ellipse["angle"])
    )
    major, minor, angle = (first, second, angle) if first > second else (second, first, angle + 90)
    return EyeSample(EyeState.OPEN, x, y, major, minor, angle % 180, confidence)


def annotation_details(datum: dict[str, Any]) -> dict[str, Any]:
    """Keeps the sender's own keys, as plain JSON."""
    own = {key: datum[key] for key in datum if key not in ("topic", "timestamp", "duration")}
    duration_s = finite(datum.get("duration") or 0)
    plain = json.loads(json.dumps(own, default=str, skipkeys=True), parse_constant=lambda _: None)
    return {**plain, "label": str(datum["label"]), "duration_s": duration_s}
