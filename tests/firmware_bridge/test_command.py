import json
import os
import socket
import subprocess
import sys
import time
from itertools import count

import pytest

from firmware_bridge import EyeSample, EyeState, GazeSample, NoGaze, wire
from firmware_bridge.udp import UdpSender
from tests.firmware_bridge.samples import open_pty

LISTEN = [sys.executable, "-X", "importtime", "-m", "edge", "listen", "--count", "2"]


def listen(tmp_path, send, *arguments):
    with (tmp_path / "imports").open("w") as imports:
        process = subprocess.Popen([*LISTEN, *arguments], stdout=subprocess.PIPE, stderr=imports)
    for sequence in count():
        if process.poll() is not None:
            break
        closed = EyeSample(EyeState.CLOSED)
        send(wire.encode(GazeSample(sequence, sequence, reason=NoGaze.CLOSED, right=closed)))
        time.sleep(0.02)
    assert process.returncode == 0
    return [json.loads(line) for line in process.communicate()[0].splitlines()]


def test_udp_samples_become_json_without_numpy_or_opencv(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    sender = UdpSender([f"127.0.0.1:{port}"])
    first, second = listen(tmp_path, sender.send, "--udp", str(port))
    sender.close()
    assert second["sequence"] == first["sequence"] + 1 == second["capture_ns"]
    assert (first["valid"], first["gaze_x"], first["reason"]) == (False, None, "closed")
    assert (first["left"], first["right"]["state"]) == (None, "closed")
    imports = (tmp_path / "imports").read_text()
    assert "numpy" not in imports and "cv2" not in imports


def test_serial_samples_become_json(tmp_path):
    near, far, name = open_pty()
    lines = listen(tmp_path, lambda packet: os.write(near, wire.frame(packet)), "--serial", name)
    os.close(near), os.close(far)
    assert [line["reason"] for line in lines] == ["closed", "closed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --udp"),
        (["--udp", "70000"], "bad UDP port"),
        (["--udp", "port"], "bad address"),
        (["--serial", "/dev/absent"], "No such file"),
    ],
)
def test_bad_arguments_are_explained(gazed, arguments, message):
    assert message in gazed("listen", *arguments, fails=True).stderr
