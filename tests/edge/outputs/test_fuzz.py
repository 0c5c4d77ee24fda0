"""Odd requests by Pupil's API and the serial line. Each is answered, and the daemon carries on."""

import os
import random
from contextlib import closing

import msgpack
import pytest

from firmware_bridge import Command, Reply, wire
from tests.edge.daemon.conftest import Line, wait_for
from tests.edge.recording.running import calibration_file, running_daemon
from tests.firmware_bridge.samples import with_crc
from tests.spoiling import damaged, fuzz, spoilt

zmq = pytest.importorskip("zmq")
WORDS = [b"T 1e9", b"T 1e308", b"T -1e308", b"T 0", b"t", b"R walk", b"r", b"C", b"c", b"SUB_PORT"]


def sound_messages(now_s):
    eyes = {"translation_eye0": [31, 0, 0], "translation_eye1": [-31, 0, 0]}
    references = [{"timestamp": now_s, "mm_pos": [0, 50, 1000]}]
    notifications = {
        "calibration.should_start": eyes,
        "recentring.should_start": eyes,
        "calibration.add_ref_data": {"ref_data": references},
        "validation.add_ref_data": {"ref_data": references},
        "calibration.should_stop": {},
        "recording.should_start": {"session_name": "walk"},
        "recording.should_stop": {},
        "frame_publishing.set_format": {"format": "gray"},
        "start_plugin": {"name": "Frame_Publisher", "args": {"format": "bgr"}},
    }
    note = {"label": "go", "timestamp": now_s, "duration": 1, "own": [1]}
    return [(f"notify.{it}", {"subject": it, **more}) for it, more in notifications.items()] + [
        ("annotation", note)
    ] * 3


def test_odd_requests(tmp_path):
    line = Line(tmp_path / "line")
    inputs = "--eye", "sim:eye_hz=20", "--calibration", calibration_file(tmp_path)
    outputs = "--pupil-api", 0, "--serial", line.path, "--record", tmp_path / "out"
    with closing(line), running_daemon(*inputs, *outputs) as daemon:
        ask_by_pupils_api(daemon.ask("status")["pupil_api"])
        ask_by_serial(line)
        status = daemon.ask("status")
        assert not (status["side_restarts"] or status["failures"] or status["recording"]["error"])
        assert "failed, and will be opened again" not in daemon.log


def ask_by_pupils_api(port):
    context = zmq.Context()
    requests, topics = context.socket(zmq.REQ), context.socket(zmq.SUB)
    requests.rcvtimeo = 60_000
    requests.connect(f"tcp://127.0.0.1:{port}")

    def ask(*frames):
        requests.send_multipart(frames)
        reply = requests.recv_string()
        assert not reply.startswith("Failed"), (frames, reply)
        return reply

    def attempt(dice):
        if dice.random() < 0.1:
            word = dice.choice(WORDS)
            ask(dice.choice([word, damaged(word, dice)]))
            return
        topic, datum = dice.choice(sound_messages(float(ask(b"t"))))
        sound = msgpack.packb(datum)
        odd = [msgpack.packb(spoilt(datum, dice))] * 4 + [sound, damaged(sound, dice)]
        ask(topic.encode(), dice.choice(odd))

    try:
        topics.connect(f"tcp://127.0.0.1:{ask(b'SUB_PORT')}")
        topics.subscribe(b"")
        fuzz(500, attempt)
    finally:
        context.destroy(linger=0)


def ask_by_serial(line):
    """In bursts, among noise. Only those that are whole commands are owed an answer."""
    dice, decoder, answered = random.Random(0), wire.StreamDecoder(), set()

    def all_answered():
        replies = (it for it in decoder.feed(line.read()) if isinstance(it, Reply))
        answered.update(it.request for it in replies)
        return owed <= answered

    owed = set()
    for request in range(200):
        body = bytes([0x12, dice.randrange(8), request, dice.choice([0, 0, 5, 9, 7, 255])])
        stream = b"\0" + wire.frame(with_crc(dice.choice([body, body, damaged(body, dice)])))
        owed |= {it.request for it in wire.StreamDecoder().feed(stream) if isinstance(it, Command)}
        os.write(line.far, dice.randbytes(dice.randrange(20)) + stream)
        if request % 20 == 19:
            wait_for(all_answered, "the replies")
    assert len(owed) > 80
