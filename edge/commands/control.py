"""`gazed control`: a running daemon, from the command line."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from edge.core.status import Status
from edge.daemon.control_socket import ask, find_socket

POLL_S = 0.1
WRITTEN_WITHIN_S = 0.3
SAVED_WITHIN_S = 30.0
FITS = {
    "off": "unchecked",
    "checking": "unchecked, no gaze",
    "watching": "as when calibrated",
    "compensating": "compensated",
    "lost": "LOST, no gaze",
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
with_points = click.option(
    "--points",
    type=click.Choice(["5", "9"]),
    help="The marker steps through this many places. Without it, the wearer moves their head.",
)


@click.group()
@click.option(
    "--socket",
    type=click.Path(path_type=Path, readable=False),
    help="The daemon's socket or its folder, if several daemons are running.",
)
@click.pass_context
def control(context: click.Context, socket: Path | None) -> None:
    """Calibrate, recentre or query a running daemon.

    \b
    Examples:
      gazed control status
      gazed control calibrate --wearer ada
    """
    context.obj = socket


@control.command()
@as_json
@click.pass_obj
def status(place: Path | None, as_json: bool) -> None:
    """Show the stream, the cameras and the calibration."""
    now = ask(find_socket(place), "status")
    click.echo(json.dumps(now) if as_json else "\n".join(_describe(now)))


@control.command()
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Keep trying.")
@click.pass_obj
def health(place: Path | None, wait: float) -> None:
    """Fail unless eye frames are being tracked."""
    deadline_s = time.monotonic() + wait
    while True:
        try:
            now = ask(find_socket(place), "status")
            if now["healthy"]:
                click.echo(f"Healthy: {now['rate_hz']:.0f} samples a second on {now['backend']}.")
                return
            errors = [camera["error"] for camera in now["cameras"].values() if camera["error"]]
            raise OSError("; ".join(["the daemon gets no eye frames", *errors]))
        except OSError:
            if time.monotonic() >= deadline_s:
                raise
        time.sleep(2 * POLL_S)


@control.command()
@click.option("--wearer", metavar="NAME", help="Store it under this name, and switch to them.")
@with_points
@as_json
@click.pass_obj
def calibrate(place: Path | None, wearer: str | None, points: str | None, as_json: bool) -> None:
    """Calibrate while the wearer looks at the marker."""
    _follow(find_socket(place), as_json, "calibrate", wearer=wearer, points=int(points or 0))


@control.command()
@with_points
@as_json
@click.pass_obj
def validate(place: Path | None, points: str | None, as_json: bool) -> None:
    """Measure the calibration's accuracy, and change nothing."""
    _follow(find_socket(place), as_json, "validate", points=int(points or 0))


@control.command()
@as_json
@click.pass_obj
def recentre(place: Path | None, as_json: bool) -> None:
    """Correct a slip with one look at the marker or, with no scene camera, straight ahead."""
    _follow(find_socket(place), as_json, "recentre")


@control.command()
@click.pass_obj
def finish(place: Path | None) -> None:
    """End the procedure under way, and use what it has gathered."""
    ask(find_socket(place), "finish")


@control.command()
@click.pass_obj
def cancel(place: Path | None) -> None:
    """Abandon the procedure under way."""
    ask(find_socket(place), "cancel")


@control.command()
@click.argument("name")
@click.pass_obj
def wearer(place: Path | None, name: str) -> None:
    """Switch to the stored calibration of NAME."""
    ask(socket := find_socket(place), "select_wearer", wearer=name)
    now = ask(socket, "status")["calibration"]
    if now["problem"]:
        click.echo(f"Gaze has stopped: {now['problem']}.", err=True)
    elif now["wearer"] not in now["wearers"]:
        stored = ", ".join(now["wearers"]) or "none"
        click.echo(f"{name} has no calibration, so gaze has stopped. Stored: {stored}.", err=True)


@control.command()
@click.pass_obj
def restore(place: Path | None) -> None:
    """Bring back the wearer's previous calibration. Repeat it to go further back."""
    ask(socket := find_socket(place), "restore")
    click.echo(
        f"Restored the previous calibration of {ask(socket, 'status')['calibration']['wearer']}."
    )


@control.command()
@click.argument("name", required=False)
@click.pass_obj
def record(place: Path | None, name: str | None) -> None:
    """Start a recording, and print its folder. Without NAME, the date and time name it."""
    folder = ask(socket := find_socket(place), "start_recording", name=name)
    _check_written(socket, "the recording failed")
    click.echo(folder)


@control.command("stop-recording")
@click.pass_obj
def stop_recording(place: Path | None) -> None:
    """Stop the recording, and wait until it is saved."""
    socket = find_socket(place)
    recording = ask(socket, "status")["recording"]
    if not recording["error"]:
        ask(socket, "stop_recording")
        deadline_s = time.monotonic() + SAVED_WITHIN_S
        while (recording := ask(socket, "status")["recording"]).get("saving"):
            if time.monotonic() > deadline_s:
                raise OSError("the recording has stopped, but the disk has not taken its end yet")
            time.sleep(POLL_S / 5)
    if recording["error"]:
        raise OSError(f"the recording has failed: {recording['error']}")
    click.echo(f"Saved in {recording['path']}", err=True)


@control.command()
@click.argument("label")
@click.pass_obj
def annotate(place: Path | None, label: str) -> None:
    """Mark this moment in the recording and the outputs."""
    socket = find_socket(place)
    ask(socket, "annotate", time_ns=time.monotonic_ns(), content={"label": label})
    _check_written(socket, "the annotation went to the outputs, but the recording has failed")


def _check_written(socket: Path, trouble: str) -> None:
    """The daemon answers before it writes, so a full disk shows only a little later."""
    if (recording := ask(socket, "status")["recording"])["active"]:
        time.sleep(WRITTEN_WITHIN_S)
        recording = ask(socket, "status")["recording"]
    if recording["error"]:
        raise OSError(f"{trouble}: {recording['error']}")


def _follow(socket: Path, as_json: bool, procedure: str, **arguments: Any) -> None:
    """Starts a procedure and waits for its result. Ctrl-C cancels it."""
    before = ask(socket, "status")
    ask(socket, "start", procedure=procedure, **arguments)
    try:
        with tqdm(
            total=1, desc=procedure, bar_format="{l_bar}{bar}|{postfix}", disable=None
        ) as bar:
            now = ask(socket, "status")
            while running := now["calibration"]["procedure"]:
                bar.n = running["progress"]
                bar.set_postfix_str(running["advice"])
                time.sleep(POLL_S)
                now = ask(socket, "status")
    except KeyboardInterrupt:
        with suppress(ValueError):  # it has just ended
            ask(socket, "cancel")
        raise
    result = now["calibration"]["result"]
    if result is None or result == before["calibration"]["result"]:
        raise RuntimeError(f"the daemon stopped before it could {procedure}; try again")
    if as_json:
        click.echo(json.dumps(result))
    if not result["ok"]:
        raise ValueError(result["message"])
    if not as_json:
        click.echo(result["message"])


def _describe(now: Status) -> Iterator[str]:
    def row(name: str, *facts: object) -> str:
        return f"{name:<12} {', '.join(str(fact) for fact in facts if fact)}"

    latency, calibration, recording = now["latency_ms"], now["calibration"], now["recording"]
    yield row("daemon", f"process {now['pid']}", f"up {now['uptime_s']:.0f} s", now["backend"])
    yield row(
        "stream",
        f"{now['rate_hz']:.0f} Hz" if now["healthy"] else "no eye frames",
        f"{now['valid_share']:.0%} valid",
        now["reason"] and f"now {now['reason']}",
        latency and f"latency p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms",
    )
    for name, camera in now["cameras"].items():
        yield row(
            name,
            camera["source"],
            camera["size"] and "{}×{}".format(*camera["size"]),
            f"LOST: {camera['error'] or 'no frames'}"
            if camera["lost"]
            else f"{camera['rate_hz']} Hz",
            *(f"{camera[key]} {key}" for key in ("dropped", "corrupt", "reopened") if camera[key]),
        )
    if dropped := [f"{count} {place}" for place, count in now["dropped"].items() if count]:
        yield row("dropped", *dropped)
    yield row(
        "calibration",
        f"wearer {calibration['wearer']}",
        "in use" if calibration["calibrated"] else calibration["problem"] or "none",
        calibration["procedure"] and "{name} at {progress:.0%}".format(**calibration["procedure"]),
    )
    if calibration["calibrated"]:
        fit = calibration["slippage"]
        yield row(
            "fit",
            FITS["off" if fit["state"] == "watching" and not fit["remembered"] else fit["state"]],
            fit["error_deg"] and f"estimated error {fit['error_deg']:.1f}°",
            fit["message"],
        )
    for title, surface in now["surfaces"].items():
        seen, tags = len(surface["tags_seen"]), len(surface["tags"])
        yield row("surface", title, f"seen by {seen} of {tags} tags" if seen else "not seen")
    yield row(
        "recording",
        recording["path"] if recording["active"] else "off",
        recording["error"],
        recording.get("cut") and f"{recording['cut']} was cut short",
    )
    for output, failure in now["failures"].items():
        yield row(output, f"FAILED: {failure}")
    if address := now.get("console"):
        yield row("console", address)
