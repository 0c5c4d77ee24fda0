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
from firmware_bridge.sample import GazeSample, NoGaze, OnSurface
from firmware_bridge.wire_sample import (
    FINER_REASONS,
    MAX_FLOAT32,
    SAMPLE_BYTES,
    pack_sample,
    unpack_sample,
    within,
)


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

_COMMAND = struct.Struct("<BBB")
_REPLY = struct.Struct("<BBBBf")
_SURFACE = struct.Struct("<IffHB")
_SEQUENCE, _VALUE = struct.Struct("<I"), struct.Struct("<Bf")
_VALUES_A_PACKET = (MAX_PACKET_BYTES - 3 - _SEQUENCE.size) // _VALUE.size
_CHANNEL_OF_ID = {it.code << 2 | (None, "left", "right").index(it.eye): it for it in LATER_CHANNELS}

SERIAL_SAMPLE_BYTES = 1 + SAMPLE_BYTES + 2 + 2  # header, fields, CRC, COBS and its delimiter
SERIAL_CHANNEL_BYTES = (  # at most, for each sample
    math.ceil(len(LATER_CHANNELS) / _VALUES_A_PACKET) * (1 + _SEQUENCE.size + 2 + 2)
    + len(LATER_CHANNELS) * _VALUE.size
)
SERIAL_SURFACE_BYTES = 1 + _SURFACE.size + 2 + 2  # and its name

_REASON, _REASON_ID = next(it for it in GAZE_CHANNELS if it.name == "reason"), 5 << 2


def encode(message: Message) -> bytes:
    """One packet. A number that the wire cannot hold is sent as absent, never as another number."""
    if isinstance(message, GazeSample):
        kind, fields = SAMPLE, pack_sample(message)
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
        if value is not None and abs(value) <= MAX_FLOAT32
    ]
    if sample.reason in FINER_REASONS:  # it takes the room of the error, which it then lacks
        values.append(_VALUE.pack(_REASON_ID, FINER_REASONS[sample.reason]))
    sequence = _SEQUENCE.pack(sample.sequence % 2**32)
    return [
        _packet(CHANNELS, b"".join((sequence, *values[first : first + _VALUES_A_PACKET])))
        for first in range(0, len(values), _VALUES_A_PACKET)
    ] + [
        _packet(SURFACE, _pack_surface(sample.sequence, spot))
        for spot in sample.surfaces
        if abs(spot.x) + abs(spot.y) <= MAX_FLOAT32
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
            message = replace(message, surfaces=tuple(own.values()) if message.valid else ())
            self._surfaces.clear()
        sequence, values = self._ahead
        if isinstance(message, ChannelValues):
            kept = values if message.sequence == sequence else {}
            self._ahead = ChannelValues(message.sequence, kept | message.values)
            return []
        if isinstance(message, GazeSample) and values:
            self._ahead = ChannelValues(-1, {})
            if message.reason is not NoGaze.UNCALIBRATED:  # only that one has finer reasons
                values.pop(_REASON, None)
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


def _unpack_command(fields: bytes) -> Command:
    action, request, points = _COMMAND.unpack(fields)
    return Command(Action(action), request, points)


def _pack_reply(reply: Reply) -> bytes:
    flags = reply.calibrated | reply.busy << 1 | reply.recording << 2
    accuracy_deg = within(reply.accuracy_deg, MAX_FLOAT32)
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
    for reason, code in FINER_REASONS.items():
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
    SAMPLE: unpack_sample,
    COMMAND: _unpack_command,
    REPLY: _unpack_reply,
    CHANNELS: _unpack_channels,
    SURFACE: _unpack_surface,
}
