"""Pupil Core's Network API, for scripts that were written for Pupil Capture."""

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgpack

from edge import __version__
from edge.core.notices import (
    Annotation,
    Event,
    EventFound,
    Notice,
    RecordingStarted,
    RecordingStopped,
)
from edge.outputs.output import Host, Output
from edge.outputs.pupil_sockets import PupilSockets
from edge.outputs.pupil_surfaces import SurfaceTopics
from edge.outputs.table import PupilApiSettings
from edge.recording.layout import MALFORMED, finite
from edge.recording.pupil_terms import (
    EYE_OF_ID,
    annotation_details,
    datum_from_eye,
    eyes_by_id,
    gaze_eye_ids,
    norm_from_px,
)
from firmware_bridge.sample import GazeSample

MAX_ANNOTATION_SKEW_S = 3600  # further from now than this, the sender is on another clock
_SUBJECT_OF_COMMAND = {
    "R": "recording.should_start",
    "r": "recording.should_stop",
    "C": "calibration.should_start",
    "c": "calibration.should_stop",
}
_BLINK_EDGES = {"blink_onset": "onset", "blink": "offset", "closure": "offset"}

log = logging.getLogger(__name__)


class PupilApi(Output):
    def __init__(self, settings: PupilApiSettings, host: Host) -> None:
        self._control, self._keeper, self._remember = host.control, host.keeper, host.remember
        ports, offset_s = host.recall() or ((0, 0, 0), 0.0)
        self._clock_offset_s: float = offset_s
        self._fixations = 0
        self._surfaces = SurfaceTopics(host.keeper)
        self._logged_s = -math.inf
        self._sockets = PupilSockets(settings, self._answer, ports)
        self.address = self._sockets.port
        self._save_state()
        self._sockets.start()
        log.info("Pupil API: tcp://%s:%d", settings.host, self.address)

    def on_sample(self, sample: GazeSample) -> None:
        timestamp, pupils = self._timestamp(sample.capture_ns), {}
        for id_, eye in eyes_by_id(sample).items():
            if camera := self._keeper.cameras.get(EYE_OF_ID[id_]):
                pupils[id_] = datum_from_eye(eye, id_, timestamp, camera.size)
                self._publish(pupils[id_]["topic"], **pupils[id_])
        if (ids := gaze_eye_ids(sample)) and (size := self._scene_size()):
            x, y = sample.gaze_x, sample.gaze_y
            self._publish(
                topic := f"gaze.2d.{''.join(map(str, ids))}.",
                timestamp=timestamp,
                norm_pos=(0.0, 0.0) if x is None or y is None else norm_from_px(x, y, size),
                confidence=sample.confidence if sample.valid else 0.0,
                base_data=[pupils[id_] for id_ in ids if id_ in pupils],
            )
            for datum in self._surfaces.datums(sample, topic, timestamp):
                self._publish(datum["topic"], **datum)

    def on_notice(self, notice: Notice) -> None:
        subject, timestamp = notice.subject, self._timestamp(notice.time_ns)
        self._surfaces.on_notice(notice, timestamp)
        match notice:
            case Annotation() if notice.came_by != __name__:
                details = dict(notice.content)
                details |= {"timestamp": timestamp, "duration": details.pop("duration_s", 0.0)}
                self._publish("annotation", **details)
            case EventFound(event=event) if edge := _BLINK_EDGES.get(event.kind):
                timestamp += event.duration_ns / 1e9 if edge == "offset" else 0
                self._publish(
                    "blinks", type=edge, timestamp=timestamp, confidence=1.0, base_data=[]
                )
            case EventFound(event=event) if event.kind == "fixation":
                self._publish_fixation(timestamp, event)
            case RecordingStarted():
                self._notify(subject, timestamp, rec_path=notice.path, session_name=notice.name)
            case RecordingStopped():
                self._notify(subject, timestamp, rec_path=notice.path, error=notice.error)
            case _ if subject.startswith(("calibration.", "validation.")):
                self._notify(subject, timestamp, gazer_class_name="Gazer2D", **notice.details)

    def close(self) -> None:
        self._sockets.close()

    def _save_state(self) -> None:
        ports = self._sockets.port, self._sockets.pub_port, self._sockets.sub_port
        self._remember((ports, self._clock_offset_s))

    def _timestamp(self, time_ns: int) -> float:
        return time_ns / 1e9 + self._clock_offset_s

    def _scene_size(self) -> tuple[int, int] | None:
        """None while uncalibrated, when Capture has no gaze either."""
        if not (calibration := self._keeper.in_force):
            return None
        scene = self._keeper.cameras.get("scene")
        return scene.size if scene else calibration.lens.resolution

    def _publish(self, topic: str, /, **fields: Any) -> None:
        packed = msgpack.packb({**fields, "topic": topic}, default=str, unicode_errors="replace")
        self._sockets.publish([topic.encode(), packed])

    def _notify(self, subject: str, timestamp: float, **fields: Any) -> None:
        self._publish(f"notify.{subject}", subject=subject, timestamp=timestamp, **fields)

    def _publish_fixation(self, timestamp: float, event: Event) -> None:
        if event.x is None or event.y is None or not (size := self._scene_size()):
            return
        self._publish(
            "fixations",
            id=self._fixations,
            timestamp=timestamp,
            norm_pos=norm_from_px(event.x, event.y, size),
            dispersion=math.nan if event.dispersion_deg is None else event.dispersion_deg,
            duration=event.duration_ns / 1e6,
            confidence=event.confidence,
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
            seconds = finite(text)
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
        timestamp = finite(datum.get("timestamp", now))
        if abs(timestamp - now) <= MAX_ANNOTATION_SKEW_S:
            time_ns = round((timestamp - self._clock_offset_s) * 1e9)
        else:
            details["sender_timestamp"] = timestamp
            self._warn("an annotation is on another clock, so it is dated on arrival; use t or T")
        self._control.annotate(time_ns, details, came_by=__name__)

    def _warn(self, message: str) -> None:
        self._publish("logging.warning", levelname="WARNING", name="gazed", msg=message)
        if time.monotonic() - self._logged_s > 1:  # a flood must not fill the log
            self._logged_s = time.monotonic()
            log.warning("Pupil API: %s", message)
