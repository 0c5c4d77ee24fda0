"""Makes a recording's calibrations anew, one for each wearer, from the references that it holds."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from calibration.lens import Lens
from calibration.model import Calibration
from calibration.refusal import Refused
from calibration.stored import Size
from edge.calibrating.files import load_lens, read_lenses
from edge.calibrating.jobs import TOLERANCES_DEG
from edge.calibrating.settings import CalibrationSettings
from edge.cameras.settings import CameraSettings
from edge.core.errors import describe
from edge.daemon.mounting import own_lens, own_marker_mm
from edge.pipeline.rig import Rig
from edge.processing import references
from edge.processing.fitting import EyeReader, Fitter
from edge.processing.old_points import carried_over
from edge.processing.output import digest
from edge.processing.references import Bout
from edge.processing.request import Request
from edge.processing.wearers import Sitting, calibrating_spans_s, procedure_times_s, sittings
from edge.recording import layout
from edge.recording.contents import Recording
from edge.recording.processed import pupil_folder_of

log = logging.getLogger(__name__)

LEAST_BOUT_S = 1.0  # a marker that shows more briefly was only passed by
NO_REFERENCES = (
    "no calibration marker was found in a scene video, and no reference points are stored; "
    "name what the wearer looked at with --points FILE, or give a --calibration"
)
REPLACED = (
    "That replaces the earlier calibration from then on, which failed there. If the wearer was "
    "looking elsewhere at either time, name the right seconds with --between."
)
NO_PUPILS = (
    "no video shows that time, and Capture stored none with the points; "
    "name what the wearer looked at with --points FILE"
)


class Plan(NamedTuple):
    schedule: list[tuple[float, Calibration | None]]
    notes: list[str]


class _Made(NamedTuple):
    first_s: float
    calibration: Calibration


def recalibrated(
    recording: Recording, request: Request, rig: Rig, read_eyes: Callable[[], EyeReader], work: Path
) -> Plan:
    """By the first kind of reference that gives a calibration. Raises ValueError if none does."""
    turns, fitter = sittings(recording), _fitter(recording, request, rig)
    refusals: list[tuple[float, str]] = []
    for bouts in _kinds_of_reference(recording, request, turns, fitter.scene_size, work):
        made: dict[int, list[_Made]] = {}
        notes, reader = [], read_eyes()
        for bout in bouts:
            first_s, last_s = bout.span_s
            turn = 0 if bout.stored else _turn_at(first_s, turns)
            eyes, earlier = reader.during(bout), made.get(turn)
            if earlier and (quality := fitter.check(earlier[-1].calibration, bout, eyes)):
                notes.append(f"Checked against {_named(bout)}: {quality.summary()}")
                continue
            try:
                if bout.only_checks:
                    raise Refused("not_asked", "the wearer was not being calibrated then")
                if bout.stored and not bout.stored.pupils:
                    raise Refused("no_pupils", NO_PUPILS)
                calibration, bout = fitter.best(bout, eyes)
            except Refused as refusal:
                weight = 0 if bout.stored or bout.only_checks else last_s - first_s
                refusals.append((weight, f"{_named(bout)}: {refusal}"))
                if earlier and last_s - first_s > LEAST_BOUT_S:
                    notes.append(f"Gaze did not follow {_named(bout)}.")
                continue
            if bout.stored and (pupil := pupil_folder_of(recording)):
                calibration = carried_over(calibration, bout.stored, pupil)
            assert calibration.quality is not None
            made.setdefault(turn, []).append(_Made(bout.span_s[0], calibration))
            notes.append(f"Calibrated from {_named(bout)}: {calibration.quality.summary()}")
            if earlier:
                notes.append(REPLACED)
        if made:
            return _planned(recording, turns, made, notes)
    if not refusals:
        raise ValueError(f"{recording.folder}: {_nothing_found(request)}")
    raise ValueError(f"refused, {max(refusals)[1]}")


def _kinds_of_reference(
    recording: Recording, request: Request, turns: list[Sitting], size: Size | None, work: Path
) -> Iterator[Iterable[Bout]]:
    first_s, last_s = span_s = request.between_s or (0.0, math.inf)
    if request.points:
        spans_s = [(max(it.start_s, first_s), min(it.end_s, last_s)) for it in turns]
        yield references.in_a_file(request.points, recording, spans_s)
        return
    yield references.stored_by_player(recording, span_s)
    filmed, earlier = references.stored_by_capture(recording, span_s, size)
    yield filmed
    edges_s = [*(it.start_s for it in turns), *procedure_times_s(recording, "started", "stopped")]
    journal = work / f"markers-{digest(span_s)}"
    search = partial(references.in_the_scene, recording, span_s, edges_s, journal)
    if (asked_s := calibrating_spans_s(recording)) and not request.between_s:
        yield (replace(it, only_checks=_lay_in_view(it, asked_s, turns)) for it in search())
    yield search()
    yield [] if request.between_s else earlier


def _lay_in_view(bout: Bout, asked_s: list[references.Span], turns: list[Sitting]) -> bool:
    """One who was calibrated live looked at the marker then, and at other times may not have."""
    first_s = bout.span_s[0]
    wearer = turns[_turn_at(first_s, turns)].wearer
    own_s = [it for it in asked_s if turns[_turn_at(it[0], turns)].wearer == wearer]
    return bool(own_s) and not any(start_s <= first_s <= end_s for start_s, end_s in own_s)


def _turn_at(time_s: float, turns: list[Sitting]) -> int:
    return sum(it.start_s <= time_s for it in turns) - 1


def _planned(
    recording: Recording, turns: list[Sitting], made: dict[int, list[_Made]], notes: list[str]
) -> Plan:
    """A wearer's first calibration also holds earlier, where the check of the fit guards it."""
    schedule: list[tuple[float, Calibration | None]] = []
    recorded = recording.calibration_schedule()
    for number, (start_s, end_s, wearer) in enumerate(turns):
        same = [other for other in made if turns[other].wearer == wearer]
        if own := made.get(number) or (same and made[same[0]][:1]):
            schedule += [(start_s, own[0].calibration), *own[1:]]
            continue
        began_with = next((it for time_s, it in reversed(recorded) if time_s <= start_s), None)
        schedule += [(start_s, began_with), *(it for it in recorded if start_s < it[0] < end_s)]
        notes.append(
            f"The wearer from {max(start_s, 0):.1f} s has no usable references, and keeps any "
            "calibration that was recorded."
        )
    return Plan(schedule, notes)


def _named(bout: Bout) -> str:
    if bout.stored:
        return f"{bout.origin} from before the recording"
    return "{} between {:.1f} and {:.1f} s".format(bout.origin, *bout.span_s)


def _nothing_found(request: Request) -> str:
    if request.points:
        return f"{request.points} has no point within --between"
    return ("within --between, " if request.between_s else "") + NO_REFERENCES


def _fitter(recording: Recording, request: Request, rig: Rig) -> Fitter:
    settings, scene = _settings_then(recording)
    size, lens = recording.scene_size, None
    if request.intrinsics:
        only, *others = read_lenses(request.intrinsics, size)
        if not (others or recording.lens or "scene" in recording.cameras):
            size = only.resolution  # nothing else shows it
        lens = load_lens(request.intrinsics, size)
    elif recording.lens_known and not request.fov_deg:
        lens = recording.lens
    elif settings.intrinsics and not request.fov_deg:
        try:
            lens = load_lens(settings.intrinsics, size)
        except (ValueError, OSError) as error:
            log.warning("%s; name the scene lens with --intrinsics", describe(error))
    elif fov_deg := request.fov_deg or settings.fov_deg:
        if size is None:
            raise ValueError(f"{recording.folder} has no scene for --fov; use --intrinsics")
        lens = Lens.from_fov(size, fov_deg)
    elif scene and scene.kind == "sim":
        lens = own_lens(scene)
    tolerance_deg = request.tolerance_deg or TOLERANCES_DEG[rig.name]
    return Fitter(rig, size, lens, tolerance_deg, settings.with_marker(own_marker_mm(scene)))


def _settings_then(recording: Recording) -> tuple[CalibrationSettings, CameraSettings | None]:
    try:
        settings = recording.info.get("settings", {})
        scene = settings.get("cameras", {}).get("scene")
        return (
            CalibrationSettings.model_validate(settings.get("calibration", {})),
            scene and CameraSettings.model_validate(scene),
        )
    except layout.MALFORMED:
        log.warning(
            "%s has settings that are damaged or too new; they are ignored", recording.folder
        )
        return CalibrationSettings(), None
