"""The daemon's latency from frame to wire, alone and under load: python -m benchmarks.daemon

Two 400×400 eyes at 200 Hz and a 720p scene at 30 Hz reach a real `gazed run` as MJPEG over
loopback. A sample's latency runs from just before the first eye's JPEG is sent to the kernel's
stamp on its datagram, so it includes decoding both eyes and the serial write.
"""

import bisect
import json
import math
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
import tty
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks import daemon_rig as rig
from benchmarks.daemon_load import LOADS, LSL_ON_LOOPBACK
from benchmarks.table import format_table
from calibration.lens import Lens
from edge.calibrating.files import save_calibration
from edge.files.images import decode_jpeg
from firmware_bridge import GazeReader, GazeSample, wire

EYE_HZ, SCENE_HZ, EYE_PX = 200, 30, 400
LOOP_S = 5
SETTLE_S = 1.5
SO_TIMESTAMPNS = 35
# Name: whether serial is on, the load, and the case that it is compared with.
CASES = {
    "UDP": (False, None, None),
    "serial and UDP": (True, None, None),
    "console, calibrating": (True, "console", "serial and UDP"),
    "everything, flooded": (True, "everything", "UDP"),
}


class Stage:
    """Plays the cameras, and receives what the daemon sends."""

    def __init__(self, jpegs: dict[str, list[bytes]], stack: ExitStack) -> None:
        self._jpegs = jpegs
        self.cameras = {name: stack.enter_context(closing(rig.NetworkCamera())) for name in jpegs}
        self.udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.udp.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.udp.bind(("127.0.0.1", 0))
        self.udp.setblocking(False)
        self._line, port = os.openpty()
        stack.callback(os.close, self._line)
        stack.callback(os.close, port)
        tty.setraw(port)
        os.set_blocking(self._line, False)
        self.serial = os.ttyname(port)
        self._tick = self._sent_ns = 0

    def play(self, seconds: float) -> dict[str, float]:
        sent_ns: list[int] = []
        packets: list[tuple[int, bytes]] = []
        due_s = time.monotonic()
        for _ in range(round(seconds * EYE_HZ)):
            time.sleep(max(due_s - time.monotonic(), 0))
            packets += self._receive()
            self._sent_ns = time.monotonic_ns()
            sent_ns.append(self._sent_ns)
            self._send_frames()
            due_s = max(due_s, self._sent_ns / 1e9 - 0.1 / EYE_HZ) + 1 / EYE_HZ  # never in a burst
        time.sleep(0.02)
        return _score(sent_ns, [*packets, *self._receive()])

    def stall(self) -> float:
        """Milliseconds from the last frames to a sample that reports all three cameras lost."""
        self.play(0.1)
        time.sleep(0.3)
        for wire_ns, packet in self._receive():
            if len(cast(GazeSample, wire.decode(packet)).lost_cameras) == len(self.cameras):
                return (wire_ns - self._sent_ns) / 1e6
        return math.inf

    def _send_frames(self) -> None:
        self._tick += 1
        for name, jpegs in self._jpegs.items():
            rate_hz = SCENE_HZ if name == "scene" else EYE_HZ
            index = self._tick * rate_hz // EYE_HZ
            if index != (self._tick - 1) * rate_hz // EYE_HZ:
                self.cameras[name].send(jpegs[index % len(jpegs)])

    def _receive(self) -> Iterator[tuple[int, bytes]]:
        with suppress(BlockingIOError):
            os.read(self._line, 4096)
        with suppress(BlockingIOError):
            while True:
                packet, [(_, _, stamp)], _, _ = self.udp.recvmsg(256, 64)
                seconds, nanoseconds = struct.unpack("ll", stamp)
                offset_ns = max(time.time_ns() - time.monotonic_ns() for _ in range(2))
                yield seconds * 10**9 + nanoseconds - offset_ns, packet


def _score(sent_ns: list[int], packets: list[tuple[int, bytes]]) -> dict[str, float]:
    latencies_ms, eyes, valid = [], 0, 0
    for wire_ns, packet in packets:
        sample = cast(GazeSample, wire.decode(packet))
        tick = bisect.bisect(sent_ns, sample.capture_ns) - 1
        if tick >= 0 and (sample.left or sample.right):
            latencies_ms.append((wire_ns - sent_ns[tick]) / 1e6)
            eyes += bool(sample.left) + bool(sample.right)
            valid += sample.valid
    p50, p99, most = np.percentile(latencies_ms or [np.nan], [50, 99, 100]).tolist()
    return {
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": most,
        "dropped_percent": 100 - 50 * eyes / len(sent_ns),
        "valid_percent": 100 * valid / len(sent_ns),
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


def measure(case: str, jpegs: dict[str, list[bytes]], folder: Path, seconds: float) -> dict:
    serial, load, _ = CASES[case]
    with ExitStack() as stack:
        stage = Stage(jpegs, stack)
        right, left, scene = (camera.url for camera in stage.cameras.values())
        arguments = ["--config", folder / "settings.toml", "--scene", scene]
        arguments += [
            "--eye",
            right,
            "--eye",
            left,
            "--udp",
            "{}:{}".format(*stage.udp.getsockname()),
        ]
        arguments += ["--serial", stage.serial] if serial else []
        arguments += ["--console", 0] if load else []
        if load == "everything":
            arguments += ["--record", folder / "recordings", "--pupil-api", 0, "--lsl"]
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
    video = folder / "eye.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), EYE_HZ, (EYE_PX,) * 2)
    for jpeg in jpegs:
        writer.write(decode_jpeg(jpeg, colour=True))
    writer.release()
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
    eye_times_s = np.arange(0, LOOP_S, 1 / EYE_HZ).tolist()
    return {
        "right": rig.eye_jpegs("right", eye_times_s, EYE_PX),
        "left": rig.eye_jpegs("left", eye_times_s, EYE_PX),
        "scene": rig.scene_jpegs(np.arange(0, LOOP_S, 1 / SCENE_HZ).tolist()),
    }


def _describe(results: dict[str, Any]) -> str:
    rows: list[list[object]] = [
        ["", "p50 ms", "p99 ms", "max ms", "p99 ratio", "dropped %", "valid %", "MB"]
    ]
    notes = []
    for case, it in results["cases"].items():
        times_ms = it["p50_ms"], it["p99_ms"], it["max_ms"]
        rows.append(
            [
                case,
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
    stall_ms, sigterm_s = (
        max(it[name] for it in results["cases"].values())
        for name in ("stall_reported_ms", "sigterm_s")
    )
    notes.append(
        f"At worst, a stall is reported in {stall_ms:.0f} ms and SIGTERM takes {sigterm_s:.2f} s"
    )
    peer_ms, start = results["detector2d_median_ms"], results["start"]
    peer = f"{peer_ms:.2f} ms" if peer_ms else "not installed"
    notes.append(f"Detector2D's median for the pair: {peer}")
    notes.append(
        f"One eye from a file: first sample after {start['first_sample_s']:.2f} s, in "
        f"{start['memory_mb']:.0f} MB ({start['rss_mb']:.0f} MB with shared pages counted twice)"
    )
    return "\n".join([format_table(rows, decimals=2), "", *notes])


@click.command(help=__doc__)
@click.option("--seconds", type=click.FloatRange(1), default=10, help="For each case.")
@click.option("--json", "as_json", is_flag=True)
def main(seconds: float, as_json: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jpegs = _prepare(folder)
        cases = {case: measure(case, jpegs, folder, seconds) for case in tqdm(CASES, disable=None)}
        for case, (*_, base) in CASES.items():
            cases[case]["p99_ratio"] = base and cases[case]["p99_ms"] / cases[base]["p99_ms"]
        results = {
            "cases": cases,
            "detector2d_median_ms": detector2d_median_ms(jpegs["right"], jpegs["left"]),
            "start": measure_start(jpegs["right"], folder),
        }
    click.echo(json.dumps(results, indent=1) if as_json else _describe(results))


if __name__ == "__main__":
    main()
