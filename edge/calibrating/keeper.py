"""The one owner of the calibration: whose it is, and whether it holds for the cameras."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence

from calibration.lens import Lens
from calibration.model import Calibration, Eye, MountedCamera, RigName
from calibration.sketch import Sketch
from calibration.stored import Size
from calibration.surface import Placement
from edge.calibrating.seat import UNKNOWN_FIT_DEG, Seat, Wearing, Worn, reseated
from edge.calibrating.wearers import DEFAULT_WEARER
from firmware_bridge.sample import EYES, CameraName


class Keeper:
    """Any thread may read its attributes and call its methods.

    `devices` names each camera of the run. `on_choice` hears of each new calibration, and
    `on_seat` of how the headset sits, so that the daemon's other process can keep the same.
    `lenses` are the scene camera's, in any of its modes.
    """

    def __init__(
        self,
        rig: RigName,
        devices: Mapping[CameraName, str],
        calibration: Calibration | None = None,
        wearer: str = DEFAULT_WEARER,
        on_choice: Callable[[str, Calibration | None], object] = lambda *_: None,
        on_seat: Callable[[Eye, Seat], object] = lambda *_: None,
        lenses: Sequence[Lens] = (),
    ) -> None:
        self.rig, self.wearer = rig, wearer
        self.chosen = calibration
        self.in_force: Calibration | None = None  # rescaled; the same object until it changes
        self.problem: str | None = None  # why the chosen one is not in force
        self.wearing = Wearing(None, {})
        self.sitting = 0  # counts the times that all which was known of the fit became void
        self.sketches: dict[Eye, list[Sketch]] = {}  # of the procedure under way
        self.cameras: Mapping[CameraName, MountedCamera] = {}  # those whose size is known
        self.placements: tuple[Placement, ...] = ()  # of the surfaces that the scene shows
        self.has_scene = self.awaits_scene = "scene" in devices  # gaze must be in its pixels
        self._devices, self._lenses = devices, lenses
        self._on_choice, self._on_seat = on_choice, on_seat
        self._checked: Collection[Eye] = ()
        self._seats: dict[Eye, Seat] = {}
        self._lock = threading.RLock()
        self._decide()

    def choose(self, wearer: str, calibration: Calibration | None, just_made: bool = False) -> None:
        """One that is `just_made` is right for the headset as it sits now."""
        with self._lock:
            self.wearer, self.chosen = wearer, calibration
            self._forget_seats()
            self._decide()
            self._on_choice(wearer, calibration)
            for eye, seat in self.wearing.seats.items() if just_made else ():
                if seat.state == "assumed":
                    self.seat(eye, Seat("assumed"))

    def check_fit(self, eyes: Collection[Eye]) -> None:
        """From now on, these eyes give gaze only as a slow stage seats them."""
        with self._lock:
            self._checked = eyes
            self._wear()

    def seat(self, eye: Eye, seat: Seat, sitting: int | None = None) -> None:
        """Takes what was found of the fit, unless the `sitting` that it was found in is over."""
        with self._lock:
            if sitting in (None, self.sitting):
                self._seats[eye] = seat
                self._wear()
                self._on_seat(eye, seat)

    @property
    def seats_found(self) -> dict[Eye, Seat]:
        with self._lock:
            return dict(self._seats)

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
            if known and camera != "scene":
                self._forget_seats()
            self._decide()

    def require(self) -> Calibration:
        """The one in force, as if made as the headset sits now. Raises ValueError for none."""
        with self._lock:
            if self.in_force:
                return reseated(self.in_force, self.wearing.seats)
        raise ValueError(
            self.problem or f"the wearer {self.wearer!r} has no calibration; calibrate first"
        )

    def worn(self, afresh: bool) -> Worn:
        """For a procedure that ends now. Unless it began `afresh`, it needs a calibration."""
        with self._lock:
            sketches = {eye: list(each) for eye, each in self.sketches.copy().items()}
            if afresh:
                return Worn(None, {}, sketches, self.cameras)
            return Worn(self.require(), self.wearing.seats, sketches, self.cameras)

    def adapted(self, calibration: Calibration) -> Calibration:
        """As it would be in force. Raises ValueError with the reason why it would not be."""
        if not any(eye in self._devices and eye in calibration.eyes for eye in EYES):
            raise ValueError(
                f"it is for the {next(iter(calibration.eyes))} eye, which has no camera"
            )
        return calibration.adapted_to(self.cameras, self.rig, self._lenses)

    def _forget_seats(self) -> None:
        self._seats = {}
        self.sitting += 1

    def _decide(self) -> None:
        in_force, problem = None, None
        if self.chosen and not self.awaits_scene:
            try:
                in_force = self.adapted(self.chosen)
            except ValueError as error:
                problem = str(error)
        self.in_force, self.problem = in_force, problem
        self._wear()

    def _wear(self) -> None:
        if (calibration := self.in_force) is None:
            self.wearing = Wearing(None, {})
            return
        eyes = [eye for eye in calibration.eyes if eye in self._devices]
        seats = {eye: self._seats.get(eye) or self._first_seat(eye, calibration) for eye in eyes}
        sound = {eye: it for eye, it in seats.items() if it.state != "misfit"} or seats
        maps = {eye: seat.eye_map or calibration.eyes[eye] for eye, seat in sound.items()}
        if maps != calibration.eyes:
            calibration = calibration.model_copy(update={"eyes": maps})
        self.wearing = Wearing(calibration, seats)

    def _first_seat(self, eye: Eye, calibration: Calibration) -> Seat:
        if eye in self._checked and eye in calibration.memories:
            return Seat("unchecked")
        return Seat("assumed", UNKNOWN_FIT_DEG)
