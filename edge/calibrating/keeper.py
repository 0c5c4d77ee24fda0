"""The one owner of the calibration: whose it is, and whether it holds for the cameras."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from calibration.model import Calibration, Eye, MountedCamera, RigName
from calibration.stored import Size
from edge.calibrating.wearers import DEFAULT_WEARER
from firmware_bridge.sample import EYES, CameraName


class Keeper:
    """Any thread may read its attributes and call its methods.

    `devices` names each camera of the run. `on_choice` hears of each new calibration, so that the
    daemon's other process can keep the same one.
    """

    def __init__(
        self,
        rig: RigName,
        devices: Mapping[CameraName, str],
        calibration: Calibration | None = None,
        wearer: str = DEFAULT_WEARER,
        on_choice: Callable[[str, Calibration | None], object] = lambda *_: None,
    ) -> None:
        self.rig, self.wearer = rig, wearer
        self.chosen = calibration  # with any slip that has been compensated
        self.in_force: Calibration | None = None  # rescaled; the same object until it changes
        self.problem: str | None = None  # why the chosen one is not in force
        self.just_made = False  # from the frames of the last seconds
        self.cameras: Mapping[CameraName, MountedCamera] = {}  # those whose size is known
        self.awaits_scene = "scene" in devices  # gaze must be in its pixels
        self._devices, self._on_choice = devices, on_choice
        self._lock = threading.RLock()
        self._decide()

    def choose(self, wearer: str, calibration: Calibration | None, just_made: bool = False) -> None:
        with self._lock:
            self.wearer, self.chosen, self.just_made = wearer, calibration, just_made
            self._decide()
            self._on_choice(wearer, calibration)

    def shift(self, followed: Calibration, shifts_px: Mapping[Eye, Any]) -> Calibration | None:
        """Moves the eyes of the calibration in force, unless `followed` has been replaced."""
        with self._lock:
            if followed is not self.in_force:
                return None
            self.choose(self.wearer, followed.shifted(shifts_px))
            return self.in_force

    def resize(self, camera: CameraName, size: Size | None) -> None:
        """None is a camera that was tried and gave no frame."""
        known = self.cameras.get(camera)
        awaited = camera == "scene" and self.awaits_scene
        if not awaited and (size is None or (known and known.size == size)):
            return
        with self._lock:
            if size:
                mounted = MountedCamera(size=size, device=self._devices.get(camera, ""))
                self.cameras = {**self.cameras, camera: mounted}
            self.awaits_scene &= not awaited
            self.just_made = False
            self._decide()

    def require(self) -> Calibration:
        """The one in force. Raises ValueError with the reason if there is none."""
        if calibration := self.in_force:
            return calibration
        raise ValueError(
            self.problem or f"the wearer {self.wearer!r} has no calibration; calibrate first"
        )

    def _decide(self) -> None:
        in_force, problem = None, None
        if self.chosen and not self.awaits_scene:
            try:
                in_force = self.chosen.adapted_to(self.cameras, self.rig)
            except ValueError as error:
                problem = str(error)
            if not any(eye in self._devices and eye in self.chosen.eyes for eye in EYES):
                eye = next(iter(self.chosen.eyes))
                in_force, problem = None, f"it is for the {eye} eye, which has no camera"
        self.in_force, self.problem = in_force, problem
