"""gazed.h against the Python encoder and decoder, on this machine and on emulated Cortex-M."""

import io
import random
import shutil
import struct
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

import firmware_bridge
from firmware_bridge import (
    Action,
    Command,
    EyeSample,
    EyeState,
    GazeSample,
    NoGaze,
    OnSurface,
    Outcome,
    Reply,
    wire,
)
from firmware_bridge.channels import CHANNELS, LATER_CHANNELS, with_values
from tests.firmware_bridge.samples import framed, sample, varied_messages, with_crc

CHANNEL_OF = {(channel.code, channel.eye): channel for channel in LATER_CHANNELS}
REASON = next(channel for channel in CHANNELS if channel.name == "reason")
SOURCES = Path(__file__).with_name("c")
STRICT = ["-Wall", "-Wextra", "-Werror", f"-I{Path(firmware_bridge.__file__).parent}"]
C99 = [*STRICT, "-std=c99", "-pedantic", "-Wconversion", "-Wdouble-promotion", SOURCES / "dump.c"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
BARE_METAL = ["-Os", "-mthumb", "-ffreestanding", "-nostdlib", "-lgcc", "-Wl,-e,reset"]
MEMORY = "-Wl,--section-start=.vectors=0,-Ttext=0x100,-Tdata=0x20000000,-Tbss=0x20000100"


def run(folder, program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    options = {"cwd": folder, "capture_output": True} | options
    result = subprocess.run([program, *arguments], timeout=120, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result


def damaged_stream(count):
    """Whole packets among every kind of damage, some of it under a good CRC."""
    rng, stream = random.Random(1), b""
    for message in varied_messages(count):
        whole, cut = framed(message), rng.randrange(1, 11)
        body = wire.encode(message)[:-2]
        if isinstance(message, GazeSample):
            values = {
                it: rng.gauss(0, 50)
                for it in LATER_CHANNELS
                if it.kind is float and rng.random() < 0.5
            }
            for packet in wire.encode_channels(with_values(message, values)):
                later = with_crc(packet[:5] + b"\xfd\0\0\x80\x3f\x06" + b"\xff" * 4)
                stream += wire.frame(rng.choice([packet, packet, later, with_crc(packet[:-3])]))
            spot = OnSurface(rng.choice(["a", "screen"]), rng.random(), -5, rng.random() < 0.5, cut)
            packet = wire.encode_channels(replace(message, surfaces=(spot,)))[-1]
            endless = with_crc(packet[:5] + b"\xff" * 4 + packet[9:-2])
            stream += wire.frame(rng.choice([packet, packet, endless, with_crc(packet[: 7 + cut])]))
        stream += rng.choice(
            [
                *[whole] * 8,
                whole[:-cut],
                whole[cut:],
                whole[:cut] + rng.randbytes(1) + whole[cut + 1 :],
                rng.randbytes(rng.randrange(300)),
                b"\x01" * rng.randrange(125, 135) + b"\0\0",
                wire.frame(with_crc(body[: rng.randrange(9)])),
                wire.frame(with_crc(b"\x21" + body[1:])),
                wire.frame(with_crc(b"\x11" + rng.randbytes(27) + b"\x07" + bytes(22))),
                wire.frame(with_crc(b"\x11" + b"\xff" * 27 + bytes(23))),
                wire.frame(
                    with_crc(b"\x13\x01\x00\x03" + bytes(5) + b"x" * rng.randrange(115, 120))
                ),
            ]
        )
    return stream


def read_dump(path):
    file = io.BytesIO(path.read_bytes())

    def take(layout):
        return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

    def fraction(value):
        assert value * 255 == pytest.approx(round(value * 255), abs=1e-4)
        return round(value * 255) / 255

    def eye():
        state, has_centre, has_ellipse, *numbers, confidence = take("3I6f")
        present = [has_centre] * 2 + [has_ellipse] * 3
        numbers = [number if has else None for number, has in zip(numbers, present, strict=True)]
        return (
            EyeSample(list(EyeState)[state - 1], *numbers, fraction(confidence)) if state else None
        )

    def text():
        return b"".join(iter(lambda: file.read(1), b"\0")).decode()

    messages, spots = [], {}
    while kind := take("I")[0]:
        if kind == wire.SAMPLE:
            sequence, capture_ns, latency_us, scene, valid, reason, lost, *gaze = take("Iq5I3f")
            cameras = [
                name for bit, name in enumerate(["left", "right", "scene"]) if lost >> bit & 1
            ]
            head = sequence, capture_ns, latency_us * 1000, None if scene == 2**32 - 1 else scene
            middle = *(gaze[:2] if valid else (None, None)), fraction(gaze[2])
            tail = [None, *NoGaze][reason], eye(), eye(), tuple(cameras)
            values = {}
            while code := take("I")[0]:
                whose, value = take("If")
                if code == 5:
                    values[REASON] = [None, *NoGaze][int(value)]
                else:
                    values[CHANNEL_OF[code, (None, "left", "right")[whose]]] = value
            surfaces, spots = tuple(spots.get(sequence, ()) if valid else ()), {}
            whole = GazeSample(*head, *middle, *tail, surfaces=surfaces)
            messages.append(with_values(whole, values))
        elif kind == wire.SURFACE:
            sequence, *numbers = take("I2f2I")
            spots[sequence] = [OnSurface(text(), *numbers)]
        else:
            action, request, outcome, *flags, accuracy, command = take("6If9s")
            assert command == b"\0" + framed(Command(Action(action), request, 9 * flags[1]))
            accuracy = accuracy if accuracy == accuracy else None
            messages.append(
                Reply(Action(action), request, Outcome(outcome), *flags, accuracy, text())
            )
    return messages, *take("2I")


def check_against_python(folder, count, *command):
    stream, decoder = damaged_stream(count), wire.StreamDecoder()
    (folder / "in").write_bytes(stream)
    run(folder, *command, stdin=subprocess.DEVNULL)
    expected = decoder.feed(stream)
    sequences = [message.sequence for message in expected if isinstance(message, GazeSample)]
    lost = sum((later - earlier - 1) % 2**32 for earlier, later in pairwise(sequences))
    assert len(expected) > count / 4 and decoder.damaged > count / 4
    assert read_dump(folder / "out") == (expected, lost, decoder.damaged)


def test_on_this_machine_under_sanitizers(tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # it needs ptrace, and nothing allocates
    run(tmp_path, "gcc", *C99, *SANITIZERS, "-o", "dump")
    check_against_python(tmp_path, 4000, tmp_path / "dump")


@pytest.mark.parametrize(("cpu", "board"), [("cortex-m0", "microbit"), ("cortex-m4", "mps2-an386")])
def test_on_cortex_m(tmp_path, cpu, board):
    run(tmp_path, "arm-none-eabi-gcc", f"-mcpu={cpu}", *C99, *BARE_METAL, MEMORY, "-o", "dump")
    qemu = ["qemu-system-arm", "-M", board, "-display", "none", "-nic", "none", "-semihosting"]
    check_against_python(tmp_path, 300, *qemu, "-kernel", "dump")


@pytest.mark.parametrize(
    ("latest", "led", "action"),
    [
        (sample(1), b"1110", Action.RECENTRE),
        (sample(1, gaze_x=900.0), b"0000", Action.RECENTRE),
        (GazeSample(1, 1, reason=NoGaze.UNCALIBRATED), b"0000", Action.CALIBRATE),
    ],
)
def test_the_arduino_example(tmp_path, latest, led, action):
    run(tmp_path, "g++", *STRICT, SOURCES / "board.cpp", "-o", "sketch")
    result = run(tmp_path, tmp_path / "sketch", input=framed(latest))
    assert result.stderr == led
    assert wire.StreamDecoder().feed(result.stdout) == [Command(action, 1)]
