"""The daemon's latency from frame to wire, alone and under load: python -m benchmarks.daemon

Two 400×400 eyes at 200 Hz and a 720p scene at 30 Hz reach a real `gazed run` as MJPEG over
loopback. A sample's latency runs from just before the first eye's JPEG is sent to the kernel's
stamp on its datagram, so it includes decoding both eyes and the serial write. One case has two
192×192 eyes at 500 Hz instead.

Then they are played from files. Each frame is decoded before it is due, so its latency starts
where Detector2D's time does.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

from benchmarks import daemon_rig as rig
from benchmarks.daemon_load import LOADS, LSL_ON_LOOPBACK
from benchmarks.daemon_stage import EYE_HZ, SCENE_HZ, Stage
from benchmarks.table import format_table
from calibration.lens import Lens
from edge.calibrating.files import save_calibration
from edge.calibrating.surfaces import SurfaceStore
from edge.files.images import decode_jpeg, jpeg_size
from edge.recording.matroska import MatroskaWriter
from edge.simulator.headset import VirtualHeadset
from edge.simulator.screen import SCREEN
from firmware_bridge import GazeReader

EYE_PX = 400
LOOP_S = 5
SETTLE_S = 1.5
FAST, FAST_PX, FAST_HZ = "UDP, 192×192 at 500 Hz", 192, 500
FILES = "serial and UDP, from files"
# Name: whether serial is on, the load, and the case that it is compared with.
CASES = {
    "UDP": (False, None, None),
    "serial and UDP": (True, None, None),
    "console, calibrating": (True, "console", "serial and UDP"),
    "everything, flooded": (True, "everything", "UDP"),
    "screen, client and VR": (False, "applications", "UDP"),
    FAST: (False, None, None),
}


@contextmanager
def _loaded(daemon: rig.Daemon, load: str | None) -> Iterator[dict[str, Any]]:
    """Yields a dictionary, which gets the clients' counts of what they did."""
    done: dict[str, Any] = {}
    if load is None:
        yield done
        return
    command = [sys.executable, "-m", "benchmarks.daemon_load", load, str(daemon.socket)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as clients:
        yield done
        done |= json.loads(clients.communicate()[0])


def _sources(folder: Path, right: object, left: object, scene: object) -> list[object]:
    return ["--config", folder / "settings.toml", "--eye", right, "--eye", left, "--scene", scene]


def _video(folder: Path, name: str, jpegs: list[bytes], seconds: float) -> Path:
    rate_hz = SCENE_HZ if name == "scene" else EYE_HZ
    with (path := folder / f"{name}.mkv").open("wb") as file:
        writer = MatroskaWriter(file, *jpeg_size(jpegs[0]))
        for index in range(round(seconds * rate_hz)):
            writer.add(jpegs[index % len(jpegs)], index * 10**9 // rate_hz)
        writer.flush()
    return path


def measure_files(jpegs: dict[str, list[bytes]], folder: Path, seconds: float) -> dict:
    videos = [_video(folder, name, each, seconds + 2 * SETTLE_S) for name, each in jpegs.items()]
    with ExitStack() as stack:
        stage = Stage({}, stack)
        arguments = [*_sources(folder, *videos), *stage.to_udp, *stage.to_serial]
        daemon = stack.enter_context(closing(rig.Daemon(*arguments)))
        daemon.ask("status")
        stage.watch(SETTLE_S)
        return {**stage.watch(seconds), **daemon.usage(), "load": {}, "p99_ratio": None}


def measure(case: str, jpegs: dict[str, list[bytes]], folder: Path, seconds: float) -> dict:
    serial, load, _ = CASES[case]
    if load == "applications":
        jpegs = _jpegs(VirtualHeadset("sim:blink_s=3,task=read"))
    elif case == FAST:
        jpegs = _jpegs(rig.HEADSET, FAST_PX, FAST_HZ)
    with ExitStack() as stack:
        stage = Stage(jpegs, stack, FAST_HZ if case == FAST else EYE_HZ)
        right, left, scene = (camera.url for camera in stage.cameras.values())
        arguments = [*_sources(folder, right, left, scene), *stage.to_udp]
        arguments += stage.to_serial if serial else []
        arguments += ["--console", 0] if load else []
        if load == "everything":
            arguments += ["--record", folder / "recordings", "--pupil-api", 0, "--lsl"]
        if load == "applications":
            vrchat = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            vrchat.bind(("127.0.0.1", 0))
            arguments += ["--osc", "{}:{}".format(*vrchat.getsockname()), "--pupil-api", 0]
            arguments += ["--surfaces", folder / "screen.json"]
        daemon = stack.enter_context(closing(rig.Daemon(*arguments)))
        while not all(camera.connections for camera in stage.cameras.values()):
            stage.play(0.1)
            if daemon.process.poll() is not None:
                raise click.ClickException(daemon.log)
        with _loaded(daemon, load) as done:
            stage.play(SETTLE_S)
            figures = stage.play(seconds)
            status = daemon.ask("status")
            figures |= daemon.usage()
        if status["side_restarts"] or (load and len(done) != len(LOADS[load])):
            raise click.ClickException(
                f"{case}: the load fell short ({done}); use a quiet machine\n{daemon.log}"
            )
        if load == "everything" and not status["recording"]["active"]:
            raise click.ClickException(f"the recording stopped: {status['recording']['error']}")
        stall_ms, stopped_s = stage.stall(), time.monotonic()
        daemon.close()
        return {
            **figures,
            "load": done,
            "side_dropped": status["dropped"]["side"],
            "stall_reported_ms": stall_ms,
            "sigterm_s": time.monotonic() - stopped_s,
        }


def measure_start(jpegs: list[bytes], folder: Path) -> dict[str, float]:
    """From starting the command to its first datagram, on a video file; the best of three."""
    video = _video(folder, "eye", jpegs, LOOP_S)
    times_s = []
    for _ in range(3):
        with GazeReader.udp(0, "127.0.0.1") as reader:
            arguments = ["--eye", video, "--udp", f"127.0.0.1:{reader.port}"]
            started_s = time.monotonic()
            with closing(rig.Daemon("--config", folder / "settings.toml", *arguments)) as daemon:
                if reader.read(30) is None:
                    raise click.ClickException(daemon.log)
                times_s.append(time.monotonic() - started_s)
                usage = daemon.usage()
    return {"first_sample_s": min(times_s), **usage}


def detector2d_median_ms(right: list[bytes], left: list[bytes]) -> float | None:
    """Detection alone, on pairs of frames that are already decoded."""
    try:
        from pupil_detectors import Detector2D
    except ModuleNotFoundError:
        return None
    detectors, times_ms = (Detector2D(), Detector2D()), []
    for pair in zip(right, left, strict=True):
        frames = [decode_jpeg(jpeg, colour=False) for jpeg in pair]
        started_s = time.perf_counter()
        for detector, pixels in zip(detectors, frames, strict=True):
            detector.detect(pixels)
        times_ms.append((time.perf_counter() - started_s) * 1e3)
    return float(np.median(times_ms))


def _prepare(folder: Path) -> dict[str, list[bytes]]:
    os.environ |= {"XDG_STATE_HOME": str(folder), "LSLAPICFG": str(folder / "lsl.cfg")}
    (folder / "lsl.cfg").write_text(LSL_ON_LOOPBACK)
    lens = Lens.from_fov((1280, 720), rig.WIDE_FOV_DEG)
    save_calibration(folder / "calibration.json", rig.true_calibration(EYE_PX, lens))
    (folder / "settings.toml").write_text(
        f'[calibration]\nfile = "calibration.json"\nfov_deg = {rig.WIDE_FOV_DEG}\nsweep_s = 4\n'
    )
    SurfaceStore(folder / "screen.json").add(SCREEN.name, lambda _: SCREEN)
    return _jpegs(rig.HEADSET)


def _jpegs(
    headset: VirtualHeadset, eye_px: int = EYE_PX, eye_hz: int = EYE_HZ
) -> dict[str, list[bytes]]:
    eye_times_s = np.arange(0, LOOP_S, 1 / eye_hz).tolist()
    return {
        "right": rig.eye_jpegs("right", eye_times_s, eye_px, headset),
        "left": rig.eye_jpegs("left", eye_times_s, eye_px, headset),
        "scene": rig.scene_jpegs(np.arange(0, LOOP_S, 1 / SCENE_HZ).tolist(), headset),
    }


def _describe(results: dict[str, Any]) -> str:
    rows: list[list[object]] = [
        ["", "Hz", "p50 ms", "p99 ms", "max ms", "p99 ratio", "dropped %", "valid %", "MB"]
    ]
    notes = []
    for case, it in results["cases"].items():
        times_ms = it["p50_ms"], it["p99_ms"], it["max_ms"]
        rows.append(
            [
                case,
                round(it["rate_hz"]),
                *times_ms,
                it["p99_ratio"],
                it["dropped_percent"],
                it["valid_percent"],
                round(it["memory_mb"]),
            ]
        )
        if it["load"]:
            counts = ", ".join(f"{count} {what}" for what, count in it["load"].items())
            notes.append(f"{case} (against {CASES[case][2]}): {counts}")
    if live := [it for case, it in results["cases"].items() if case != FILES]:
        stall_ms, end_s = (
            max(it[key] for it in live) for key in ("stall_reported_ms", "sigterm_s")
        )
        notes.append(
            f"At worst, a stall is reported in {stall_ms:.0f} ms and SIGTERM takes {end_s:.2f} s"
        )
    peer_ms, start = results["detector2d_median_ms"], results["start"]
    peer = f"{peer_ms:.2f} ms" if peer_ms else "not installed"
    if peer_ms and (plain := results["cases"].get("UDP")):
        p50, p99 = plain["p50_ms"] / peer_ms, plain["p99_ms"] / peer_ms
        peer += f"; with UDP, p50 is {p50:.2f} and p99 {p99:.2f} times that"
    notes.append(f"Detector2D's median for the 400×400 pair: {peer}")
    notes.append(
        f"One eye from a file: first sample after {start['first_sample_s']:.2f} s, in "
        f"{start['memory_mb']:.0f} MB ({start['rss_mb']:.0f} MB with shared pages counted twice)"
    )
    return "\n".join([format_table(rows, decimals=2), "", *notes])


@click.command(help=__doc__)
@click.option("--seconds", type=click.FloatRange(1), default=10, help="For each case.")
@click.option("--only", multiple=True, metavar="WORD", help="The cases with it in their names.")
@click.option("--json", "as_json", is_flag=True)
def main(seconds: float, only: tuple[str, ...], as_json: bool) -> None:
    wanted = [it for it in (*CASES, FILES) if not only or any(word in it for word in only)]
    if not wanted:
        raise click.UsageError(f"no case has such a name; they are: {'; '.join([*CASES, FILES])}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, cases = Path(scratch), {}
        jpegs = _prepare(folder)
        for case in tqdm(wanted, disable=None):
            if case == FILES:
                cases[case] = measure_files(jpegs, folder, seconds)
                continue
            cases[case] = figures = measure(case, jpegs, folder, seconds)
            base = cases.get(CASES[case][2] or "")
            figures["p99_ratio"] = base and figures["p99_ms"] / base["p99_ms"]
        results = {
            "cases": cases,
            "detector2d_median_ms": detector2d_median_ms(jpegs["right"], jpegs["left"]),
            "start": measure_start(jpegs["right"], folder),
        }
    click.echo(json.dumps(results, indent=1) if as_json else _describe(results))


if __name__ == "__main__":
    main()
