"""`gazed listen`."""

import json

import click

from firmware_bridge.channels import as_json
from firmware_bridge.reader import GazeReader
from firmware_bridge.serial_link import DEFAULT_BAUD
from firmware_bridge.udp import parse_address

PATIENCE_S = 3.0


@click.command(epilog="Example: gazed listen --udp 5005 --count 100")
@click.option("--udp", metavar="PORT", help="UDP port; HOST:PORT listens on one interface only.")
@click.option("--serial", "device", metavar="DEVICE", help="Serial port, such as /dev/ttyUSB0.")
@click.option("--baud", type=click.IntRange(min=1), default=DEFAULT_BAUD, show_default=True)
@click.option("--count", type=click.IntRange(min=1), help="Stop after this many samples.")
def listen(udp: str | None, device: str | None, baud: int, count: int | None) -> None:
    """Print a gaze stream, one JSON object a line."""
    if udp and not device:
        host, port = ("", udp) if udp.isdecimal() and udp.strip("0") else parse_address(udp)
        reader = GazeReader.udp(int(port), host)
        hint = f"is gazed running with --udp THIS_HOST:{port}?"
    elif device and not udp:
        reader = GazeReader.serial(device, baud)
        hint = f"is gazed running with --serial at the other end, at {baud} baud?"
    else:
        raise click.UsageError("give either --udp PORT or --serial DEVICE")

    with reader:
        try:
            print_samples(reader, count, hint)
        finally:
            if reader.lost or reader.damaged:
                click.echo(f"Lost samples: {reader.lost}. Bad packets: {reader.damaged}.", err=True)


def print_samples(reader: GazeReader, count: int | None, hint: str) -> None:
    printed = 0
    while printed != count:
        sample = reader.read(PATIENCE_S)
        if sample is None:
            problem = f"Received {reader.last_problem}. " if reader.damaged else ""
            click.echo(f"{problem}Waiting for samples: {hint}", err=True)
            sample = next(reader)
        click.echo(json.dumps(as_json(sample)))
        printed += 1
