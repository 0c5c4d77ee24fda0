import socket

import pytest

from firmware_bridge import Action, Command, GazeReader, OnSurface, wire
from firmware_bridge.udp import UdpSender, parse_address
from tests.firmware_bridge.samples import sample


def listener():
    return GazeReader.udp(0, "127.0.0.1", timeout_s=0.2)


def received(packets):
    with listener() as reader:
        sender = UdpSender([f"127.0.0.1:{reader.port}"])
        for packet in packets:
            sender.send(packet)
        sender.close()
        return [each.sequence for each in reader], reader


def test_polling_gets_a_waiting_sample_past_the_packets_ahead_of_it():
    sent = sample(1, surfaces=(OnSurface("screen", 1, 2, True),))
    with listener() as reader:
        sender = UdpSender([f"127.0.0.1:{reader.port}"])
        for packet in (*wire.encode_channels(sent), wire.encode(sent)):
            sender.send(packet)
        sender.close()
        assert [reader.read(0), reader.read(0)] == [sent, None]


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("localhost:1", ("localhost", 1)),
        (" 10.0.0.2:5005 ", ("10.0.0.2", 5005)),
        ("[::1]:9", ("::1", 9)),
    ],
)
def test_addresses(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize(
    "text",
    ["", "5005", "host", "host:", ":5005", "host:0", "host:65536", "host:x", "::1:5", "udp://a:1"],
)
def test_bad_addresses_show_the_form(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        parse_address(text)


def test_a_name_that_cannot_exist_is_refused():
    with pytest.raises(OSError, match="cannot find the host"):
        UdpSender(["a..b:5005"])


def test_each_destination_gets_each_sample_once_though_one_has_closed():
    with listener() as first, listener() as second, listener() as gone:
        ports = [gone.port, first.port, second.port, first.port]
        gone.close()
        sender = UdpSender(f"127.0.0.1:{port}" for port in ports)
        for sequence in range(3):
            sender.send(wire.encode(sample(sequence)))
        sender.close()
        assert list(first) == list(second) == [sample(0), sample(1), sample(2)]


def test_gaps_and_stray_datagrams_are_counted():
    packets = [wire.encode(sample(1)), b"", b"hello" * 9000, wire.encode(sample(5))]
    sequences, reader = received(packets)
    assert (sequences, reader.lost, reader.damaged) == ([1, 5], 3, 2)


def test_overtaken_and_repeated_datagrams_are_dropped():
    sequences, reader = received(wire.encode(sample(n)) for n in (1, 3, 2, 3, 4))
    assert (sequences, reader.lost) == ([1, 3, 4], 1)


def test_a_wrap_or_a_restart_is_no_loss():
    numbers = [2**32 - 1, 2**32, 2**32 + 1, 0, 1]
    samples = [sample(number, capture_ns=index) for index, number in enumerate(numbers)]
    sequences, reader = received(map(wire.encode, samples))
    assert (sequences, reader.lost) == ([2**32 - 1, 0, 1, 0, 1], 0)


def test_a_taken_port_is_named():
    with socket.socket(type=socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match="already in use; choose another"):
            GazeReader.udp(holder.getsockname()[1], "127.0.0.1")


def test_commands_need_a_serial_line():
    with listener() as reader, pytest.raises(ValueError, match="serial only"):
        reader.send(Command(Action.STATUS))
