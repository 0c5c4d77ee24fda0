"""Pupil Core's Network API, for scripts that were written for Pupil Capture."""

import logging
import math
import time
from typing import Any

import msgpack

from edge import __version__
from edge.core.frame import Frame
from edge.core.notices import (
    Annotation,
    Event,
    EventFound,
    Notice,
    RecordingStarted,
    RecordingStopped,
)
from edge.core.view import View
from edge.outputs import pupil_3d, pupil_frames
from edge.outputs.output import Host, Output
from edge.outputs.pupil_requests import Requests, Unhonoured
from edge.outputs.pupil_sockets import PupilSockets
from edge.outputs.pupil_surfaces import SurfaceTopics
from edge.outputs.sights import Aim
from edge.outputs.table import PupilApiSettings
from edge.pipeline.eye_model import optics_of
from edge.recording.layout import MALFORMED, finite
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
REMIND_S = 10.0
_NO_IMAGES = (
    "frames are not sent while this API listens beyond loopback, because it has no token; "
    "use gazed's own client"
)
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
        self._cuts, self._requests = host.cuts, Requests(host.control, self._time_ns)
        self._fixations = 0
        self._surfaces = SurfaceTopics(host.keeper)
        self._logged_s = -math.inf
        self._sockets = PupilSockets(settings, self._answer, ports)
        self.address = self._sockets.port
        self._save_state()
        self._sockets.start()
        log.info("Pupil API: tcp://%s:%d", settings.host, self.address)

    def wants_frames(self, camera: CameraName) -> bool:
        return self._sockets.on_loopback and self._sockets.wants(pupil_frames.TOPICS[camera])

    def on_frame(self, camera: CameraName, frame: Frame) -> None:
        if not self._sockets.has_room_for_images():
            self._warn_now_and_then("frames are dropped, because a subscriber does not read them")
            return
        topic, format_ = pupil_frames.TOPICS[camera], self._requests.frame_format
        fields = pupil_frames.frame_fields(frame, format_)
        packed = _packed(topic, timestamp=self._timestamp(frame.capture_ns), **fields)
        self._sockets.publish_image(packed, pupil_frames.image_of(frame, format_))

    def on_sample(self, sample: GazeSample) -> None:
        self._sockets.take_subscriptions()
        if not self._sockets.subscribed:
            return
        if not self._sockets.on_loopback and any(
            map(self._sockets.wants, pupil_frames.TOPICS.values())
        ):
            self._warn_now_and_then(_NO_IMAGES)
        timestamp, flat, solid = self._timestamp(sample.capture_ns), {}, {}
        for id_, eye in eyes_by_id(sample).items():
            if camera := self._keeper.cameras.get(name := EYE_OF_ID[id_]):
                optics = optics_of(self._cuts.get(name, View()), camera.size)
                flat[id_] = datum_from_eye(eye, id_, timestamp, camera.size)
                flat[id_] |= pupil_3d.pupil_fields(eye, optics)
                solid[id_] = flat[id_] | {"topic": f"pupil.{id_}.3d", "method": pupil_3d.METHOD}
                self._offer(flat[id_])
                self._offer(solid[id_])
        if (ids := gaze_eye_ids(sample)) and (size := self._scene_size()):
            x, y, eyes = sample.gaze_x, sample.gaze_y, "".join(map(str, ids))
            gaze = {
                "timestamp": timestamp,
                "norm_pos": (0.0, 0.0) if x is None or y is None else norm_from_px(x, y, size),
                "confidence": sample.confidence if sample.valid else 0.0,
                **pupil_3d.gaze_fields(sample, ids, Aim.of(sample, self._keeper.in_force)),
            }
            for topic, pupils in (f"gaze.2d.{eyes}.", flat), (f"gaze.3d.{eyes}.", solid):
                base_data = [pupils[id_] for id_ in ids if id_ in pupils]
                self._offer(gaze | {"topic": topic, "base_data": base_data})
            for datum in self._surfaces.datums(sample, f"gaze.3d.{eyes}.", timestamp):
                self._offer(datum)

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

    def _time_ns(self, timestamp: float) -> int:
        return round((timestamp - self._clock_offset_s) * 1e9)

    def _scene_size(self) -> tuple[int, int] | None:
        """None while uncalibrated, when Capture has no gaze either."""
        if not (calibration := self._keeper.in_force):
            return None
        scene = self._keeper.cameras.get("scene")
        return scene.size if scene else calibration.lens.resolution

    def _publish(self, topic: str, /, **fields: Any) -> None:
        self._sockets.publish(_packed(topic, **fields))

    def _offer(self, datum: dict[str, Any]) -> None:
        """Spares the packing of what nobody has subscribed to."""
        if self._sockets.wants(datum["topic"]):
            self._publish(datum["topic"], **datum)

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
                self._obey(subject, fields)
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
                if unhonoured := self._obey(str(datum["subject"]), datum):
                    return f"Message forwarded. {unhonoured}"
            elif frames[0].startswith(b"annotation"):
                self._annotate(msgpack.unpackb(frames[1], strict_map_key=False))
        except MALFORMED as error:
            self._warn(f"{frames[0][:60].decode(errors='replace')} was not understood: {error!r}")
            return f"Message forwarded, but not understood: {error!r}"
        return "Message forwarded."

    def _obey(self, subject: str, datum: dict[str, Any]) -> str | None:
        """Publishes and logs a refusal. Returns it if gazed could never do what was asked."""
        try:
            self._requests.obey(subject, datum)
        except (ValueError, OSError) as error:
            self._warn(refusal := f"{subject:.60} was refused: {error}")
            if isinstance(error, Unhonoured):
                return refusal
            if subject.endswith(".should_start"):
                failed = subject.replace("should_start", "failed")
                self._notify(failed, self._timestamp(time.monotonic_ns()), reason=str(error))
        return None

    def _annotate(self, datum: dict[str, Any]) -> None:
        details, time_ns = annotation_details(datum), time.monotonic_ns()
        now = self._timestamp(time_ns)
        timestamp = finite(datum.get("timestamp", now))
        if abs(timestamp - now) <= MAX_ANNOTATION_SKEW_S:
            time_ns = self._time_ns(timestamp)
        else:
            details["sender_timestamp"] = timestamp
            self._warn("an annotation is on another clock, so it is dated on arrival; use t or T")
        self._control.annotate(time_ns, details, came_by=__name__)

    def _warn_now_and_then(self, message: str) -> None:
        if time.monotonic() - self._logged_s > REMIND_S:
            self._warn(message)

    def _warn(self, message: str) -> None:
        self._publish("logging.warning", levelname="WARNING", name="gazed", msg=message)
        if time.monotonic() - self._logged_s > 1:  # a flood must not fill the log
            self._logged_s = time.monotonic()
            log.warning("Pupil API: %s", message)


def _packed(topic: str, /, **fields: Any) -> list[bytes]:
    datum = {**fields, "topic": topic}
    return [topic.encode(), msgpack.packb(datum, default=str, unicode_errors="replace")]
