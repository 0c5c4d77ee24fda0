import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from edge.daemon.fast import cores
from edge.daemon.process import threads_of
from tests.edge.daemon.conftest import wait_for

ALLOWED = os.sched_getaffinity(0)
HALF_BUSY = """import time
while True:
    until = time.process_time() + 0.005
    while time.process_time() < until: pass
    time.sleep(0.005)"""


@pytest.mark.skipif(len(ALLOWED) < 2, reason="needs two cores")
def test_a_busy_side_process_is_kept_to_its_own_core_until_it_rests(stack, monkeypatch):
    monkeypatch.setattr(cores, "REVIEW_S", 0.05)
    first, second = both = sorted(ALLOWED)[:2]
    os.sched_setaffinity(0, both)
    stack.callback(lambda: [os.sched_setaffinity(it, ALLOWED) for it in threads_of(os.getpid())])

    def spawn(*command):
        process = stack.enter_context(subprocess.Popen(command))
        stack.callback(process.kill)
        return process

    side = spawn(sys.executable, "-c", HALF_BUSY)
    sharing = stack.enter_context(closing(cores.Cores(side.pid)))

    def places():
        time.sleep(0.05)
        sharing.review()
        return os.sched_getaffinity(0), os.sched_getaffinity(side.pid)

    wait_for(lambda: places() == ({first}, {second}))
    side.send_signal(signal.SIGSTOP)
    pipeline = spawn("sleep", "60")
    wait_for(lambda: places() == ({*both}, {*both}))
    assert os.sched_getaffinity(pipeline.pid) == {*both}
