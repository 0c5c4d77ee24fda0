"""What the notifications of Pupil's clients ask for, and whether gazed can do it."""

from collections.abc import Callable
from typing import Any

from edge.core.services import Control, Target
from edge.core.status import Procedure
from edge.outputs.pupil_frames import FORMATS
from edge.recording.layout import finite

_PROCEDURES: dict[str, Procedure] = {"calibration": "calibrate", "validation": "validate"}
_PROCEDURES["recentring"] = "recentre"
_HMD_PLUGINS = ("HMD3DChoreographyPlugin", "HMD_Calibration_3D")
_MARKER_PLUGINS = ("ScreenMarkerChoreographyPlugin", "SingleMarkerChoreographyPlugin")
_ALWAYS_ON = (
    "Annotation_Capture",
    "Blink_Detection",
    "Fixation_Detector",
    "NetworkApiPlugin",
    "Recorder",
    "Surface_Tracker",
    "Surface_Tracker_Online",
)
_RUNNING = ("eye_process.should_start", "world_process.should_start")
# Other subjects are news that clients tell each other.
_WORDS_OF_REQUEST = ("should_", "set_", "start_", "stop_")

Datum = dict[str, Any]


class Unhonoured(ValueError):
    """A request for something that gazed does not do."""


class Requests:
    """`to_ns` turns a time on the API's clock into one on the daemon's."""

    def __init__(self, control: Control, to_ns: Callable[[float], int]) -> None:
        self.frame_format = "jpeg"
        self._control, self._to_ns = control, to_ns
        self._hmd = False

    def obey(self, subject: str, datum: Datum) -> None:
        """Raises ValueError or OSError to refuse."""
        control = self._control
        match subject.split(".")[:2]:
            case "recording", "should_start":
                control.start_recording(str(datum.get("session_name") or "") or None)
            case "recording", "should_stop":
                control.stop_recording()
            case noun, "should_start" if noun in _PROCEDURES:
                self._start(_PROCEDURES[noun], datum)
            case noun, "should_stop" if noun in _PROCEDURES:
                control.finish()
            case noun, "add_ref_data" if noun in _PROCEDURES:
                control.add_targets([self._target(it) for it in datum["ref_data"]])
            case "frame_publishing", "set_format":
                self._set_format(datum["format"])
            case ["start_plugin"]:
                self._start_plugin(datum.get("name"), datum.get("args") or {})
            case words if any(word.startswith(_WORDS_OF_REQUEST) for word in words):
                if not subject.startswith(_RUNNING):
                    raise Unhonoured("gazed does not do that")

    def _start(self, procedure: Procedure, datum: Datum) -> None:
        right, left = datum.get("translation_eye0"), datum.get("translation_eye1")
        if right and left:
            self._control.start_with_targets(procedure, None, (_y_down(right), _y_down(left)))
        elif self._hmd:
            self._control.start_with_targets(procedure)
        else:
            self._control.start(procedure)

    def _target(self, reference: Datum) -> Target:
        if "mm_pos" not in reference:
            raise Unhonoured("give each reference its place in space, as mm_pos")
        return Target(self._to_ns(finite(reference["timestamp"])), _y_down(reference["mm_pos"]))

    def _start_plugin(self, name: object, arguments: Datum) -> None:
        if name in (*_HMD_PLUGINS, *_MARKER_PLUGINS):
            self._hmd = name in _HMD_PLUGINS
        elif name == "Frame_Publisher":
            self._set_format(dict(arguments).get("format", "jpeg"))
        elif name not in _ALWAYS_ON:
            raise Unhonoured(f"gazed has no plugin {name!r:.60}")

    def _set_format(self, format_: str) -> None:
        if format_ not in FORMATS:
            raise Unhonoured(f"there is no format {format_!r:.20}; use {', '.join(FORMATS)}")
        self.frame_format = format_


def _y_down(point: Any) -> tuple[float, float, float]:
    """hmd-eyes sends Unity's points, whose y is up, and expects gaze with y down."""
    x, y, z = map(finite, point)
    return x, -y, z
