"""Readiness and the watchdog, as in sd_notify(3). Without systemd, nothing is sent."""

import os
import socket

PATIENCE_S = 5.0


class Systemd:
    def __init__(self) -> None:
        # Taken out of the environment, so that no child process can speak for the frame loop.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self.present = bool(address)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._feed_every_ns = watched * int(os.environ.get("WATCHDOG_USEC") or 0) * 1000 // 2
        self._feed_at_ns = 0

    def ready(self) -> None:
        """Waits for a busy manager, which would otherwise time the start out."""
        self._notify("READY=1", PATIENCE_S)

    def stopping(self) -> None:
        self._notify("STOPPING=1")

    def feed_watchdog(self, now_ns: int) -> None:
        """Never waits. What a busy manager does not take is offered again at the next call."""
        if self._feed_every_ns and now_ns >= self._feed_at_ns and self._notify("WATCHDOG=1"):
            self._feed_at_ns = now_ns + self._feed_every_ns

    def close(self) -> None:
        self._socket.close()

    def _notify(self, state: str, patience_s: float = 0.0) -> bool:
        if not self.present:
            return False
        try:
            # Only on a connected socket does waiting wait for room at the other end.
            self._socket.settimeout(patience_s)
            self._socket.connect(self._address)
            self._socket.send(state.encode())
        except OSError:
            return False
        return True
