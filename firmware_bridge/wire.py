"""The packets of serial and UDP, laid out in docs/wire-format.md and mirrored by gazed.h."""

import math
import struct
from binascii import crc_hqx
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cobs import cobs

from firmware_bridge.channels import GAZE_CHANNELS, LATER_CHANNELS, Channel, values_of, with_values
from firmware_bridge.commands import Action, Command, Outcome, Reply
from firmware_bridge.sample import CameraName, EyeSample, EyeState, GazeSample, NoGaze, OnSurface


class ChannelValues(NamedTuple):
    """Channels that the frozen sample packet lacks. They go ahead of the sample."""

    sequence: int
    values: dict[Channel, float | NoGaze]


class SurfaceValue(NamedTuple):
    """Gaze on one surface. It too goes ahead of its sample."""

    sequence: int
    spot: OnSurface


Message = GazeSample | Command | Reply
Packet = Message | ChannelValues | SurfaceValue

VERSION = 1
SAMPLE, COMMAND, REPLY, CHANNELS, SURFACE = 1, 2, 3, 4, 5
DELIMITER = b"\0"
MAX_PACKET_BYTES = 128
MAX_MESSAGE_BYTES = 96
MAX_SURFACES = 16

_SAMPLE = struct.Struct("<IqHIffBB11s11s")
_EYE = struct.Struct("<BhhhhBB")
_COMMAND = struct.Struct("<BBB")
_REPLY = struct.Struct("<BBBBf")
_SURFACE = struct.Struct("<IffHB")
_SEQUENCE, _VALUE = struct.Struct("<I"), struct.Struct("<Bf")
_VALUES_A_PACKET = (MAX_PACKET_BYTES - 3 - _SEQUENCE.size) // _VALUE.size
_CHANNEL_OF_ID = {it.code << 2 | (None, "left", "right").index(it.eye): it for it in LATER_CHANNELS}

SERIAL_SAMPLE_BYTES = 1 + _SAMPLE.size + 2 + 2  # header, fields, CRC, COBS and its delimiter
SERIAL_CHANNEL_BYTES = (  # at most, for each sample
    math.ceil(len(LATER_CHANNELS) / _VALUES_A_PACKET) * (1 + _SEQUENCE.size + 2 + 2)
    + len(LATER_CHANNELS) * _VALUE.size
)
SERIAL_SURFACE_BYTES = 1 + _SURFACE.size + 2 + 2  # and its name

_REASONS = (None, NoGaze.CLOSED, NoGaze.NO_PUPIL, NoGaze.UNCALIBRATED, NoGaze.CAMERA_LOST)
# Readers of 0.3.0 refuse any other reason. So these are sent as uncalibrated, and as a channel.
_FINER_REASONS: dict[NoGaze, float] = {NoGaze.UNCHECKED: 5, NoGaze.MISFIT: 6}
_REASON, _REASON_ID = next(it for it in GAZE_CHANNELS if it.name == "reason"), 5 << 2
_STATES = (None, EyeState.OPEN, EyeState.MEDIUM, EyeState.CLOSED)
_LOST_BITS: dict[CameraName, int] = {"left": 0x10, "right": 0x20, "scene": 0x40}
_HAS_CENTRE, _HAS_ELLIPSE = 0x04, 0x08
_NO_SCENE_FRAME = 0xFFFF_FFFF
_LATENCY_STEP_NS = 10_000
_FINEST_STEP_PX = 1 / 256
_MAX_PUPIL_PX = 4e6  # within 15 bits at the coarsest step
_MAX_FLOAT32 = 3.4e38


def encode(message: Message) -> bytes:
    """One packet. A number that the wire cannot hold is sent as absent, never as another number."""
    if isinstance(message, GazeSample):
        kind, fields = SAMPLE, _pack_sample(message)
    elif isinstance(message, Command):
        kind, fields = COMMAND, _COMMAND.pack(message.action, message.request, message.points)
    else:
        kind, fields = REPLY, _pack_reply(message)
    return _packet(kind, fields)


def encode_channels(sample: GazeSample) -> list[bytes]:
    """The packets of the sample's later channels and surfaces: none if all are unknown."""
    values = [
        _VALUE.pack(id_, value)
        for id_, value in zip(_CHANNEL_OF_ID, values_of(sample, LATER_CHANNELS), strict=True)
        if value is not None and abs(value) <= _MAX_FLOAT32
    ]
    if sample.reason in _FINER_REASONS:  # it takes the room of the error, which it then lacks
        values.append(_VALUE.pack(_REASON_ID, _FINER_REASONS[sample.reason]))
    sequence = _SEQUENCE.pack(sample.sequence % 2**32)
    return [
        _packet(CHANNELS, b"".join((sequence, *values[first : first + _VALUES_A_PACKET])))
        for first in range(0, len(values), _VALUES_A_PACKET)
    ] + [
        _packet(SURFACE, _pack_surface(sample.sequence, spot))
        for spot in sample.surfaces
        if abs(spot.x) + abs(spot.y) <= _MAX_FLOAT32
    ]


def decode(packet: bytes) -> Packet:
    """Raises ValueError for anything but one whole packet of this version."""
    if not 3 <= len(packet) <= MAX_PACKET_BYTES or packet[-2:] != _crc(packet[:-2]):
        raise ValueError("a damaged or foreign packet")
    version, kind = divmod(packet[0], 16)
    if version != VERSION:
        raise ValueError(
            f"a packet of wire format {version}, not {VERSION}; install the same gazed at both ends"
        )
    try:
        return _UNPACKERS[kind](packet[1:-2])
    except (struct.error, LookupError, ValueError) as error:
        raise ValueError(f"a malformed packet of type {kind}") from error


def frame(packet: bytes) -> bytes:
    """The packet as it goes on a serial line, where a zero byte marks its end and nothing else."""
    return cobs.encode(packet) + DELIMITER


class StreamDecoder:
    """Turns serial bytes into messages. Noise spoils only the packets that it touches."""

    def __init__(self) -> None:
        self.damaged = 0
        self.last_problem = ""
        self._unfinished = b""
        self._ahead = ChannelValues(-1, {})
        self._surfaces: deque[SurfaceValue] = deque(maxlen=MAX_SURFACES)

    def feed(self, data: bytes) -> list[Message]:
        *frames, rest = (self._unfinished + data).split(DELIMITER)
        self._unfinished = rest[: 2 * MAX_PACKET_BYTES]  # too long already, and stays so
        return [message for framed in frames if framed for message in self._unframe(framed)]

    def feed_packet(self, packet: bytes) -> list[Message]:
        try:
            message = decode(packet)
        except ValueError as error:
            self.damaged += 1
            self.last_problem = str(error)
            return []
        if isinstance(message, SurfaceValue):
            self._surfaces.append(message)
            return []
        if isinstance(message, GazeSample) and self._surfaces:
            own = {it.spot.name: it.spot for it in self._surfaces if it[0] == message.sequence}
            message = replace(message, surfaces=tuple(own.values()))
            self._surfaces.clear()
        sequence, values = self._ahead
        if isinstance(message, ChannelValues):
            kept = values if message.sequence == sequence else {}
            self._ahead = ChannelValues(message.sequence, kept | message.values)
            return []
        if isinstance(message, GazeSample) and values:
            self._ahead = ChannelValues(-1, {})
            return [with_values(message, values) if message.sequence == sequence else message]
        return [message]

    def _unframe(self, framed: bytes) -> list[Message]:
        try:
            return self.feed_packet(cobs.decode(framed))
        except cobs.DecodeError:
            return self.feed_packet(b"")


def _packet(kind: int, fields: bytes) -> bytes:
    body = bytes([VERSION << 4 | kind]) + fields
    return body + _crc(body)


def _crc(body: bytes) -> bytes:
    return crc_hqx(body, 0xFFFF).to_bytes(2, "little")


def _within(value: float | None, limit: float) -> float:
    """The value, or NaN if it is absent or beyond the limit."""
    return float(value) if value is not None and abs(float(value)) <= limit else math.nan


def _pack_fraction(value: float) -> int:
    return round(min(float(value), 1.0) * 255) if value > 0 else 0


def _pack_sample(sample: GazeSample) -> bytes:
    x, y = _within(sample.gaze_x, _MAX_FLOAT32), _within(sample.gaze_y, _MAX_FLOAT32)
    flags = 0
    if math.isnan(x + y):
        x = y = math.nan
        reason = NoGaze.UNCALIBRATED if sample.reason in _FINER_REASONS else sample.reason
        flags = _REASONS.index(reason or NoGaze.NO_PUPIL)
    for camera in sample.lost_cameras:
        flags |= _LOST_BITS[camera]
    return _SAMPLE.pack(
        sample.sequence % 2**32,
        sample.capture_ns,
        min(max(round(sample.latency_ns / _LATENCY_STEP_NS), 0), 0xFFFF),
        _NO_SCENE_FRAME if sample.scene_frame is None else sample.scene_frame % 2**32,
        x,
        y,
        _pack_fraction(sample.confidence),
        flags,
        _pack_eye(sample.left),
        _pack_eye(sample.right),
    )


def _unpack_sample(fields: bytes) -> GazeSample:
    sequence, capture_ns, latency, scene, x, y, confidence, flags, *eyes = _SAMPLE.unpack(fields)
    reason = _REASONS[flags & 0x0F]
    if reason is None and not math.isfinite(x + y):
        raise ValueError("valid gaze must be finite")
    return GazeSample(
        sequence=sequence,
        capture_ns=capture_ns,
        latency_ns=latency * _LATENCY_STEP_NS,
        scene_frame=None if scene == _NO_SCENE_FRAME else scene,
        gaze_x=None if reason else x,
        gaze_y=None if reason else y,
        confidence=confidence / 255,
        reason=reason,
        left=_unpack_eye(eyes[0]),
        right=_unpack_eye(eyes[1]),
        lost_cameras=tuple(camera for camera, bit in _LOST_BITS.items() if flags & bit),
    )


def _pack_eye(eye: EyeSample | None) -> bytes:
    """Four lengths share one exponent, so that small frames keep their sub-pixel precision."""
    if eye is None:
        return bytes(_EYE.size)
    x, y = _within(eye.x, _MAX_PUPIL_PX), _within(eye.y, _MAX_PUPIL_PX)
    major, minor = _within(eye.major, _MAX_PUPIL_PX), _within(eye.minor, _MAX_PUPIL_PX)
    angle_deg = _within(eye.angle_deg, _MAX_FLOAT32)
    flags = _STATES.index(eye.state) | _HAS_CENTRE | _HAS_ELLIPSE
    if math.isnan(x + y + major + minor + angle_deg):
        flags &= ~_HAS_ELLIPSE
        major = minor = angle_deg = 0.0
    if math.isnan(x + y):
        flags &= ~_HAS_CENTRE
        x = y = 0.0
    largest_px = max(abs(x), abs(y), abs(major), abs(minor))
    exponent = int(largest_px / _FINEST_STEP_PX / 0x7FFF).bit_length()
    step_px = _FINEST_STEP_PX * 2**exponent
    return _EYE.pack(
        flags | exponent << 4,
        round(x / step_px),
        round(y / step_px),
        round(major / step_px),
        round(minor / step_px),
        round(angle_deg % 180 * 256 / 180) % 256,
        _pack_fraction(eye.confidence),
    )


def _unpack_eye(fields: bytes) -> EyeSample | None:
    flags, x, y, major, minor, angle, confidence = _EYE.unpack(fields)
    state = _STATES[flags & 0x03]
    if state is None:
        return None
    step_px = _FINEST_STEP_PX * 2 ** (flags >> 4)
    centre, ellipse = flags & _HAS_CENTRE, flags & _HAS_ELLIPSE
    return EyeSample(
        state,
        x=x * step_px if centre else None,
        y=y * step_px if centre else None,
        major=major * step_px if ellipse else None,
        minor=minor * step_px if ellipse else None,
        angle_deg=angle * 180 / 256 if ellipse else None,
        confidence=confidence / 255,
    )


def _unpack_command(fields: bytes) -> Command:
    action, request, points = _COMMAND.unpack(fields)
    return Command(Action(action), request, points)


def _pack_reply(reply: Reply) -> bytes:
    flags = reply.calibrated | reply.busy << 1 | reply.recording << 2
    accuracy_deg = _within(reply.accuracy_deg, _MAX_FLOAT32)
    text = reply.message.encode(errors="replace")[:MAX_MESSAGE_BYTES]
    whole_characters = text.decode(errors="ignore").encode()
    fields = _REPLY.pack(reply.action, reply.request, reply.outcome, flags, accuracy_deg)
    return fields + whole_characters


def _unpack_reply(fields: bytes) -> Reply:
    action, request, outcome, flags, accuracy_deg = _REPLY.unpack_from(fields)
    return Reply(
        Action(action),
        request,
        Outcome(outcome),
        calibrated=bool(flags & 1),
        busy=bool(flags & 2),
        recording=bool(flags & 4),
        accuracy_deg=accuracy_deg if math.isfinite(accuracy_deg) else None,
        message=fields[_REPLY.size :].decode(errors="replace"),
    )


def _unpack_channels(fields: bytes) -> ChannelValues:
    """A channel of a later release is passed over."""
    (sequence,) = _SEQUENCE.unpack_from(fields)
    numbers = dict(_VALUE.iter_unpack(fields[_SEQUENCE.size :]))
    values: dict[Channel, float | NoGaze] = {
        _CHANNEL_OF_ID[id_]: value
        for id_, value in numbers.items()
        if id_ in _CHANNEL_OF_ID and math.isfinite(value)
    }
    for reason, code in _FINER_REASONS.items():
        if numbers.get(_REASON_ID) == code:
            values[_REASON] = reason
    return ChannelValues(sequence, values)


def _pack_surface(sequence: int, spot: OnSurface) -> bytes:
    fixation_ms = min(spot.fixation_ms, 0xFFFF)
    fields = _SURFACE.pack(sequence % 2**32, spot.x, spot.y, fixation_ms, spot.inside)
    return fields + spot.name.encode()


def _unpack_surface(fields: bytes) -> SurfaceValue:
    sequence, x, y, fixation_ms, flags = _SURFACE.unpack_from(fields)
    if not (math.isfinite(x) and math.isfinite(y)):
        raise ValueError("a position must be finite")
    name = fields[_SURFACE.size :].decode(errors="replace")
    return SurfaceValue(sequence, OnSurface(name, x, y, bool(flags & 1), fixation_ms))


_UNPACKERS: dict[int, Callable[[bytes], Packet]] = {
    SAMPLE: _unpack_sample,
    COMMAND: _unpack_command,
    REPLY: _unpack_reply,
    CHANNELS: _unpack_channels,
    SURFACE: _unpack_surface,
}
