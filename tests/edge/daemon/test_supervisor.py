import socket
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import pytest

from edge.daemon.briefing import Briefing
from edge.daemon.fast import supervisor
from edge.daemon.process import is_working
from edge.daemon.settings import Settings
from tests.edge.daemon.conftest import wait_for

BEATS_ONCE = """
import mmap, sys, time
mmap.mmap(int(sys.argv[3]), 16)[8] = 1
time.sleep(600)
"""


def test_a_process_is_working_while_it_computes_and_not_while_it_sleeps():
    program = "print(flush=True); input()\nwhile True: pass"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes, bufsize=0) as process:
        try:
            process.stdout.readline()
            wait_for(lambda: not is_working(process.pid))
            process.stdin.write(b"\n")
            assert wait_for(lambda: is_working(process.pid))
        finally:
            process.kill()


@pytest.mark.parametrize(("working", "allowed_s"), [(False, 4), (True, 60)])
def test_a_silent_side_process_gets_longer_while_it_is_working(monkeypatch, working, allowed_s):
    look, tick_s = Mock(return_value=working), supervisor.TICK_S
    monkeypatch.setattr(
        supervisor,
        "python_command",
        lambda _, __, *fds: [sys.executable, "-c", BEATS_ONCE, "", *map(str, fds)],
    )
    monkeypatch.setattr(supervisor, "is_working", look)
    briefing = Briefing(
        settings=Settings(),
        pid=0,
        started_ns=0,
        backend="",
        models={},
        calibration=None,
        wearer=None,
        recording=False,
    )
    with socket.socket() as listener, closing(supervisor.SideProcess(briefing, listener)) as side:
        wait_for(lambda: side._board.heartbeat)
        monkeypatch.setattr(supervisor, "TICK_S", 0.0005)
        wait_for(lambda: side.ended(0))
        with pytest.raises(RuntimeError, match="stalled"):
            side.check()
    # Looks before the beat count too, so a slow start may add some.
    assert allowed_s <= (supervisor.GRACE_TICKS + look.call_count) * tick_s < allowed_s + 30
