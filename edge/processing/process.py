"""Processes one recording. Each eye is tracked by a worker, and this process does the rest."""

import heapq
import logging
import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from typing import Any

from tqdm import tqdm

from calibration.model import Calibration
from edge import __version__
from edge.calibrating.files import load_calibration
from edge.core.errors import describe
from edge.core.notices import Notice
from edge.inference.backends import Backend, settled_backend
from edge.models.manifest import read_manifest
from edge.pipeline.eye_model import MEASURES, pupil_of
from edge.pipeline.rig import rig_of
from edge.processing.fitting import EyeReader
from edge.processing.output import Output, carried_files, digest, fingerprint, finished_notes
from edge.processing.recalibration import Plan, recalibrated
from edge.processing.request import Request
from edge.processing.wearers import sittings
from edge.recording import layout
from edge.recording.contents import Recording
from edge.recording.ending import ending_of
from edge.recording.reader import open_recording
from edge.recording.writer import RecordingWriter
from edge.sources.footage import recorded_view
from edge.sources.run import Run
from edge.sources.second_pass import Held, completed
from edge.sources.tracked import EYE_FIELDS, Seen, StoredCamera
from edge.sources.workers import Pace, UnreadableFootage, Worker
from firmware_bridge.channels import values_of
from firmware_bridge.sample import EYES, Eye, NoGaze

log = logging.getLogger(__name__)

UNCALIBRATED = "There is no calibration, and so no gaze; add --recalibrate or --calibration FILE."
_MADE_ANEW = layout.CALIBRATION_CHANGED, "slippage."  # the subjects of notices


def process(source: Path, folder: Path, request: Request) -> list[str]:
    """Makes a recording in `folder`, or goes on with it. Returns what there is to say of it."""
    recording = open_recording(source)
    if folder.resolve().is_relative_to(recording.folder.resolve()):
        raise ValueError(f"{folder} lies in the recording itself; choose a folder outside it")
    if not (eyes := [eye for eye in EYES if eye in recording.cameras]):
        raise ValueError(f"{recording.folder} has no eye video, so there is nothing to track")
    if (ending := ending_of(recording.folder)).state == "writing":
        raise ValueError(f"{recording.folder} is still being recorded; stop the recording first")
    rig = rig_of(recording.from_webcam, request.face_detector)
    backend = settled_backend(request.backend, request.models or rig.shipped_models)
    model = {"folder": backend.models, **asdict(read_manifest(backend.models))}
    views = [recording.view_of(eye) for eye in eyes]
    basis = digest([fingerprint(recording), views, model["sha256"], __version__, EYE_FIELDS])
    identity = digest([basis, request.identity()])
    if (notes := finished_notes(folder, identity)) is not None:
        return [*notes, f"{folder} was finished already."]
    cameras = [
        StoredCamera(
            recording.folder,
            eye,
            recorded_view(recording, eye),
            rig,
            request.models,
            backend.name,
            start_ns=recording.start_ns,
        )
        for eye in eyes
    ]
    plan = None if request.recalibrate else _as_given(recording, request.calibration)
    with ExitStack() as stack:
        output = stack.enter_context(closing(Output(folder, basis)))
        tracking = _Tracking(cameras, output.work, stack)
        plan = plan or recalibrated(recording, request, rig, tracking.reader, output.work)
        notes = [f"The original was cut short: {ending.reason}."] * bool(ending.reason) + plan.notes
        about = _about(recording, backend, model, identity, notes)
        writer = RecordingWriter(folder, recording.start_ns, recording.start_unix_ns, about)
        stack.enter_context(closing(writer))
        reasons = _write(recording, plan, request, tracking, writer, output.work)
        if not reasons:
            raise ValueError(f"no eye frame of {source} can be decoded; copy the recording again")
        output.carry(carried_files(recording))
        writer.flush()
        writer.sync()
        output.finish()
    return [*notes, f"Wrote {_counted(reasons)} to {folder}"]


class _Tracking:
    """A damaged eye is done without from there on, as long as the other is sound."""

    def __init__(self, cameras: Sequence[StoredCamera], work: Path, stack: ExitStack) -> None:
        self.cameras, self._stack, pace = cameras, stack, stack.enter_context(closing(Pace()))
        self._workers = [
            stack.enter_context(closing(Worker(it, work / it.name, pace))) for it in cameras
        ]
        self._damaged: set[Eye] = set()
        if count := sum(worker.frames_before for worker in self._workers):
            log.warning("Going on from the %s frames that were tracked already.", f"{count:,}")

    def seen(self) -> dict[Eye, Iterator[Seen]]:
        return {
            worker.camera.name: self._stack.enter_context(closing(self._readable(worker)))
            for worker in self._workers
        }

    def reader(self) -> EyeReader:
        return EyeReader(dict(zip(self.cameras, self.seen().values(), strict=True)))

    def _readable(self, worker: Worker) -> Any:
        try:
            yield from worker.seen()
        except UnreadableFootage as error:
            if (eye := worker.camera.name) not in self._damaged:
                self._damaged.add(eye)
                if len(self._damaged) == len(self.cameras):
                    raise
                log.warning("Gaze goes on without the %s eye: %s", eye, describe(error))


def _as_given(recording: Recording, path: Path | None) -> Plan:
    if path is None:
        schedule = recording.calibration_schedule()
        notes = _told(recording.calibration_at(0), "the recording")
        return Plan(schedule, notes if schedule else [UNCALIBRATED])
    given = load_calibration(path)
    return Plan([(-math.inf, given)], _told(given, path.name))


def _told(calibration: Calibration | None, origin: str) -> list[str]:
    if not (calibration and calibration.quality):
        return []
    return [f"The calibration of {origin}, when it was made: {calibration.quality.summary()}"]


def _about(
    recording: Recording, backend: Backend, model: dict[str, Any], identity: str, notes: list[str]
) -> dict[str, Any]:
    settings = recording.info.get("settings")
    return {
        **{key: recording.info[key] for key in ("wearer",) if key in recording.info},
        "gazed_version": __version__,
        "processed": {"from": recording.folder.resolve(), "identity": identity, "notes": notes},
        "settings": {**settings, "smoothing": False} if isinstance(settings, dict) else {},
        "model": model,
        "backend": backend.name,
    }


def _write(
    recording: Recording,
    plan: Plan,
    request: Request,
    tracking: _Tracking,
    writer: RecordingWriter,
    work: Path,
) -> Counter[NoGaze | None]:
    """The samples, and then the notices. Returns how many samples have each reason."""
    slips: list[Notice] = []
    scene_frames = recording.numbered_frames("scene")
    run = Run(
        tracking.cameras,
        recording,
        plan.schedule,
        request.calibration,
        announce=slips.append,
        scene_frames=scene_frames,
    )
    changes: list[tuple[int, Calibration | None]] = []
    reasons: Counter[NoGaze | None] = Counter()
    # A calibration that was named holds for all wearers, whose changes must still be marked.
    turns_s = deque(it.start_s for it in sittings(recording)[1:] if request.calibration)
    total = sum(recording.frame_count(camera.name) for camera in tracking.cameras)

    def held(bar: tqdm) -> Iterator[Held]:
        in_force = None
        for turn, moments in run.play(tracking.seen()):
            bar.update(len(turn))
            for sample, *_ in moments:
                new_wearer = turns_s and turns_s[0] <= recording.seconds(sample.capture_ns)
                if run.keeper and (run.keeper.in_force is not in_force or new_wearer):
                    changes.append((sample.capture_ns, in_force := run.keeper.in_force))
                if new_wearer:
                    turns_s.popleft()
                reasons[sample.reason] += 1
                eyes = (getattr(sample, name) for name in run.hindsights)
                yield values_of(sample), sample.capture_ns, [it and pupil_of(it) for it in eyes]

    cells = [[layout.SAMPLE_COLUMNS.index(f"{e}_{it}") for it in MEASURES] for e in run.hindsights]
    with tqdm(None, recording.folder.name, total, False, unit="frame", disable=None) as bar:
        for row, measured in completed(held(bar), list(run.hindsights.values()), work):
            row = list(row)
            for places, measures in zip(cells, measured, strict=True):
                for place, value in zip(places, measures or (), strict=False):
                    row[place] = value
            writer.add_values(row)

    kept = (it for it in recording.notices() if not it.subject.startswith(_MADE_ANEW))
    made = [layout.notice_of_calibration(calibration, time_ns) for time_ns, calibration in changes]
    notices: Iterator[Any] = heapq.merge(made, slips, kept, key=attrgetter("time_ns"))
    for notice in notices:
        writer.add_notice(notice)
    if first := next((calibration for _, calibration in changes if calibration), None):
        writer.keep_first(first)
    return reasons


def _counted(reasons: Counter[NoGaze | None]) -> str:
    total = reasons.total()
    misfit = reasons[NoGaze.MISFIT] / total
    unfit = f" (the calibration did not fit in {misfit:.0%})" if misfit >= 0.01 else ""
    return f"{total:,} samples, {reasons[None] / total:.0%} with gaze{unfit},"
