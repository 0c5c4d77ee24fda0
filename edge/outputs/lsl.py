"""Gaze and events as Lab Streaming Layer streams, described as XDF's gaze metadata asks."""

import json
import socket
import uuid
from math import nan
from pathlib import Path
from typing import Any

from edge import __version__
from edge.core.notices import Annotation, EventFound, FixationOnSurface, Notice
from edge.outputs.output import Host, Output
from edge.outputs.table import LslSettings
from firmware_bridge.channels import CHANNELS, LATER_CHANNELS, values_of
from firmware_bridge.sample import EyeState, GazeSample

try:
    import pylsl
except RuntimeError as error:
    raise RuntimeError(
        "pylsl has no liblsl on this machine. Install one from github.com/sccn/liblsl, "
        "or set PYLSL_LIB to the file"
    ) from error

# The labels and XDF types of the channels that the stream began with. Later ones follow them.
_FIRST = {"gaze_x": ("gaze_x", "ScreenX"), "gaze_y": ("gaze_y", "ScreenY")}
_FIRST["confidence"] = "confidence", "Confidence"
for _eye in ("left", "right"):
    _FIRST[f"{_eye}_x"] = f"{_eye}_pupil_x", "PupilX"
    _FIRST[f"{_eye}_y"] = f"{_eye}_pupil_y", "PupilY"
    _FIRST[f"{_eye}_major"] = f"{_eye}_diameter", "Diameter"
    _FIRST[f"{_eye}_confidence"] = f"{_eye}_confidence", "Confidence"
    _FIRST[f"{_eye}_state"] = f"{_eye}_state", "EyeState"
_CHANNELS = [it for name in _FIRST for it in CHANNELS if it.name == name]
_CHANNELS += LATER_CHANNELS
_XDF_UNITS = {"px": "pixels", "0 to 1": "normalized", "°": "degrees", "": "code"}
_STATE_CODES = {EyeState.OPEN: 0, EyeState.MEDIUM: 1, EyeState.CLOSED: 2}
_MACHINE_ID = Path("/etc/machine-id")


class LslOutlet(Output):
    """Capture times go out unchanged: on Linux, LSL's `local_clock` is the monotonic clock."""

    def __init__(self, settings: LslSettings, host: Host) -> None:
        self._gaze = pylsl.StreamOutlet(_gaze_info(settings.name))
        self._markers = pylsl.StreamOutlet(_info(f"{settings.name}-events", "Markers", 1, "string"))
        self._name, self._finder = settings.name, host.surfaces
        self._surfaces: dict[tuple[str, str], pylsl.StreamOutlet] = {}

    def on_sample(self, sample: GazeSample) -> None:
        row = [
            nan if it is None else _STATE_CODES.get(it, it) for it in values_of(sample, _CHANNELS)
        ]
        self._gaze.push_sample(row, sample.capture_ns / 1e9)
        for surface in self._finder.store.surfaces:
            if (key := (surface.name, surface.unit)) not in self._surfaces:
                self._surfaces[key] = pylsl.StreamOutlet(_surface_info(self._name, *key))
            spot = sample.on(surface.name)
            row = [spot.x, spot.y, spot.inside, spot.fixation_ms] if spot else [nan] * 4
            self._surfaces[key].push_sample(row, sample.capture_ns / 1e9)

    def on_notice(self, notice: Notice) -> None:
        if isinstance(notice, EventFound | FixationOnSurface | Annotation):
            marker = json.dumps({**notice.details, "kind": notice.subject.removeprefix("event.")})
            self._markers.push_sample([marker], notice.time_ns / 1e9)

    def close(self) -> None:
        del self._gaze, self._markers, self._surfaces  # pylsl's only way to end an outlet


def _info(name: str, kind: str, channels: int, channel_format: str) -> pylsl.StreamInfo:
    """Inlets reconnect by the source's id, so it outlasts a restart and differs by headset."""
    machine = _MACHINE_ID.read_text() if _MACHINE_ID.is_file() else ""
    source = uuid.uuid5(uuid.NAMESPACE_OID, f"gazed {machine} {socket.gethostname()} {name}")
    return pylsl.StreamInfo(name, kind, channels, pylsl.IRREGULAR_RATE, channel_format, str(source))


def _gaze_info(name: str) -> pylsl.StreamInfo:
    channels = [(*_FIRST.get(it.name, (it.name, it.field)), it.unit, it.eye) for it in _CHANNELS]
    return _described(name, "Gaze", channels)


def _surface_info(name: str, surface: str, unit: str) -> pylsl.StreamInfo:
    """Not of the type Gaze, so that programs which look for that still find one stream."""
    channels = [("x", "ScreenX", unit), ("y", "ScreenY", unit)]
    channels += [("inside", "inside", ""), ("fixation_ms", "fixation_ms", "ms")]
    return _described(f"{name}-surface-{surface}", "SurfaceGaze", [(*it, None) for it in channels])


def _described(name: str, content: str, channels: list[tuple[Any, ...]]) -> pylsl.StreamInfo:
    info = _info(name, content, len(channels), "double64")
    listed = info.desc().append_child("channels")
    for label, kind, unit, eye in channels:
        unit = _XDF_UNITS.get(unit, unit)
        described = {"label": label, "eye": eye or "both", "type": kind, "unit": unit}
        entry = listed.append_child("channel")
        for key, value in described.items():
            entry.append_child_value(key, value)
    acquisition = info.desc().append_child("acquisition")
    acquisition.append_child_value("manufacturer", "gazed")
    acquisition.append_child_value("version", __version__)
    return info
