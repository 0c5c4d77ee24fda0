"""Calibration on a running daemon: procedures, wearers and slippage."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from calibration.fit import ASSUMED_FOV_DEG
from calibration.lens import Lens
from calibration.model import Calibration, Eye, MountedCamera
from calibration.stored import Size, Stored
from edge.calibrating.files import lens_for, read_lenses
from edge.calibrating.gathering import POINTS, Gathering
from edge.calibrating.outcome import Outcome, conclude
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.wearers import Wearers, wearer_name
from edge.core.frame import Frame
from edge.core.services import Notice, Procedure, Service
from edge.core.view import View
from edge.pipeline.slippage import Slippage
from firmware_bridge.sample import CameraName, GazeSample

log = logging.getLogger(__name__)

SUBJECTS = {"calibrate": "calibration", "validate": "validation", "recentre": "recentring"}
CHECK_VIEWS_NS = 200_000_000


class LiveCalibrator(Service):
    """Thread-safe. `apply` and `announce` are called under its lock, and must not wait.

    `views` gives the cameras whose size is known, and `lens` is the scene camera's own, if any.
    `cuts` are the eyes' parts of their frames, and `worn` says that their cameras are real.
    """

    def __init__(
        self,
        settings: CalibrationSettings,
        *,
        views: Callable[[], Mapping[CameraName, MountedCamera]],
        apply: Callable[[Calibration | None], None],
        announce: Callable[[Notice], None],
        lens: Lens | None = None,
        calibration: Calibration | None = None,
        cuts: Mapping[Eye, View] | None = None,
        worn: bool = False,
    ) -> None:
        self._settings, self._worn = settings, worn
        self._lenses = [lens] if lens and not settings.fov_deg else []
        if settings.intrinsics:
            self._lenses = read_lenses(settings.intrinsics)
        self._views, self._apply, self._announce = views, apply, announce
        self._lock = threading.RLock()
        self._wearers = Wearers(settings.folder)
        self._wearer = self._next_wearer = self._wearers.current(settings)
        self._calibration = calibration  # with any slip that has been compensated
        self._slippage = Slippage(cuts)
        self._followed_views: Mapping[CameraName, MountedCamera] | None = None
        self._gathering: Gathering | None = None
        self._gathered_sizes: dict[CameraName, Size] = {}
        self._fitting: threading.Thread | None = None
        self._result: dict[str, Any] | None = None
        self._now_ns = self._check_views_ns = 0

    def start(self, procedure: Procedure, wearer: str | None = None, points: int = 0) -> None:
        with self._lock:
            self._check_idle()
            if procedure not in SUBJECTS or points not in POINTS:
                raise ValueError("calibrate, validate or recentre, with 5 or 9 points or a sweep")
            name = self._wearer if wearer is None else wearer_name(wearer)
            if (scene := self._views().get("scene")) is None:
                raise ValueError("no scene camera is delivering frames; add one with --scene")
            if procedure == "calibrate":
                lens, known = self._lens(scene.size), bool(self._lenses or self._settings.fov_deg)
            else:
                if name != self._wearer:
                    self.select_wearer(name)
                current = self._in_force()
                lens, known = current.lens, current.lens_known
            points = 0 if procedure == "recentre" else points
            self._gathering = Gathering(procedure, points, self._settings.sweep_s, lens, known)
            self._next_wearer = name
            self._gathered_sizes = {camera: view.size for camera, view in self._views().items()}
            self._slippage.forget()
            self._tell(f"{SUBJECTS[procedure]}.started", wearer=name, points=points)

    def finish(self) -> None:
        with self._lock:
            gathering = self._running()
            if self._fitting is None:
                self._fitting = threading.Thread(target=self._fit, args=(gathering,), daemon=True)
                self._fitting.start()

    def cancel(self) -> None:
        with self._lock:
            self._end(self._running(), Outcome("Cancelled.", "cancelled"))

    def select_wearer(self, wearer: str) -> None:
        with self._lock:
            self._check_idle()
            name = wearer_name(wearer)
            try:
                calibration = self._wearers.load(name)
                self._wearers.remember(name)
            except OSError as error:
                raise ValueError(f"cannot switch to {name}: {error}") from error
            self._wearer = name
            self._put_in_force(calibration)

    def status(self) -> dict[str, Any]:
        with self._lock:
            problem, running = None, self._gathering
            try:
                quality = self._in_force().quality
            except ValueError as error:
                quality, problem = None, str(error) if self._calibration else None
            return {
                "calibrated": self._calibration is not None and problem is None,
                "wearer": self._wearer,
                "wearers": self._wearers.names(),
                "quality": _plain(quality),
                "problem": problem,
                "procedure": running and running.status() | {"fitting": bool(self._fitting)},
                "result": self._result,
                "slippage": self._slippage.status(),
            }

    def wants_frames(self, camera: CameraName) -> bool:
        with self._lock:
            if camera == "scene":
                return self._gathering is not None and self._fitting is None
            return self._watching() and self._slippage.wants(camera)

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        with self._lock:
            if camera != "scene":
                if self._watching():
                    self._slippage.add_frame(camera, frame)
            elif self._gathering and not self._fitting:
                self._gathering.add_scene(frame)

    def on_sample(self, sample: GazeSample) -> None:
        with self._lock:
            self._now_ns = sample.capture_ns
            if self._gathering and not self._fitting:
                self._gathering.add_sample(sample)
                if self._gathering.done or self._resized():
                    self.finish()
            if self._watching():
                self._compensate(sample)

    def close(self) -> None:
        with self._lock:
            self._gathering = None

    def _watching(self) -> bool:
        return self._settings.slippage and bool(self._calibration or self._gathering)

    def _resized(self) -> CameraName | None:
        """A camera whose pixels no longer mean what they did earlier in the procedure."""
        for camera, view in self._views().items():
            if self._gathered_sizes.setdefault(camera, view.size) != view.size:
                return camera
        return None

    def _compensate(self, sample: GazeSample) -> None:
        if sample.capture_ns >= self._check_views_ns:
            self._check_views_ns = sample.capture_ns + CHECK_VIEWS_NS
            if self._views() != self._followed_views:  # slips are measured in the present pixels
                self._follow()
        was_lost = self._slippage.lost
        if shifted := self._slippage.add_sample(sample):
            self._calibration = shifted
            self._apply(shifted)
            self._tell("slippage.compensated", **self._slippage.status())
        if self._slippage.lost and not was_lost:
            log.warning("%s", self._slippage.status()["message"])
            self._tell("slippage.lost", **self._slippage.status())

    def _follow(self, keep_sketches: bool = False) -> None:
        self._followed_views, followed = dict(self._views()), None
        if self._settings.slippage:
            with suppress(ValueError):
                followed = self._in_force()
        self._slippage.follow(followed, keep_sketches)

    def _fit(self, gathering: Gathering) -> None:
        try:
            with self._lock:
                views, resized = self._views(), self._resized()
                current = None if gathering.procedure == "calibrate" else self._in_force()
            if resized:
                outcome = Outcome(f"The {resized} camera changed size. Try again.", "resized")
            else:
                outcome = conclude(gathering, current, views)
        except Exception as error:  # whoever waits for the result must get one
            log.exception("The %s failed", SUBJECTS[gathering.procedure])
            outcome = Outcome(str(error), "error")
        with self._lock:
            if self._gathering is gathering:
                self._end(gathering, outcome)

    def _end(self, gathering: Gathering, outcome: Outcome) -> None:
        self._gathering = self._fitting = None
        if outcome.calibration:
            self._wearer = self._next_wearer
            self._put_in_force(outcome.calibration, just_made=True)
            if obstacle := self._save(outcome.calibration):
                warning = f"It is in force, but will not survive a restart: {obstacle}."
                outcome = replace(outcome, message=f"{outcome.message} {warning}")
        subject, ok = SUBJECTS[gathering.procedure], outcome.cause is None
        details = {
            "message": outcome.message,
            "cause": outcome.cause,
            "quality": _plain(outcome.quality),
        }
        number = self._result["number"] + 1 if self._result else 1
        self._result = {"number": number, "procedure": gathering.procedure, "ok": ok, **details}
        log.info("The %s %s: %s", subject, "succeeded" if ok else "failed", outcome.message)
        if ok:
            self._tell(f"{subject}.successful", **details)
        else:
            self._tell(f"{subject}.failed", reason=outcome.message, **details)
        self._tell(f"{subject}.stopped")

    def _save(self, calibration: Calibration) -> str | None:
        """Returns what prevented it, if anything did."""
        if not self._worn and self._wearers.has_worn_a_headset(self._wearer):
            return f"it would replace the one that {self._wearer} made with real cameras"
        try:
            self._wearers.save(self._wearer, calibration)
        except OSError as error:
            return str(error)
        return None

    def _put_in_force(self, calibration: Calibration | None, just_made: bool = False) -> None:
        self._calibration = calibration
        self._follow(keep_sketches=just_made)
        self._apply(calibration)
        self._tell("calibration.changed", calibration=_plain(calibration))

    def _in_force(self) -> Calibration:
        if self._calibration is None:
            raise ValueError(f"the wearer {self._wearer!r} has no calibration; calibrate first")
        return self._calibration.adapted_to(self._views())

    def _lens(self, size: Size) -> Lens:
        if self._lenses:
            return lens_for(self._lenses, size)
        return Lens.from_fov(size, self._settings.fov_deg or ASSUMED_FOV_DEG)

    def _running(self) -> Gathering:
        if self._gathering is None:
            raise ValueError("no calibration, validation or recentring is under way")
        return self._gathering

    def _check_idle(self) -> None:
        if self._gathering:
            subject = SUBJECTS[self._gathering.procedure]
            raise ValueError(f"a {subject} is under way; finish or cancel it first")

    def _tell(self, subject: str, **details: Any) -> None:
        self._announce(Notice(subject, self._now_ns, details))


def _plain(value: Stored | None) -> dict[str, Any] | None:
    return value.model_dump(mode="json") if value else None
