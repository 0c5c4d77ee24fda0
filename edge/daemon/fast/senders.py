"""The outputs of the fast process: serial and UDP."""

from edge.daemon.settings import Settings
from firmware_bridge import wire
from firmware_bridge.commands import Command, Reply
from firmware_bridge.sample import GazeSample
from firmware_bridge.serial_link import SerialSender
from firmware_bridge.udp import UdpSender


class Senders:
    def __init__(self, settings: Settings) -> None:
        self._udp = UdpSender(settings.udp.destinations)
        self._serial: SerialSender | None = None
        self._udp_channels = settings.udp.channels and bool(settings.udp.destinations)
        self._serial_channels = bool(settings.serial and settings.serial.channels)
        self._surface_bytes = 0  # the most in one sample so far
        if serial := settings.serial:
            rate_hz = max(camera.fps or 0 for camera in settings.cameras.eyes.values())
            size = wire.SERIAL_SAMPLE_BYTES + serial.channels * wire.SERIAL_CHANNEL_BYTES
            self._serial = SerialSender(serial.device, serial.baud, rate_hz, size)

    def check_measured_rate(self, rate_hz: float) -> None:
        """For cameras whose rate the settings do not give."""
        if self._serial:
            self._serial.take_measured_rate(rate_hz)

    def send(self, sample: GazeSample) -> None:
        packet = wire.encode(sample)
        ahead = wire.encode_channels(sample) if self._udp_channels or self._serial_channels else []
        if self._serial:
            self._serial.send(*ahead * self._serial_channels, packet)
        if self._serial_channels and sample.surfaces:
            size = sum(wire.SERIAL_SURFACE_BYTES + len(it.name.encode()) for it in sample.surfaces)
            self._surface_bytes = max(self._surface_bytes, size)
        for channels in ahead * self._udp_channels:
            self._udp.send(channels)
        self._udp.send(packet)

    def commands(self) -> list[Command]:
        return self._serial.poll() if self._serial else []

    def reply(self, reply: Reply) -> None:
        if self._serial:
            self._serial.reply(reply)

    def dropped(self) -> dict[str, int]:
        return {"udp": self._udp.dropped, "serial": self._serial.dropped if self._serial else 0}

    def failures(self) -> dict[str, str]:
        problem = self._serial and (self._serial.problem or self._overload())
        return {"serial": problem} if problem else {}

    def close(self) -> None:
        self._udp.close()
        if self._serial:
            self._serial.close()

    def _overload(self) -> str | None:
        """Surfaces come into view while the daemon runs, which is no reason to end the run."""
        more = self._surface_bytes
        shortfall = self._serial.shortfall(more) if self._serial and more else None
        return shortfall and f"with the surfaces in view, {shortfall}"
