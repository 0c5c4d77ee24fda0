"""Serial ports, and a sender that a frame loop can call without ever waiting."""

import errno
import logging
import math
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import serial

from firmware_bridge import wire
from firmware_bridge.commands import Command, Reply

DEFAULT_BAUD = 115_200
BITS_PER_BYTE = 10  # 8N1
USUAL_BAUDS = (9600, 19_200, 38_400, 57_600, 115_200, 230_400, 460_800, 921_600)
MAX_QUEUED_BYTES = 3 * wire.SERIAL_SAMPLE_BYTES  # in the driver; more would only be delay
STALE_S = 0.25
REOPEN_INTERVAL_S = 0.2
RATE_ERROR = 0.1  # of a rate measured over the first frames

REMEDIES = {
    errno.ENOENT: "check the cable and the name (ls /dev/serial/by-id)",
    errno.EACCES: "join its group (sudo usermod -aG dialout $USER) and log in again",
    errno.EBUSY: "stop the program that holds it",
    errno.ENODEV: "check the cable",
    errno.ENXIO: "check the cable",
    errno.EIO: "check the cable",
}
USB_DEVICES = Path("/sys/bus/usb/devices")
CH340_VENDOR = "1a86"

log = logging.getLogger(__name__)


class PortUnavailable(OSError):
    """Not there yet, or not ours yet: udev and ModemManager hold a new port for a moment."""


def open_port(device: str, baud: int, timeout_s: float = 0.0) -> serial.Serial:
    """Opens a port as raw 8N1, and drops what it had received before."""
    try:
        return serial.Serial(os.fspath(device), baud, timeout=timeout_s)
    except Exception as error:  # pyserial also lets termios.error and OverflowError through
        code = getattr(error, "errno", None) or 0
        path = Path(device)
        is_something_else = os.path.exists(path) and not path.is_char_device()
        if code not in REMEDIES or is_something_else:
            raise OSError(
                f"cannot open the serial port {device}: it is no serial port that takes "
                f"{baud} baud; name a port such as /dev/ttyACM0"
            ) from error
        remedy = REMEDIES[code]
        if code == errno.ENOENT and _has_idle_ch340():
            remedy = (
                "a CH340 adapter is plugged in but has no port: install the ch341 driver, "
                "which JetPack may lack, and remove brltty, which takes such adapters"
            )
        raise PortUnavailable(
            f"cannot open the serial port {device}: {os.strerror(code)}; {remedy}"
        ) from error


def _has_idle_ch340() -> bool:
    with suppress(OSError):
        return any(
            vendor.read_text().strip() == CH340_VENDOR
            and any("ff" in it.read_text() for it in vendor.parent.glob("*/bInterfaceClass"))
            and not any(vendor.parent.glob("*/tty*"))
            for vendor in USB_DEVICES.glob("*/idVendor")
        )
    return False


class SerialSender:
    """Drops samples that the line cannot take now, and waits for a port that is not there.

    It writes to the descriptor itself, because pyserial's non-blocking write spins on a full
    buffer. Call it from one thread.
    """

    def __init__(
        self,
        device: str,
        baud: int = DEFAULT_BAUD,
        rate_hz: float = 200.0,
        sample_bytes: int = wire.SERIAL_SAMPLE_BYTES,
    ) -> None:
        self._device, self._baud = device, baud
        self._rate_hz, self._sample_bytes = rate_hz, sample_bytes
        if shortfall := self.shortfall():
            raise ValueError(shortfall)
        self.dropped = 0
        self.problem: str | None = None  # why there is no port just now, with the remedy
        self._port: serial.Serial | None = None
        self._decoder = wire.StreamDecoder()
        self._replies: deque[bytes] = deque(maxlen=16)
        self._unsent = wire.DELIMITER  # ends whatever the receiver heard before
        self._queued = 0  # at most this many bytes are still in the driver
        self._last_sent_s = time.monotonic()
        self._closing = threading.Event()
        self._reopener: threading.Thread | None = None
        try:
            self._port = open_port(device, baud)
        except PortUnavailable as error:
            self._wait_for_port(str(error))

    @property
    def connected(self) -> bool:
        return self._port is not None

    def take_measured_rate(self, rate_hz: float) -> None:
        """Raises ValueError if the line is too slow for it by more than the measurement's error."""
        self._rate_hz = round(rate_hz)
        if self._baud < self._sample_bytes * BITS_PER_BYTE * rate_hz * (1 - RATE_ERROR):
            raise ValueError(self.shortfall())

    def shortfall(self, more_bytes: int = 0) -> str | None:
        """What to do, if the line is too slow for samples that are so much longer."""
        needed = math.ceil((self._sample_bytes + more_bytes) * BITS_PER_BYTE * self._rate_hz)
        if self._baud >= needed:
            return None
        usual = next((usual for usual in USUAL_BAUDS if usual >= needed), needed)
        return (
            f"{self._baud} baud is too slow for {self._rate_hz:g} samples a second, which need "
            f"{needed}; set the baud rate to {usual} at both ends, or lower the frame rate"
        )

    def send(self, *packets: bytes) -> None:
        """All the packets of one sample, or none of them."""
        if not (self._send_replies() and self._offer(b"".join(map(wire.frame, packets)))):
            self.dropped += 1

    def reply(self, reply: Reply) -> None:
        """Replies wait for room on the line, and go ahead of samples."""
        if len(self._replies) == self._replies.maxlen:
            self.dropped += 1
        self._replies.append(wire.frame(wire.encode(reply)))
        self._send_replies()

    def poll(self) -> list[Command]:
        """The commands that have arrived since the last call."""
        if (port := self._port) is None:
            return []
        try:
            data = os.read(port.fileno(), 256)
        except OSError:  # nothing to read, or a lost port, which the next write notices
            return []
        return [message for message in self._decoder.feed(data) if isinstance(message, Command)]

    def close(self) -> None:
        self._closing.set()
        if self._reopener:
            self._reopener.join(STALE_S)
        if port := self._port:
            self._port = None
            _close_promptly(port)

    def _send_replies(self) -> bool:
        while self._replies and self._offer(self._replies[0]):
            self._replies.popleft()
        return not self._replies

    def _offer(self, framed: bytes) -> bool:
        """Takes the frame only if the one before it has gone out whole."""
        if (port := self._port) is None:
            return False
        try:
            # Linux counts any write under way to a ttyACM as a full buffer, often 1280 bytes.
            self._queued = min(self._queued, port.out_waiting)
            if self._unsent:
                self._unsent = self._write_some(port, self._unsent)
            if not self._unsent and self._queued <= MAX_QUEUED_BYTES:
                rest = self._write_some(port, framed)
                if len(rest) < len(framed):
                    self._unsent, self._last_sent_s = rest, time.monotonic()
                    return True
        except OSError:
            self._port, self._unsent = None, wire.DELIMITER
            self._wait_for_port(f"the serial port {self._device} has gone; check its cable", port)
            return False
        if time.monotonic() - self._last_sent_s > STALE_S:
            _discard_output(port)
            self._unsent, self._last_sent_s = wire.DELIMITER, time.monotonic()
        return False

    def _write_some(self, port: serial.Serial, data: bytes) -> bytes:
        """Returns what did not fit."""
        try:
            written = os.write(port.fileno(), data)
        except BlockingIOError:
            return data
        self._queued += written
        return data[written:]

    def _wait_for_port(self, problem: str, lost: serial.Serial | None = None) -> None:
        """On a thread, because closing and opening a USB port can take long."""
        self.problem = problem
        self._reopener = threading.Thread(target=self._reopen, args=(lost,), daemon=True)
        self._reopener.start()

    def _reopen(self, lost: serial.Serial | None) -> None:
        log.warning("No gaze goes out on serial until this is mended: %s", self.problem)
        if lost:
            _close_promptly(lost)
        while not self._closing.wait(REOPEN_INTERVAL_S):
            try:
                port = open_port(self._device, self._baud)
            except OSError as error:
                self.problem = str(error)
            else:
                self.problem, self._last_sent_s = None, time.monotonic()
                self._port = port
                log.info("The serial port %s is open.", self._device)
                return


def _discard_output(port: serial.Serial) -> None:
    with suppress(Exception):  # termios.error, from a port that has gone
        port.reset_output_buffer()


def _close_promptly(port: serial.Serial) -> None:
    """The kernel would wait up to 30 seconds for a stuck line to drain."""
    with suppress(OSError):
        if port.out_waiting:
            time.sleep(0.05)
            _discard_output(port)
    with suppress(OSError):
        port.close()
