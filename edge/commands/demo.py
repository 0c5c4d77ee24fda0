"""`gazed demo`."""

import json
import math
import signal
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from edge.commands.terminal import TerminalView
from edge.daemon.control_socket import ask
from edge.demo import SILENCE_S, calibrate_virtual_wearer, running_daemon, score, stream_of
from edge.files.folders import runtime_folder
from edge.simulator.headset import VirtualHeadset
from firmware_bridge import GazeReader
from firmware_bridge.udp import parse_address

SECONDS = 6.0
MOST_SAMPLES = 100_000  # that are scored; half an hour's worth


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help=f"How long to stream.  [default: {SECONDS:.0f}; with --console, until Ctrl-C]",
)
@click.option("--udp", metavar="HOST:PORT", help="Also send the gaze here.")
@click.option("--serial", metavar="DEVICE", help="Also send the gaze to this port.")
@click.option(
    "--console", type=click.IntRange(0, 65535), metavar="PORT", help="Serve the web page."
)
@click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")
def demo(
    seconds: float | None, udp: str | None, serial: str | None, console: int | None, as_json: bool
) -> None:
    """Calibrate a virtual headset, run the daemon on it, and score the stream against the truth.

    \b
    Examples:
      gazed demo
      gazed demo --console 8080
    """
    if udp:
        parse_address(udp)
    seconds = seconds or (SECONDS if console is None else math.inf)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="gazed-demo-")))
        say = partial(click.echo, err=as_json)
        say("Calibrating: a virtual wearer looks at a marker and moves their head.")
        eye_hz = calibrate_virtual_wearer(folder)

        # With the console open, the wearer keeps to the marker, so that you can calibrate again.
        task = "explore" if console is None else "sweep"
        source = f"sim:task={task},blink_s=2.5,eye_hz={eye_hz},scene_hz={eye_hz // 2}"
        reader = stack.enter_context(GazeReader.udp(0, host="127.0.0.1"))
        options: list[tuple[str, Any]] = [("eye", source), ("eye", source), ("scene", source)]
        options += [("udp", f"127.0.0.1:{reader.port}"), ("udp", udp), ("serial", serial)]
        options += [("console", console)]
        options += [("seconds", seconds + 2 * SILENCE_S)]  # it ends even if this process is killed
        daemon = stack.enter_context(running_daemon(folder, options))
        stream = stream_of(reader, daemon, folder / "log")
        samples = [next(sample for sample in stream if sample.valid)]

        status = ask(runtime_folder() / f"{daemon.pid}.sock", "status")
        if failures := status["failures"]:  # the daemon would wait for a port that is absent
            raise OSError("; ".join(failures.values()))
        say(f"Streaming from the daemon over UDP, on {status['backend']}.")
        if status["console"]:
            say(f"Open {status['console']} to watch it. Ctrl-C ends the demo.")
        headset, view = VirtualHeadset(source), TerminalView()
        with suppress(KeyboardInterrupt):
            for sample in stream:
                if len(samples) < MOST_SAMPLES:
                    samples.append(sample)
                if not as_json:
                    view.show(sample, headset.truth(headset.time_s(sample.capture_ns)).gaze_px)
                if sample.capture_ns - samples[0].capture_ns >= seconds * 1e9:
                    break

    result = score(samples, headset)
    click.echo(json.dumps(result) if as_json else _summary(result, offer_console=console is None))


def _summary(result: dict[str, Any], offer_console: bool) -> str:
    latency = result["latency_ms"]
    lines = [
        "",
        f"Accuracy  {result['accuracy_deg']:.2f} degrees, the mean error against the true gaze",
        f"Latency   {latency['p50']:.1f} ms from exposure to wire (p99 {latency['p99']:.1f} ms), "
        "drawing the eyes included",
        f"Samples   {result['samples']}, {result['valid_samples']} of them with gaze",
        f"Blinks    {result['blinks']}",
    ]
    if offer_console:
        lines += ["", "To see the eyes and the scene in a browser: gazed demo --console 8080"]
    return "\n".join(lines)
