import os
import socket
import threading
from contextlib import closing, suppress

import pytest

from edge.daemon.fast.systemd import Systemd


@pytest.fixture
def manager(stack, monkeypatch):
    manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(f"\0gazed-test-{os.getpid()}")
    manager.setblocking(False)
    monkeypatch.setenv("NOTIFY_SOCKET", f"@gazed-test-{os.getpid()}")
    monkeypatch.setenv("WATCHDOG_USEC", "10000000")
    return manager


def heard(manager):
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(manager.recv(64))
    return messages


def swamp(systemd):
    for _ in range(2000):
        systemd.stopping()


def test_a_busy_manager_misses_neither_readiness_nor_a_heartbeat(manager, stack):
    systemd = stack.enter_context(closing(Systemd()))
    swamp(systemd)
    systemd.feed_watchdog(1)
    assert set(heard(manager)) == {b"STOPPING=1"}
    for now_ns in (2, 3):
        systemd.feed_watchdog(now_ns)
    assert heard(manager) == [b"WATCHDOG=1"]

    swamp(systemd)
    messages = []
    (reading := threading.Timer(0.1, lambda: messages.extend(heard(manager)))).start()
    systemd.ready()
    reading.join()
    assert b"READY=1" in messages + heard(manager)


def test_the_watchdog_of_another_process_is_left_alone(manager, stack, monkeypatch):
    monkeypatch.setenv("WATCHDOG_PID", "1")
    stack.enter_context(closing(Systemd())).feed_watchdog(1)
    assert heard(manager) == []
