"""Gaze and events as Lab Streaming Layer streams, described as XDF's gaze metadata asks."""

import json
import socket
import uuid
from math import nan
from pathlib import Path

from edge import __version__
from edge.core.services import Notice, Service
from edge.outputs.settings import LslSettings
from firmware_bridge.sample import EyeSample, EyeState, GazeSample

try:
    import pylsl
except RuntimeError as error:
    raise RuntimeError(
        "pylsl has no liblsl on this machine. Install one from github.com/sccn/liblsl, "
        "or set PYLSL_LIB to the file"
    ) from error

_GAZE_CHANNELS = [
    ("gaze_x", "ScreenX", "pixels"),
    ("gaze_y", "ScreenY", "pixels"),
    ("confidence", "Confidence", "normalized"),
]
_EYE_CHANNELS = [
    ("pupil_x", "PupilX", "pixels"),
    ("pupil_y", "PupilY", "pixels"),
    ("diameter", "Diameter", "pixels"),
    ("confidence", "Confidence", "normalized"),
    ("state", "EyeState", "code"),
]
_STATE_CODES = {EyeState.OPEN: 0, EyeState.MEDIUM: 1, EyeState.CLOSED: 2}
_MACHINE_ID = Path("/etc/machine-id")


class LslOutlet(Service):
    """Capture times go out unchanged: on Linux, LSL's `local_clock` is the monotonic clock."""

    def __init__(self, settings: LslSettings) -> None:
        self._gaze = pylsl.StreamOutlet(_gaze_info(settings.name))
        self._markers = pylsl.StreamOutlet(_info(f"{settings.name}-events", "Markers", 1, "string"))

    def on_sample(self, sample: GazeSample) -> None:
        gaze = [sample.gaze_x, sample.gaze_y, sample.confidence]
        values = [*gaze, *_eye_values(sample.left), *_eye_values(sample.right)]
        row = [nan if value is None else value for value in values]
        self._gaze.push_sample(row, sample.capture_ns / 1e9)

    def on_notice(self, notice: Notice) -> None:
        if notice.subject.startswith(("event.", "annotation")):
            marker = json.dumps({**notice.details, "kind": notice.subject.removeprefix("event.")})
            self._markers.push_sample([marker], notice.time_ns / 1e9)

    def close(self) -> None:
        del self._gaze, self._markers  # pylsl's only way to end an outlet


def _eye_values(eye: EyeSample | None) -> list[float | None]:
    if eye is None:
        return [None] * len(_EYE_CHANNELS)
    return [eye.x, eye.y, eye.major, eye.confidence, _STATE_CODES[eye.state]]


def _info(name: str, kind: str, channels: int, channel_format: str) -> pylsl.StreamInfo:
    """Inlets reconnect by the source's id, so it outlasts a restart and differs by headset."""
    machine = _MACHINE_ID.read_text() if _MACHINE_ID.is_file() else ""
    source = uuid.uuid5(uuid.NAMESPACE_OID, f"gazed {machine} {socket.gethostname()} {name}")
    return pylsl.StreamInfo(name, kind, channels, pylsl.IRREGULAR_RATE, channel_format, str(source))


def _gaze_info(name: str) -> pylsl.StreamInfo:
    channels = [(label, "both", *rest) for label, *rest in _GAZE_CHANNELS] + [
        (f"{eye}_{label}", eye, *rest)
        for eye in ("left", "right")
        for label, *rest in _EYE_CHANNELS
    ]
    info = _info(name, "Gaze", len(channels), "double64")
    listed = info.desc().append_child("channels")
    for values in channels:
        channel = listed.append_child("channel")
        for key, value in zip(("label", "eye", "type", "unit"), values, strict=True):
            channel.append_child_value(key, value)
    acquisition = info.desc().append_child("acquisition")
    acquisition.append_child_value("manufacturer", "gazed")
    acquisition.append_child_value("version", __version__)
    return info
