"""Pupil's gaze and pupil data as samples. It stores a datum for each frame of either eye."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from edge.recording.layout import MALFORMED, finite
from edge.recording.pupil_files import Datum
from edge.recording.pupil_terms import EYE_OF_ID, USABLE_CONFIDENCE, eye_from_datum, px_from_norm
from edge.tracking.blinks import MAX_BLINK_NS, MAX_SILENCE_NS
from firmware_bridge.sample import EYES, Eye, EyeSample, EyeState, GazeSample, NoGaze

MAX_APART_NS = 35_000_000  # a frame at 30 Hz, the slowest that its eye cameras run
_RAY, _ORIGIN = ("ray_x", "ray_y", "ray_z"), ("origin_x_mm", "origin_y_mm", "origin_z_mm")
_POINT = "point_x_mm", "point_y_mm", "point_z_mm"


class Reading(NamedTuple):
    """What one datum says."""

    time_ns: int
    eyes: dict[Eye, EyeSample]
    frames: dict[Eye, Any]  # their stored times, which tell a frame that is used again
    gaze: dict[str, Any]  # fields of a sample; empty without gaze
    no_gaze: NoGaze  # the reason, if there is a pupil but no gaze


def pupil_reading(time_ns: int, datum: Datum) -> Reading:
    eye = EYE_OF_ID[datum["id"]]
    return Reading(time_ns, {eye: _eye(datum)}, {eye: time_ns}, {}, NoGaze.UNCALIBRATED)


def gaze_reading(time_ns: int, datum: Datum, size: tuple[int, int]) -> Reading:
    pupils = {EYE_OF_ID[pupil["id"]]: pupil for pupil in datum.get("base_data") or ()}
    eyes = {name: _eye(pupil, datum) for name, pupil in pupils.items()}
    frames = {name: pupil.get("timestamp", time_ns) for name, pupil in pupils.items()}
    (x, y), confidence = px_from_norm(datum["norm_pos"], size), finite(datum["confidence"])
    # Gaze that Player has taken over from Pupil Invisible rests on no pupils.
    seen = (
        any(it.x is not None for it in eyes.values()) if eyes else confidence >= USABLE_CONFIDENCE
    )
    gaze = {}
    if seen and abs(x) + abs(y) < 1e6:  # Capture's 3D model can diverge
        point = _named(_POINT, datum.get("gaze_point_3d"))
        gaze = {"gaze_x": x, "gaze_y": y, "confidence": confidence, **point}
    return Reading(time_ns, eyes, frames, gaze, NoGaze.NO_PUPIL)


def samples_from(readings: Iterable[Reading]) -> Iterator[GazeSample]:
    """One sample for each pair of eye frames, as gazed's own tracker gives."""
    for sequence, reading in enumerate(_without_false_closures(_paired(_each_once(readings)))):
        eyes = reading.eyes.values()
        if reading.gaze:
            reason = None
        elif any(eye.x is not None for eye in eyes):
            reason = reading.no_gaze
        elif eyes and all(eye.state is EyeState.CLOSED for eye in eyes):
            reason = NoGaze.CLOSED
        else:
            reason = NoGaze.NO_PUPIL
        left, right = reading.eyes.get("left"), reading.eyes.get("right")
        yield GazeSample(
            sequence, reading.time_ns, reason=reason, left=left, right=right, **reading.gaze
        )


def _eye(pupil: Datum, gaze: Datum | None = None) -> EyeSample:
    eye = eye_from_datum(pupil)
    if eye.x is None:
        return eye
    found: dict[str, Any] = {}
    with suppress(*MALFORMED):  # 2D data has none of this, and a 3D model starts with zeros
        if (diameter_mm := finite(pupil["diameter_3d"])) > 0:
            found["pupil_mm"] = diameter_mm
            ball = pupil["projected_sphere"]
            found |= _named(("ball_x", "ball_y", "ball_px"), (*ball["center"], ball["axes"][0] / 2))
            angles = _angles_deg(pupil["circle_3d"]["normal"], pupil["sphere"]["center"])
            found |= _named(("yaw_deg", "pitch_deg"), angles)
    if gaze:
        found |= _named(_ORIGIN, _of_eye(gaze, "eye_center_3d", "eye_centers_3d", pupil["id"]))
        found |= _named(_RAY, _of_eye(gaze, "gaze_normal_3d", "gaze_normals_3d", pupil["id"]))
    return replace(eye, **found) if found else eye


def _angles_deg(normal: list[float], centre: list[float]) -> tuple[float, float]:
    """Ours count from the line to the camera, and Pupil's normal is in the camera's own frame."""
    turn, tilt = math.atan2(centre[0], centre[2]), math.atan2(centre[1], math.hypot(*centre[::2]))
    x, y, z = normal
    x, z = x * math.cos(turn) - z * math.sin(turn), x * math.sin(turn) + z * math.cos(turn)
    y, z = y * math.cos(tilt) - z * math.sin(tilt), y * math.sin(tilt) + z * math.cos(tilt)
    return math.degrees(math.atan2(x, -z)), math.degrees(math.atan2(y, math.hypot(x, z)))


def _of_eye(gaze: Datum, monocular: str, binocular: str, id_: int) -> Any:
    """Some versions key the eyes by number, and some by text."""
    both = gaze.get(binocular) or {}
    return both.get(id_) or both.get(str(id_)) or gaze.get(monocular)


def _named(names: tuple[str, ...], values: Any) -> dict[str, float]:
    with suppress(*MALFORMED):
        return dict(zip(names, map(finite, values), strict=True)) if values else {}
    return {}


def _each_once(readings: Iterable[Reading]) -> Iterator[Reading]:
    """Binocular gaze uses every frame twice, and a frame has both a 2D and a 3D pupil."""
    used: dict[Eye, deque] = {eye: deque(maxlen=4) for eye in EYES}
    for reading in readings:
        fresh = {
            eye: it for eye, it in reading.eyes.items() if reading.frames[eye] not in used[eye]
        }
        for eye in fresh:
            used[eye].append(reading.frames[eye])
        if fresh or not reading.eyes:
            yield reading._replace(eyes=fresh)


def with_3d(readings: Iterable[Reading]) -> Iterator[Reading]:
    """Joins the 2D and 3D pupils of each frame. The ellipse is the 2D one, as it was measured."""
    instant: dict[Eye, Reading] = {}
    for reading in readings:
        if any(other.time_ns != reading.time_ns for other in instant.values()):
            yield from instant.values()
            instant = {}
        ((name, eye),) = reading.eyes.items()
        if name in instant:
            flat, solid = sorted((instant[name].eyes[name], eye), key=lambda it: bool(it.pupil_mm))
            fields = "pupil_mm", "yaw_deg", "pitch_deg", "ball_x", "ball_y", "ball_px"
            if flat.x is not None:
                flat = replace(flat, **{field: getattr(solid, field) for field in fields})
            reading = reading._replace(eyes={name: flat})
        instant[name] = reading
    yield from instant.values()


def _paired(readings: Iterable[Reading]) -> Iterator[Reading]:
    waiting: Reading | None = None
    frames: Counter[Eye] = Counter()
    for reading in readings:
        frames.update(reading.eyes.keys())
        if waiting is None:
            waiting = reading
        elif (
            len(waiting.eyes) == len(reading.eyes) == 1
            and waiting.eyes.keys() != reading.eyes.keys()
            and reading.time_ns - waiting.time_ns <= MAX_APART_NS
        ):
            joined, ((first,), (second,)) = _joined(waiting, reading), (waiting.eyes, reading.eyes)
            faster = waiting if frames[first] > 1.5 * frames[second] else reading  # keeps the pace
            yield joined._replace(time_ns=faster.time_ns)
            waiting = None
        else:
            yield waiting
            waiting = reading
    if waiting:
        yield waiting


def _joined(first: Reading, second: Reading) -> Reading:
    """Gaze from both eyes wins over that from one. Two from one eye each are averaged."""
    best = max(second, first, key=lambda it: len(it.frames) if it.gaze else 0)
    if first.gaze and second.gaze and len(best.frames) == 1:
        shared = first.gaze.keys() & second.gaze.keys()
        best = best._replace(gaze={key: (first.gaze[key] + second.gaze[key]) / 2 for key in shared})
    return best._replace(eyes=first.eyes | second.eyes)


def _without_false_closures(readings: Iterable[Reading]) -> Iterator[Reading]:
    """All that speaks for closed lids is a lost pupil, and that can have other causes.

    A camera that comes back gives some useless frames. A lost eye whose partner has no frame at
    this instant would pass for a blink of both.
    """
    last_ns: dict[Eye, int] = {}
    back_ns: dict[Eye, int] = {}
    open_ns: dict[Eye, int] = {}
    for reading in readings:
        time_ns, eyes = reading.time_ns, dict(reading.eyes)
        partner_open = any(
            name not in eyes and time_ns - ns <= 2 * MAX_APART_NS for name, ns in open_ns.items()
        )
        for name, eye in reading.eyes.items():
            if time_ns - last_ns.get(name, time_ns) > MAX_SILENCE_NS:
                back_ns[name] = time_ns
            last_ns[name] = time_ns
            if eye.state is not EyeState.CLOSED:
                open_ns[name] = time_ns
                back_ns.pop(name, None)
                continue
            open_ns.pop(name, None)
            if partner_open or (name in back_ns and time_ns - back_ns[name] < MAX_BLINK_NS):
                eyes[name] = EyeSample(EyeState.OPEN)
        yield reading._replace(eyes=eyes)
