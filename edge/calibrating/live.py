"""Calibration on a running daemon: each procedure from its start to its result."""

import itertools
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from calibration.fit import ASSUMED_FOV_DEG
from calibration.lens import Lens
from calibration.model import Eye, Quality
from calibration.stored import Size
from edge.calibrating.ahead import AheadGathering, Glances, rests_on_one_look
from edge.calibrating.choice import Choice
from edge.calibrating.files import lens_for, read_lenses
from edge.calibrating.gathering import POINTS, Gathering
from edge.calibrating.keeper import Keeper
from edge.calibrating.outcome import Outcome, conclude, interrupted
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.told import FORWARD_LENS, ToldGathering
from edge.calibrating.wearers import Wearers
from edge.core.frame import Frame
from edge.core.notices import NOUNS, Notice, ProcedureEnded, ProcedureStarted, ProcedureStopped
from edge.core.services import Point, Service, Target
from edge.core.status import CalibratorStatus, PlainQuality, Procedure, ProcedureResult
from edge.core.view import View
from firmware_bridge.sample import CameraName, GazeSample

log = logging.getLogger(__name__)

RECONNECT_NS = 1_500_000_000  # for subscribers to come back after a restart
NO_SCENE = (
    "no scene camera is delivering frames; add one with --scene, let an application show targets "
    "or, on a headset that has none, recentre with a look straight ahead"
)


class LiveCalibrator(Service):
    """Thread-safe. `announce` is called under its lock, and must not wait.

    `lens` is the scene camera's own, if it has one. `views` turn the eyes upright.
    """

    def __init__(
        self,
        settings: CalibrationSettings,
        keeper: Keeper,
        announce: Callable[[Notice], None],
        lens: Lens | None = None,
        views: Mapping[Eye, View] | None = None,
    ) -> None:
        self._views, self._glances = views or {}, Glances()
        self._settings, self._keeper, self._announce = settings, keeper, announce
        self._lenses = [lens] if lens and not settings.fov_deg else []
        if settings.intrinsics:
            self._lenses = read_lenses(settings.intrinsics)
        self._lock = threading.RLock()
        self._choice = Choice(keeper, Wearers(settings.folder))
        self._next_wearer = keeper.wearer
        self._gathering: Gathering | None = None
        self._gathered_sizes: dict[CameraName, Size] = {}
        self._fitting: threading.Thread | None = None
        self._numbers = itertools.count(1)
        self._untold: ProcedureResult | None = None
        self._now_ns = self._tell_at_ns = 0

    def start(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> None:
        with self._lock:
            name = self._wearer_for(procedure, wearer, points)
            if procedure == "recentre" and not self._keeper.has_scene:
                self._begin(self._look_ahead(name), name)
                return
            if "scene" not in self._keeper.cameras:
                raise ValueError(NO_SCENE)
            points = 0 if procedure == "recentre" else points
            lens = self._lens_for(procedure, name)
            self._begin(Gathering(procedure, points, self._settings.sweep_s, *lens), name)

    def start_with_targets(
        self,
        procedure: Procedure,
        wearer: str | None = None,
        eyes_mm: tuple[Point, Point] | None = None,
    ) -> None:
        with self._lock:
            name = self._wearer_for(procedure, wearer)
            lens = self._lens_for(procedure, name)
            self._begin(ToldGathering(procedure, *lens, self._settings, eyes_mm), name)

    def add_targets(self, targets: Sequence[Target]) -> None:
        with self._lock:
            gathering = self._running()
            if type(gathering) is not ToldGathering or self._fitting:
                raise ValueError(f"this {NOUNS[gathering.procedure]} takes no targets")
            gathering.add_targets(targets, self._now_ns)

    def finish(self) -> None:
        with self._lock:
            if (gathering := self._running()).may_end():
                self._conclude(gathering)

    def cancel(self) -> None:
        with self._lock:
            self._end(self._running(), Outcome("Cancelled.", "cancelled"))

    def abandon(self, why: str) -> None:
        """Fails the procedure under way, if there is one."""
        with self._lock:
            if self._gathering:
                self._end(self._gathering, interrupted(why))

    def was_interrupted(self, procedure: Procedure, wearer: str, now_ns: int) -> ProcedureResult:
        """Fails a procedure that an earlier process left unfinished."""
        with self._lock:
            self._untold = self._record(procedure, wearer, interrupted("gazed restarted"))
            self._tell_at_ns = now_ns + RECONNECT_NS
            return self._untold

    def select_wearer(self, wearer: str) -> None:
        with self._lock:
            self._check_idle()
            self._choice.select(wearer)

    def restore(self) -> None:
        with self._lock:
            self._check_idle()
            self._choice.restore()

    def status(self) -> CalibratorStatus:
        with self._lock:
            keeper, running = self._keeper, self._gathering
            calibration = keeper.in_force
            return CalibratorStatus(
                calibrated=calibration is not None,
                wearer=keeper.wearer,
                wearers=self._choice.wearers.names(),
                can_restore=self._choice.wearers.can_restore(keeper.wearer),
                quality=_plain(calibration.quality if calibration else None),
                problem=keeper.problem,
                procedure=running.status(fitting=bool(self._fitting)) if running else None,
                result=self._choice.result,
            )

    def wants_frames(self, camera: CameraName) -> bool:
        gathering = None if self._fitting else self._gathering
        return camera == "scene" and gathering is not None and gathering.wants_scene

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        with self._lock:
            if self._gathering and not self._fitting:
                self._gathering.add_scene(frame)
                if self._gathering.starved:
                    self.abandon("tracking stopped")

    def on_sample(self, sample: GazeSample) -> None:
        with self._lock:
            self._now_ns = sample.capture_ns
            self._glances.add(sample)
            if self._now_ns > self._tell_at_ns:
                self._tell_of_interruption()
            if self._gathering and not self._fitting:
                self._gathering.add_sample(sample)
                if self._gathering.done or self._resized():
                    self._conclude(self._gathering)

    def close(self) -> None:
        with self._lock:
            self._gathering = None

    def _wearer_for(self, procedure: Procedure, wearer: str | None, points: int = 0) -> str:
        self._check_idle()
        if self._keeper.rig == "webcam":
            raise ValueError("a webcam has no scene to see the marker; use gazed calibrate --face")
        if procedure not in NOUNS or points not in POINTS:
            raise ValueError("calibrate, validate or recentre, with 5 or 9 points or a sweep")
        return self._keeper.wearer if wearer is None else self._choice.wearers.find(wearer)

    def _lens_for(self, procedure: Procedure, wearer: str) -> tuple[Lens, bool]:
        """With whether it is known."""
        if procedure != "calibrate":
            current = self._choice.require(wearer)
            return current.lens, current.lens_known
        if scene := self._keeper.cameras.get("scene"):
            return self.scene_lens(scene.size), bool(self._lenses or self._settings.fov_deg)
        if self._keeper.has_scene:
            raise ValueError("the scene camera delivers no frames; mend it, or run without it")
        return FORWARD_LENS, True

    def _look_ahead(self, wearer: str) -> Gathering:
        """A calibration that targets have made is only moved, never replaced."""
        had = self._choice.calibration_of(wearer)
        afresh = had is None or rests_on_one_look(had)
        if had and had.lens != FORWARD_LENS:
            raise ValueError(
                f"the calibration of {wearer} was made with a scene camera, which this run lacks; "
                "add it with --scene, or select a wearer of another name for the look ahead"
            )
        if not afresh:
            self._choice.require(wearer)
        return AheadGathering(self._settings, self._glances, self._views, afresh)

    def _begin(self, gathering: Gathering, wearer: str) -> None:
        self._gathering, self._next_wearer = gathering, wearer
        self._gathered_sizes = {camera: it.size for camera, it in self._keeper.cameras.items()}
        self._tell_of_interruption()
        started = ProcedureStarted(self._now_ns, gathering.procedure, wearer, gathering.points)
        self._announce(started)

    def _conclude(self, gathering: Gathering) -> None:
        if self._fitting is None:
            self._fitting = threading.Thread(target=self._fit, args=(gathering,), daemon=True)
            self._fitting.start()

    def _resized(self) -> CameraName | None:
        """A camera whose pixels no longer mean what they did earlier in the procedure."""
        for camera, view in self._keeper.cameras.items():
            if self._gathered_sizes.setdefault(camera, view.size) != view.size:
                return camera
        return None

    def _fit(self, gathering: Gathering) -> None:
        try:
            with self._lock:
                resized = self._resized()
                worn = None if resized else self._keeper.worn(gathering.afresh)
            if worn is None:
                outcome = Outcome(f"The {resized} camera changed size. Try again.", "resized")
            else:
                outcome = conclude(gathering, worn, self._settings)
        except Exception as error:  # whoever waits for the result must get one
            log.exception("The %s failed", NOUNS[gathering.procedure])
            outcome = Outcome(str(error), "error")
        with self._lock:
            if self._gathering is gathering:
                self._end(gathering, outcome)

    def _end(self, gathering: Gathering, outcome: Outcome) -> None:
        self._gathering = self._fitting = None
        made = outcome.calibration
        if made and (obstacle := self._choice.adopt(self._next_wearer, made)):
            warning = f"It is in force, but will not survive a restart: {obstacle}."
            outcome = replace(outcome, message=f"{outcome.message} {warning}")
        self._tell(self._record(gathering.procedure, self._next_wearer, outcome))

    def _record(self, procedure: Procedure, wearer: str, outcome: Outcome) -> ProcedureResult:
        ok, message, keeper = outcome.cause is None, outcome.message, self._keeper
        if not ok and outcome.cause != "cancelled" and procedure != "validate" and keeper.chosen:
            message = f"{message.rstrip('.')}. The earlier calibration of {keeper.wearer} stays."
        log.info("The %s %s: %s", NOUNS[procedure], "succeeded" if ok else "failed", message)
        result = ProcedureResult(
            number=next(self._numbers),
            procedure=procedure,
            wearer=wearer,
            ok=ok,
            message=message,
            cause=outcome.cause,
            quality=_plain(outcome.quality),
        )
        self._choice.note(result)
        return result

    def _tell(self, result: ProcedureResult) -> None:
        self._announce(ProcedureEnded(self._now_ns, result["procedure"], result))
        self._announce(ProcedureStopped(self._now_ns, result["procedure"]))

    def _tell_of_interruption(self) -> None:
        if result := self._untold:
            self._untold = None
            self._tell(result)

    def scene_lens(self, size: Size) -> Lens:
        if self._lenses:
            return lens_for(self._lenses, size)
        return Lens.from_fov(size, self._settings.fov_deg or ASSUMED_FOV_DEG)

    def _running(self) -> Gathering:
        if self._gathering is None:
            raise ValueError("no calibration, validation or recentring is under way")
        return self._gathering

    def _check_idle(self) -> None:
        if self._gathering:
            subject = NOUNS[self._gathering.procedure]
            raise ValueError(f"a {subject} is under way; finish or cancel it first")


def _plain(quality: Quality | None) -> PlainQuality | None:
    return quality.model_dump(mode="json") if quality else None
