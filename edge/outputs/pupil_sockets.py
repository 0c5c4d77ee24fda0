"""The three ZeroMQ sockets of Pupil Core's Network API."""

import ipaddress
import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import cast

import zmq

from edge.outputs.pupil_subscriptions import Subscriptions
from edge.outputs.table import PupilApiSettings

MAX_MESSAGE_BYTES = 2**16
MAX_MESSAGES_PER_S = 1000  # faster clients wait, so that a flood cannot starve the recorder
BURST_S = 0.2
QUEUED_PER_SUBSCRIBER = 4000  # one that falls further behind loses messages; no other does
QUEUED_IMAGE_BYTES = 2**26  # ZeroMQ counts only messages, which would let images fill the memory
_SUBSCRIPTIONS_A_TURN = 32
_QUEUED_PER_SENDER = 16
_HANG_UP_BYTES = 2**20

log = logging.getLogger(__name__)


class PupilSockets:
    """Requests, and what clients publish, go to `answer` on a thread of its own."""

    def __init__(
        self,
        settings: PupilApiSettings,
        answer: Callable[[list[bytes]], str],
        earlier_ports: tuple[int, int, int],
    ) -> None:
        self._answer = answer
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._context.setsockopt(zmq.MAXMSGSIZE, _HANG_UP_BYTES)
        self._context.setsockopt(zmq.RCVHWM, _QUEUED_PER_SENDER)
        self._context.setsockopt(zmq.SNDHWM, QUEUED_PER_SUBSCRIBER)
        try:
            host = settings.host if ":" in settings.host else socket.gethostbyname(settings.host)
            self._requests, self.port = self._bind(zmq.REP, host, settings.port, earlier_ports[0])
            self._incoming, self.pub_port = self._bind(zmq.SUB, host, 0, earlier_ports[1])
            self._outgoing, self.sub_port = self._bind(zmq.XPUB, host, 0, earlier_ports[2])
        except (zmq.ZMQError, OSError) as error:
            self._context.destroy()
            raise OSError(
                f"the Pupil API cannot listen on {settings.host}:{settings.port} "
                f"({error.strerror}); stop what uses it, or choose another port or host"
            ) from error
        self._incoming.subscribe(b"")
        self._outgoing_lock = threading.RLock()
        self._subscriptions = Subscriptions(settings.prefixes_bring_3d)
        self._images: deque[tuple[zmq.MessageTracker, int]] = deque()
        self._image_bytes = 0
        self.on_loopback = _is_loopback(host)

    def start(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()

    def publish(self, frames: list[bytes]) -> None:
        """From any thread. Never waits for a subscriber."""
        with self._outgoing_lock:
            if not self._outgoing.closed:
                self.take_subscriptions()
                self._outgoing.send_multipart(frames)

    def publish_image(self, frames: list[bytes], image: bytes) -> None:
        tracked = zmq.Frame(image, track=True, copy=False)
        assert tracked.tracker
        self._images.append((tracked.tracker, len(image)))
        self._image_bytes += len(image)
        with self._outgoing_lock:
            self._outgoing.send_multipart([*frames, tracked], copy=False)

    def has_room_for_images(self) -> bool:
        while self._images and self._images[0][0].done:
            self._image_bytes -= self._images.popleft()[1]
        return self._image_bytes < QUEUED_IMAGE_BYTES

    @property
    def subscribed(self) -> bool:
        return bool(self._subscriptions)

    def wants(self, topic: str) -> bool:
        with self._outgoing_lock:
            return self._subscriptions.want(topic)

    def take_subscriptions(self) -> None:
        """An option of the socket applies to the subscriber whose message was read last."""
        with self._outgoing_lock:
            for _ in range(_SUBSCRIPTIONS_A_TURN):
                if not cast(int, self._outgoing.getsockopt(zmq.EVENTS)) & zmq.POLLIN:
                    break
                message = self._outgoing.recv()
                if (added := message[:1] == b"\1") or message[:1] == b"\0":
                    option = zmq.SUBSCRIBE if added else zmq.UNSUBSCRIBE
                    for prefix in self._subscriptions.change(message[1:], added):
                        self._outgoing.setsockopt(option, prefix)

    def close(self) -> None:
        with self._outgoing_lock:
            self._outgoing.close(linger=100)  # the last notifications still go out
        self._context.term()  # wakes the thread, and waits until it has closed its sockets

    def _bind(self, kind: int, host: str, port: int, earlier: int) -> tuple[zmq.Socket, int]:
        bound = self._context.socket(kind)
        bound.ipv6 = ":" in host
        if kind == zmq.XPUB:
            bound.xpub_manual = True
        address = f"tcp://[{host}]" if bound.ipv6 else f"tcp://{host}"
        if earlier:
            with suppress(zmq.ZMQError):  # another program may have taken it meanwhile
                bound.bind(f"{address}:{earlier}")
                return bound, earlier
        bound.bind(f"{address}:{port or '*'}")
        return bound, int(bound.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def _serve(self) -> None:
        poller = zmq.Poller()
        poller.register(self._requests, zmq.POLLIN)
        poller.register(self._incoming, zmq.POLLIN)
        due = 0.0
        with self._requests, self._incoming, suppress(zmq.ContextTerminated):
            while True:
                for ready, _ in poller.poll():
                    with suppress(zmq.Again):  # a request without an envelope is dropped unseen
                        reply = self._reply_to(ready.recv_multipart(zmq.NOBLOCK))
                        if ready is self._requests:
                            ready.send(reply.encode(errors="replace"))
                    due = max(due, time.monotonic() - BURST_S) + 1 / MAX_MESSAGES_PER_S
                if (early_s := due - time.monotonic()) > 0:
                    time.sleep(early_s)

    def _reply_to(self, frames: list[bytes]) -> str:
        if sum(len(frame) + 64 for frame in frames) > MAX_MESSAGE_BYTES:  # empty frames count too
            return f"Message too large; the limit is {MAX_MESSAGE_BYTES} bytes."
        try:
            return self._answer(frames)
        except Exception as error:  # a client with no reply would wait for ever
            log.exception("a Pupil API request failed")
            return f"Failed: {error}"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return False
