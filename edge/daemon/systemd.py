"""Readiness and the watchdog, as in sd_notify(3). Without systemd, nothing is sent."""

import os
import socket
from contextlib import suppress


class Systemd:
    def __init__(self) -> None:
        # Taken out of the environment, so that no child process can speak for the frame loop.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self.present = bool(address)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._feed_every_ns = int(os.environ.get("WATCHDOG_USEC") or 0) * 1000 // 2
        self._feed_at_ns = 0

    def notify(self, state: str) -> None:
        if self.present:
            with suppress(OSError):  # a busy or absent manager must not hold up a frame
                self._socket.sendto(state.encode(), self._address)

    def feed_watchdog(self, now_ns: int) -> None:
        if self._feed_every_ns and now_ns >= self._feed_at_ns:
            self._feed_at_ns = now_ns + self._feed_every_ns
            self.notify("WATCHDOG=1")

    def close(self) -> None:
        self._socket.close()
