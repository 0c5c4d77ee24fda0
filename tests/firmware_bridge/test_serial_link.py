import os
import select
import time
from contextlib import closing

import pytest
import serial

from firmware_bridge import (
    Action,
    Command,
    GazeReader,
    GazeSample,
    Outcome,
    Reply,
    serial_link,
    wire,
)
from firmware_bridge.serial_link import SerialSender
from tests.firmware_bridge.samples import framed, open_pty, sample

REPLY = Reply(Action.STATUS, 7, Outcome.SUCCEEDED)


@pytest.fixture
def pty():
    near, far, name = open_pty()
    yield near, name
    os.close(near)
    os.close(far)


@pytest.fixture
def sender(pty):
    sender = SerialSender(pty[1])
    yield sender
    sender.close()


def drain(descriptor, decoder=None):
    decoder, messages = decoder or wire.StreamDecoder(), []
    while select.select([descriptor], [], [], 0.2)[0]:
        messages += decoder.feed(os.read(descriptor, 65536))
    return messages


def fill(sender):
    """Returns the next sequence number."""
    sequence = 0
    while sender.dropped < 500:
        sender.send(wire.encode(sample(sequence)))
        sequence += 1
    return sequence


def test_a_slow_line_is_refused_with_the_rate_needed():
    with pytest.raises(ValueError, match=r"need 110000; set the baud rate to 115200"):
        SerialSender("unused", baud=57_600, rate_hz=200)


@pytest.mark.parametrize("name", ["file", ".", "file/below", "/dev/null"])
def test_what_is_no_serial_port_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"no serial port .* name a port such as"):
        SerialSender(tmp_path / name)


@pytest.mark.parametrize(("has_port", "remedy"), [(False, "ch341 driver"), (True, "the cable")])
def test_an_adapter_without_its_driver_is_named(tmp_path, monkeypatch, has_port, remedy):
    interface = tmp_path / "1-2/1-2:1.0"
    (interface / ("ttyUSB0" if has_port else "power")).mkdir(parents=True)
    (interface / "bInterfaceClass").write_text("ff\n")
    (interface.parent / "idVendor").write_text("1a86\n")
    monkeypatch.setattr(serial_link, "USB_DEVICES", tmp_path)
    with closing(SerialSender(tmp_path / "absent")) as sender:
        assert "absent: No such file" in sender.problem and remedy in sender.problem


def test_a_full_buffer_drops_whole_samples_and_keeps_replies(pty, sender, monkeypatch):
    monkeypatch.setattr(serial_link, "STALE_S", 60)
    sequence, decoder = fill(sender), wire.StreamDecoder()
    sender.reply(REPLY)
    messages = drain(pty[0], decoder)
    sender.send(wire.encode(sample(sequence)))
    messages += drain(pty[0], decoder)
    assert messages[-2:] == [REPLY, sample(sequence)]
    assert len(messages) - 1 == sequence + 1 - sender.dropped
    assert decoder.damaged == 0


def test_a_long_stall_discards_the_backlog(pty, sender, monkeypatch):
    monkeypatch.setattr(serial_link, "STALE_S", 60)
    sequence, dropped = fill(sender), sender.dropped
    monkeypatch.setattr(serial_link, "STALE_S", 0)
    while sender.dropped == dropped:
        sender.send(wire.encode(sample(sequence)))
    sender.send(wire.encode(sample(sequence + 1)))
    messages = drain(pty[0])
    assert messages[-1] == sample(sequence + 1)
    assert len(messages) < 90  # a pty's far end keeps 4 kB that no flush reaches


def test_a_busy_driver_is_given_a_few_samples_but_no_backlog(pty, sender, monkeypatch):
    monkeypatch.setattr(serial_link, "STALE_S", 60)
    monkeypatch.setattr(serial.Serial, "out_waiting", 1280)  # as a ttyACM says; a pty says 0
    for sequence in range(10):
        sender.send(wire.encode(sample(sequence)))
    monkeypatch.setattr(serial.Serial, "out_waiting", 55)
    sender.send(wire.encode(sample(10)))
    assert (drain(pty[0]), sender.dropped) == ([*map(sample, (0, 1, 2, 10))], 7)


def test_a_vanished_port_is_reopened(tmp_path):
    descriptors = len(os.listdir("/proc/self/fd"))
    link = tmp_path / "port"
    near, far, name = open_pty()
    link.symlink_to(name)
    sender = SerialSender(link)
    link.unlink()
    os.close(near), os.close(far)
    sender.send(wire.encode(sample(0)))
    assert (sender.connected, sender.dropped, sender.poll()) == (False, 1, [])
    assert str(link) in sender.problem

    near, far, name = open_pty()
    link.symlink_to(name)
    while not sender.connected:
        time.sleep(0.02)
    sender.send(wire.encode(sample(1)))
    assert (drain(near), sender.problem) == ([sample(1)], None)
    sender.close()
    os.close(near), os.close(far)
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_commands_are_picked_out_of_log_text_and_echoes(pty, sender):
    assert sender.poll() == []
    command = Command(Action.CALIBRATE, 3, 9)
    os.write(pty[0], b"booting\r\n\0" + framed(sample(1)) + framed(command))
    while not (commands := sender.poll()):
        time.sleep(0.01)
    assert commands == [command]


def test_a_reader_resynchronises_counts_and_asks(pty):
    with GazeReader.serial(pty[1], timeout_s=0.5) as reader:
        spoilt = framed(sample(2))[:20] + framed(sample(3))
        os.write(pty[0], framed(sample(1)) + spoilt + framed(REPLY) + framed(sample(4)))
        assert list(reader) == [sample(1), sample(4)]
        assert (reader.lost, reader.damaged, list(reader.replies)) == (2, 1, [REPLY])
        reader.send(Command(Action.RECENTRE))
    assert drain(pty[0]) == [Command(Action.RECENTRE)]


def test_a_reader_says_when_its_port_has_gone():
    near, far, name = open_pty()
    with GazeReader.serial(name) as reader:
        os.write(near, framed(sample(1)))
        assert isinstance(next(reader), GazeSample)
        os.close(near), os.close(far)
        with pytest.raises(OSError, match="has gone"):
            next(reader)
