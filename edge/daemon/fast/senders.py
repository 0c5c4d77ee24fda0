"""The outputs of the fast process: serial and UDP."""

from edge.daemon.settings import Settings
from firmware_bridge import wire
from firmware_bridge.commands import Command, Reply
from firmware_bridge.sample import GazeSample
from firmware_bridge.serial_link import BITS_PER_BYTE, SerialSender, check_baud
from firmware_bridge.udp import UdpSender

SAMPLE_BITS = wire.SERIAL_SAMPLE_BYTES * BITS_PER_BYTE
RATE_ERROR = 0.1  # of a rate measured over the first frames


class Senders:
    def __init__(self, settings: Settings) -> None:
        self._udp = UdpSender(settings.udp.destinations)
        self._serial: SerialSender | None = None
        self._baud = settings.serial.baud if settings.serial else None
        if settings.serial:
            rate_hz = max(camera.fps or 0 for camera in settings.cameras.eyes.values())
            self._serial = SerialSender(settings.serial.device, settings.serial.baud, rate_hz)

    def check_measured_rate(self, rate_hz: float) -> None:
        """For cameras whose rate the settings do not give."""
        if self._baud and self._baud < SAMPLE_BITS * rate_hz * (1 - RATE_ERROR):
            check_baud(self._baud, round(rate_hz))

    def send(self, sample: GazeSample) -> None:
        packet = wire.encode(sample)
        if self._serial:
            self._serial.send(packet)
        self._udp.send(packet)

    def commands(self) -> list[Command]:
        return self._serial.poll() if self._serial else []

    def reply(self, reply: Reply) -> None:
        if self._serial:
            self._serial.reply(reply)

    def dropped(self) -> dict[str, int]:
        return {"udp": self._udp.dropped, "serial": self._serial.dropped if self._serial else 0}

    def close(self) -> None:
        self._udp.close()
        if self._serial:
            self._serial.close()
