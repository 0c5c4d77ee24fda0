"""Pupil Core's Network API, for scripts that were written for Pupil Capture."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgpack

from calibration.model import Calibration
from edge import __version__
from edge.core.services import Control, Notice, Service
from edge.outputs.pupil_sockets import PupilSockets
from edge.outputs.settings import PupilApiSettings, PupilApiState
from edge.recording.layout import CALIBRATION_CHANGED, MALFORMED, checked_floats
from edge.recording.pupil_terms import (
    EYE_OF_ID,
    annotation_details,
    datum_from_eye,
    eyes_by_id,
    gaze_eye_ids,
    norm_from_px,
)
from firmware_bridge.sample import CameraName, GazeSample

MAX_ANNOTATION_SKEW_S = 3600  # further from now than this, the sender is on another clock
_SUBJECT_OF_COMMAND = {
    "R": "recording.should_start",
    "r": "recording.should_stop",
    "C": "calibration.should_start",
    "c": "calibration.should_stop",
}
_BLINK_EDGES = {"event.blink_onset": "onset", "event.blink": "offset", "event.closure": "offset"}

log = logging.getLogger(__name__)


class _ClientNotice(Notice):
    """Subscribers have had it already, exactly as it was sent."""


class PupilApi(Service):
    def __init__(
        self,
        settings: PupilApiSettings,
        control: Control,
        calibration: Callable[[], Calibration | None],
        sizes: Mapping[CameraName, tuple[int, int]],
        earlier: PupilApiState | None = None,
        remember: Callable[[PupilApiState], object] = lambda _: None,
    ) -> None:
        earlier = earlier or PupilApiState()
        self._control, self._remember = control, remember
        self._calibration = calibration
        self._sizes = sizes
        self._clock_offset_s = earlier.clock_offset_s
        self._fixations = 0
        self._logged_s = -math.inf
        self._sockets = PupilSockets(settings, self._answer, earlier.ports)
        self.port = self._sockets.port
        self._save_state()
        self._sockets.start()

    def on_sample(self, sample: GazeSample) -> None:
        timestamp, pupils = self._timestamp(sample.capture_ns), {}
        for id_, eye in eyes_by_id(sample).items():
            if size := self._sizes.get(EYE_OF_ID[id_]):
                pupils[id_] = datum_from_eye(eye, id_, timestamp, size)
                self._publish(pupils[id_]["topic"], **pupils[id_])
        if (ids := gaze_eye_ids(sample)) and (size := self._scene_size()):
            x, y = sample.gaze_x, sample.gaze_y
            self._publish(
                f"gaze.2d.{''.join(map(str, ids))}.",
                timestamp=timestamp,
                norm_pos=(0.0, 0.0) if x is None or y is None else norm_from_px(x, y, size),
                confidence=sample.confidence if sample.valid else 0.0,
                base_data=[pupils[id_] for id_ in ids if id_ in pupils],
            )

    def on_notice(self, notice: Notice) -> None:
        subject, details = notice.subject, dict(notice.details)
        timestamp = self._timestamp(notice.time_ns)
        if subject == "annotation" and not isinstance(notice, _ClientNotice):
            details |= {"timestamp": timestamp, "duration": details.pop("duration_s", 0.0)}
            self._publish("annotation", **details)
        elif edge := _BLINK_EDGES.get(subject):
            timestamp += details["duration_ms"] / 1000 if edge == "offset" else 0
            self._publish("blinks", type=edge, timestamp=timestamp, confidence=1.0, base_data=[])
        elif subject == "event.fixation" and (size := self._scene_size()):
            self._publish_fixation(
                timestamp, norm_from_px(details["x"], details["y"], size), details
            )
        elif subject == "recording.started":
            self._notify(subject, timestamp, rec_path=details["path"], session_name=details["name"])
        elif subject == "recording.stopped":
            self._notify(subject, timestamp, rec_path=details["path"], error=details["error"])
        elif subject.startswith(("calibration.", "validation.")) and subject != CALIBRATION_CHANGED:
            self._notify(subject, timestamp, gazer_class_name="Gazer2D", **details)

    def close(self) -> None:
        self._sockets.close()

    def _save_state(self) -> None:
        ports = self.port, self._sockets.pub_port, self._sockets.sub_port
        self._remember(PupilApiState(ports, self._clock_offset_s))

    def _timestamp(self, time_ns: int) -> float:
        return time_ns / 1e9 + self._clock_offset_s

    def _scene_size(self) -> tuple[int, int] | None:
        """None while uncalibrated, when Capture has no gaze either."""
        calibration = self._calibration()
        return self._sizes.get("scene", calibration.lens.resolution) if calibration else None

    def _publish(self, topic: str, /, **fields: Any) -> None:
        packed = msgpack.packb({**fields, "topic": topic}, default=str, unicode_errors="replace")
        self._sockets.publish([topic.encode(), packed])

    def _notify(self, subject: str, timestamp: float, **fields: Any) -> None:
        self._publish(f"notify.{subject}", subject=subject, timestamp=timestamp, **fields)

    def _publish_fixation(
        self, timestamp: float, norm_pos: tuple[float, float], details: dict[str, Any]
    ) -> None:
        self._publish(
            "fixations",
            id=self._fixations,
            timestamp=timestamp,
            norm_pos=norm_pos,
            dispersion=details.get("dispersion_deg", math.nan),
            duration=details["duration_ms"],
            confidence=details["confidence"],
            method="2d gaze",
            base_data=[],
        )
        self._fixations += 1

    def _answer(self, frames: list[bytes]) -> str:
        if len(frames) > 1:
            return self._forward(frames)
        command, _, argument = frames[0].decode(errors="replace").strip().partition(" ")
        match command, argument.strip():
            case "SUB_PORT", "":
                return str(self._sockets.sub_port)
            case "PUB_PORT", "":
                return str(self._sockets.pub_port)
            case "t", "":
                return repr(self._timestamp(time.monotonic_ns()))
            case "T", seconds:
                return self._set_clock(seconds)
            case "v", "":
                return __version__
            case ("R", name) | ("r" | "C" | "c", "" as name):
                subject = _SUBJECT_OF_COMMAND[command]
                fields = {"session_name": name} if name else {}
                self._notify(subject, self._timestamp(time.monotonic_ns()), **fields)
                self._obey(subject, name)
                return "OK"
        return "Unknown command."

    def _set_clock(self, text: str) -> str:
        try:
            (seconds,) = checked_floats(text)
        except ValueError:
            return "Not a time. Send T and a number of seconds, such as: T 0.0"
        self._clock_offset_s = seconds - time.monotonic()
        self._save_state()
        return "Timesync successful."

    def _forward(self, frames: list[bytes]) -> str:
        self._sockets.publish(frames)
        try:
            if frames[0].startswith(b"notify."):
                datum = msgpack.unpackb(frames[1], strict_map_key=False)
                self._obey(datum["subject"], str(datum.get("session_name") or ""))
            elif frames[0].startswith(b"annotation"):
                self._annotate(msgpack.unpackb(frames[1], strict_map_key=False))
        except MALFORMED as error:
            return f"Message forwarded, but not understood: {error!r}"
        return "Message forwarded."

    def _obey(self, subject: str, session_name: str) -> None:
        """The reply only acknowledges receipt, so a refusal is published and logged."""
        actions: dict[str, Callable[[], object]] = {
            "recording.should_start": partial(self._control.start_recording, session_name or None),
            "recording.should_stop": self._control.stop_recording,
            "calibration.should_start": partial(self._control.start, "calibrate"),
            "calibration.should_stop": self._control.finish,
            "validation.should_start": partial(self._control.start, "validate"),
            "validation.should_stop": self._control.finish,
        }
        if subject not in actions:
            return
        try:
            actions[subject]()
        except (ValueError, OSError) as error:
            self._warn(f"{subject} was refused: {error}")
            if subject.endswith(".should_start"):
                failed = subject.replace("should_start", "failed")
                self._notify(failed, self._timestamp(time.monotonic_ns()), reason=str(error))

    def _annotate(self, datum: dict[str, Any]) -> None:
        details, time_ns = annotation_details(datum), time.monotonic_ns()
        now = self._timestamp(time_ns)
        (timestamp,) = checked_floats(datum.get("timestamp", now))
        if abs(timestamp - now) <= MAX_ANNOTATION_SKEW_S:
            time_ns = round((timestamp - self._clock_offset_s) * 1e9)
        else:
            details["sender_timestamp"] = timestamp
            self._warn("an annotation is on another clock, so it is dated on arrival; use t or T")
        self._control.announce(_ClientNotice("annotation", time_ns, details))

    def _warn(self, message: str) -> None:
        self._publish("logging.warning", levelname="WARNING", name="gazed", msg=message)
        if time.monotonic() - self._logged_s > 1:  # a flood must not fill the log
            self._logged_s = time.monotonic()
            log.warning("Pupil API: %s", message)
