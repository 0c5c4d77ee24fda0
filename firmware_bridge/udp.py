"""UDP addresses, and sockets that send to them and listen on them."""

import socket
from collections.abc import Iterable
from typing import Any


def parse_address(address: str) -> tuple[str, int]:
    """Splits `HOST:PORT`. An IPv6 host stands in brackets."""
    host, _, port = address.strip().rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    host = host[1:-1] if bracketed else host
    well_formed = host and (bracketed or ":" not in host) and port.isdecimal() and len(port) <= 5
    if not well_formed or not 0 < int(port) < 65536:
        raise ValueError(
            f"bad address {address!r}: write HOST:PORT with a port from 1 to 65535, "
            "such as 127.0.0.1:5005 or [::1]:5005"
        )
    return host, int(port)


def resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """Prefers IPv4, because that is where most listeners on `localhost` are."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except (socket.gaierror, ValueError) as error:
        raise OSError(
            f"cannot find the host {host!r}; check its name, or give its IP address"
        ) from error
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address


def open_listener(port: int, host: str = "") -> socket.socket:
    """An empty host means every interface, over both IPv4 and IPv6 where the system allows."""
    if not 0 <= port < 65536:
        raise ValueError(f"bad UDP port {port}: give one from 1 to 65535")
    both = not host and socket.has_dualstack_ipv6()
    family, address = resolve(host or ("::" if both else "0.0.0.0"), port)
    listener = socket.socket(family, socket.SOCK_DGRAM)
    try:
        if both:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise OSError(
            f"cannot listen on UDP port {port}: {error.strerror}; choose another port or address"
        ) from error
    return listener


class UdpSender:
    """Sends each packet to every destination. Names are looked up once, so sending never waits."""

    def __init__(self, destinations: Iterable[str]) -> None:
        self.dropped = 0
        self._routes = []
        for family, address in dict.fromkeys(resolve(*parse_address(d)) for d in destinations):
            # A socket each, so that an unreachable host cannot fill the buffer of the others.
            sender = socket.socket(family, socket.SOCK_DGRAM)
            sender.setblocking(False)
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            self._routes.append((sender, address))

    def send(self, packet: bytes) -> None:
        for sender, address in self._routes:
            try:
                sender.sendto(packet, address)
            except OSError:
                self.dropped += 1

    def close(self) -> None:
        for sender, _ in self._routes:
            sender.close()
