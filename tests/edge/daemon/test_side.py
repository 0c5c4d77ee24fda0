"""The side process's loop and its supervisor, each without the other."""

import json
import os
import socket
import sys
import time
from contextlib import ExitStack, closing

import pytest

from edge.calibrating.keeper import Keeper
from edge.daemon.fast import supervisor
from edge.daemon.link import Link
from edge.daemon.messages import Briefing, Recording, Report
from edge.daemon.settings import Settings
from edge.daemon.side.loop import TURN_S, SideLoop
from edge.daemon.side.monitor import Monitor
from firmware_bridge.sample import GazeSample, NoGaze


@pytest.fixture
def briefing(tmp_path):
    tables = {"cameras": {"right": {"source": "sim:"}}, "recording": {"folder": tmp_path}}
    return Briefing(
        settings=Settings(**tables),
        pid=os.getpid(),
        started_ns=0,
        models={},
        recording=Recording(False),
        report=Report("onnxruntime:int8, while the GPU is prepared"),
    )


@pytest.fixture
def handle(briefing):
    """Runs the loop over some messages. Its `board` is the shared one."""
    near, far = Link.create()
    with ExitStack() as stack, closing(near), far:
        loop = SideLoop(briefing, Link(far, near.memory_fd), None, stack)

        def handle(*messages):
            for message in messages:
                near.send(message)
            near.hang_up()
            loop.run()
            return loop.control

        handle.board = near.board
        yield handle


def test_slow_work_on_a_backlog_does_not_look_like_a_stall(handle, monkeypatch):
    beats = []

    def slowly(*_):
        beats.append(handle.board.heartbeat)
        time.sleep(TURN_S)

    monkeypatch.setattr(Monitor, "on_sample", slowly)
    handle(*(GazeSample(number, number, reason=NoGaze.CLOSED) for number in range(3)))
    assert beats == [1, 2, 3]


def test_a_recording_names_the_back_end_that_runs_as_it_starts(handle):
    control = handle(Report("tensorrt:fp16"))
    info = control.start_recording() / "recording.json"
    control.recorder.close()
    assert json.loads(info.read_text())["backend"] == "tensorrt:fp16"


def test_a_process_that_never_reads_a_long_briefing_is_ended(briefing, monkeypatch):
    hung = [sys.executable, "-c", "import time; time.sleep(60)"]
    monkeypatch.setattr(supervisor, "python_command", lambda *_: hung)
    briefing.remembered["long"] = "x" * 2**20
    with socket.socket(socket.AF_UNIX) as listener:
        side = supervisor.SideProcess(briefing, Keeper("headset", {}), listener)
        with closing(side):
            side.hang_up(promptly=True)
            assert side.ended(20)
