"""From a pair of eyes to gaze, or to the reason why there is none."""

from calibration.mapper import GazeMapper
from calibration.model import Calibration
from edge.daemon.mounting import Sizes, fitted
from edge.daemon.settings import Settings
from firmware_bridge.sample import CameraName, Eye, EyeSample, EyeState, NoGaze


class Gaze:
    """Applies a calibration only while it is known to suit the cameras."""

    def __init__(self, settings: Settings, calibration: Calibration | None) -> None:
        self._settings = settings
        self._calibration = calibration
        self._sizes: Sizes | None = None
        self._mapper: GazeMapper | None = None
        self._eyes = set(settings.eyes)

    def use(self, calibration: Calibration | None) -> None:
        self._calibration = calibration
        self._adapt()

    def resize(self, sizes: Sizes | None) -> None:
        """None while the scene, whose pixels gaze is given in, has not been seen."""
        if sizes != self._sizes:
            self._sizes = sizes
            self._adapt()

    def point(self, eyes: dict[Eye, EyeSample]) -> tuple[float, float, float] | None:
        """Scene pixels and confidence."""
        return self._mapper.map(eyes.get("left"), eyes.get("right")) if self._mapper else None

    def why_none(self, eyes: dict[Eye, EyeSample], lost: tuple[CameraName, ...]) -> NoGaze:
        states = [found.state for eye, found in eyes.items() if eye in self._eyes]
        if not states and self._eyes.intersection(lost):
            return NoGaze.CAMERA_LOST
        if states and all(state is EyeState.CLOSED for state in states):
            return NoGaze.CLOSED
        return NoGaze.NO_PUPIL if self._mapper else NoGaze.UNCALIBRATED

    def _adapt(self) -> None:
        mapper, self._mapper = self._mapper, None
        self._eyes = set(self._settings.eyes)
        if self._calibration is None or self._sizes is None:
            return
        try:
            calibration = fitted(self._calibration, self._settings, self._sizes)
        except ValueError:  # the side process says why
            return
        if mapper:
            mapper.update(calibration)
        self._mapper = mapper or GazeMapper(calibration)
        self._eyes.intersection_update(calibration.eyes)
