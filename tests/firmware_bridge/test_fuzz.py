"""Odd packets under a good checksum, and a client that meets a stranger."""

import json
import math
import random
import socketserver
import struct
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from firmware_bridge import Action, Command, GazeClient, GazeSample, NoGaze, OnSurface, wire
from firmware_bridge.channels import LATER_CHANNELS, as_json, with_values
from firmware_bridge.client_format import CLOCK_HEADER, PackedFrame, pack_sample
from firmware_bridge.clock import MAX_EXCHANGES, ClockOffset
from tests.firmware_bridge.samples import sample, varied_messages, with_crc
from tests.firmware_bridge.test_c_decoder import C99, SANITIZERS, run
from tests.spoiling import damaged, fuzz


def odd_stream(dice, commands=True):
    """All samples have one number, so each takes any channels and surfaces that went before it."""
    packets = [wire.encode(Command(Action.CALIBRATE, 1, 9))] * commands
    for message in varied_messages(4, dice.random()):
        if isinstance(message, GazeSample):
            values = {it: dice.gauss(0, 9) for it in LATER_CHANNELS if it.kind is float}
            message = replace(message, sequence=7, surfaces=(OnSurface("screen", 1, 2, True),))
            packets += wire.encode_channels(with_values(message, values))
        packets.append(wire.encode(message))
    packets += wire.encode_channels(GazeSample(7, 0, reason=NoGaze.MISFIT))
    dice.shuffle(packets)
    odd = (dice.choice([it, with_crc(damaged(it[:-2], dice))]) for it in packets)
    return b"".join(map(wire.frame, odd))


def test_python_decodes_only_samples_that_make_sense():
    def attempt(dice):
        for it in wire.StreamDecoder().feed(odd_stream(dice)):
            if isinstance(it, GazeSample):
                assert it.valid == (it.reason is None) and (it.valid or not it.surfaces)
                json.dumps(as_json(it), allow_nan=False)

    fuzz(200, attempt)


def test_c_stays_in_its_memory_and_refuses_the_same_packets(tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    stream = b"".join(odd_stream(random.Random(seed), commands=False) for seed in range(300))
    (tmp_path / "in").write_bytes(stream)
    run(tmp_path, "gcc", *C99, *SANITIZERS, "-o", "dump")
    run(tmp_path, tmp_path / "dump")
    decoder = wire.StreamDecoder()
    commands = sum(isinstance(it, Command) for it in decoder.feed(stream))
    (refused,) = struct.unpack("<I", (tmp_path / "out").read_bytes()[-4:])
    assert refused == decoder.damaged + commands > 500


def test_channels_and_surfaces_with_no_sample_take_no_memory():
    decoder = wire.StreamDecoder()
    for number in range(2000):
        ahead = sample(1, error_deg=1.0, surfaces=(OnSurface(f"s{number}", 0, 0, True),))
        assert not decoder.feed(b"".join(map(wire.frame, wire.encode_channels(ahead))))
    assert len(decoder.feed_packet(wire.encode(sample(1)))[0].surfaces) == wire.MAX_SURFACES


def test_the_clock_recovers_from_any_stamps_and_keeps_few():
    def attempt(dice):
        offset = ClockOffset()
        for now_s in range(20):
            offset.add(now_s, *dice.choices([0, -9e9, 9e9, now_s, now_s + 3], k=2), now_s + 0.01)
            assert math.isfinite(offset.offset_s + offset.error_s)
        for now_s in range(20, 40):
            offset.add(now_s, now_s + 100.005, now_s + 100.005, now_s + 0.01)
        assert offset.offset_s == pytest.approx(100, abs=0.01)

    fuzz(100, attempt)
    assert ClockOffset()._bounds.maxlen == MAX_EXCHANGES


class Stranger(socketserver.StreamRequestHandler):
    """Answers as a daemon would, and then spoils the answer as its server says."""

    wbufsize, disable_nagle_algorithm = -1, True

    def handle(self):
        with suppress(OSError):
            while request := b"".join(iter(lambda: self.rfile.readline().strip(), b"")):
                body = b"{}"
                if b"samples" in request:
                    body = pack_sample(sample(1))
                elif b"frames" in request:
                    body = PackedFrame(1, 1, 1, 8, 8, pack_sample(sample(1)), b"jpeg").packed()
                stamps, body = self.server.spoil(b"1000,2000", body)
                head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n{CLOCK_HEADER}: "
                self.wfile.write(self.server.whole or head.encode() + stamps + b"\r\n\r\n" + body)
                self.wfile.flush()


@pytest.fixture
def stranger():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Stranger) as server:
        server.daemon_threads, server.whole, server.spoil = True, None, lambda *parts: parts
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_client_names_an_answer_that_is_not_a_daemons(stranger):
    client = GazeClient(stranger.address)

    def attempt(dice):
        stranger.spoil = dice.choice(
            [
                lambda stamps, body: (stamps, damaged(body, dice)),
                lambda stamps, body: (damaged(stamps, dice).translate(None, b"\r\n"), body),
            ]
        )
        try:
            dice.choice([client.status, client.frames(timeout_s=0.05).__next__])()
            next(client.samples(timeout_s=0.05))
        except ValueError as error:
            assert "gazed" in str(error) or "the headset sent" in str(error)
        except StopIteration:
            pass

    fuzz(60, attempt)
    with pytest.raises(ValueError, match="not a time"):
        client.annotate("go", time_s=math.inf)


@pytest.mark.parametrize(
    "headers",
    [
        b"Content-Type: multipart/x-mixed-replace",
        b"Content-Length: 99999999999",
        b"Content-Length: 0",
    ],
    ids=["a camera", "endless", "any web server"],
)
def test_the_client_refuses_another_kind_of_server_at_once(stranger, headers):
    stranger.whole = b"HTTP/1.1 200 OK\r\n" + headers + b"\r\n\r\n"
    with pytest.raises(ValueError, match="does not answer as this gazed does"):
        GazeClient(stranger.address)
