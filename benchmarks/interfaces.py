"""Start-up, time and peak memory of every interface: python -m benchmarks.interfaces

Each runs in a process of its own, on a small input and on one ten times the usual size. To keep
the whole short, `train` takes 3 steps, `demo`, `run` and `bench` stream for a second or less,
`export` makes FP16 only, and a filler stands for the wheels that `bundle` would download. `--face`
needs real faces, and is left out. `listen` is sent 5,000 samples a second.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from benchmarks import made_inputs
from benchmarks.daemon_rig import Daemon, true_calibration
from benchmarks.recording import scanpath, write_recording
from edge import EyeTracker
from edge.calibrating.files import save_calibration
from edge.cli import COMMANDS
from edge.sources.footage import open_footage
from firmware_bridge import wire
from firmware_bridge.udp import UdpSender

SIZES = {  # small, and usual
    "frames": (108, 1080),
    "images": (40, 200),
    "pairs": (300, 2000),
    "boards": (9, 30),
    "seconds": (1, 30),
    "samples": (100, 1000),
    "megabytes": (1, 40),
}
SMALL = {key: small for key, (small, _) in SIZES.items()}
PACKETS_PER_S = 5000
LONG_VIDEO_FRAMES = 120_000  # ten minutes at 200 Hz

# The input's size, and a command. `flash` reads what `bundle` wrote.
WITH_INPUT = [
    ("{frames} frames", "track eye.mp4 --calibration ana.json --out gaze.csv"),
    ("{images} images", "track eyes --stills --out pupils.csv"),
    ("{frames} frames", "calibrate --eye eye.mp4 --targets targets.csv --out new.json"),
    ("{pairs} pairs", "calibrate --pairs pairs.csv --intrinsics scene.json --out new.json"),
    ("{boards} frames", "intrinsics board.avi --out lens.json"),
    ("{frames} frames", "run --eye eye.mp4 --seconds 0.5 --udp 127.0.0.1:{port}"),
    ("{samples} samples", "listen --udp 127.0.0.1:{port} --count {samples}"),
    ("{seconds} s", "convert recording --out tables"),
    ("{seconds} s", "report recording --out report.html"),
    ("{images} images", "collect eyes --port 0"),
    ("{images} images", "train eyes --fine-tune --steps 3 --device cpu --out trained"),
    ("{images} images", "evaluate eyes"),
    ("{images} images", "export --images eyes --precision fp16 --out exported"),
    ("{frames} frames", "bench --eye eye.mp4 --seconds 0.2 --backend onnxruntime"),
    ("{megabytes} MB", "bundle"),
    ("{megabytes} MB", "flash --rootfs rootfs --bundle headset.tar"),
    ("{frames} frames", "EyeTracker.track"),
    ("{samples} samples", "GazeReader.udp"),
    ("{frames} samples", "GazeMapper.map"),
    ("{seconds} s", "find_events"),
    ("{images} frames", "VirtualHeadset.pixels"),
]
WITHOUT_INPUT = ["--help", "cameras", "doctor", "marker", "control status", "demo --seconds 1"]
# What stands for a name above, as imports and work.
PYTHON = {
    "bundle": (
        "from export import archive, bundle, targets, wheels",
        "bundle.add_models(folder := Path('parts'), None)\n"
        "wheels.write_own_wheel(folder / 'wheels')\n"
        "archive.pack(archive.seal(folder, targets.TARGETS['6']), Path('headset.tar'))",
    ),
    "EyeTracker.track": (
        "from edge import EyeTracker; from edge.sources.footage import open_footage",
        "tracker = EyeTracker()\nfor it in open_footage('eye.mp4'): tracker.track(it.pixels)",
    ),
    "GazeReader.udp": (
        "from firmware_bridge import GazeReader",
        "for _ in zip(range({samples}), GazeReader.udp({port}, '127.0.0.1')): pass",
    ),
    "GazeMapper.map": (
        "from calibration.mapper import GazeMapper; from edge.calibrating import files\n"
        "from firmware_bridge.sample import EyeSample, EyeState",
        "mapper = GazeMapper(files.load_calibration(Path('ana.json')))\n"
        "eye = EyeSample(EyeState.OPEN, 96, 96, confidence=1)\n"
        "for _ in range({frames}): mapper.map(eye, eye)",
    ),
    "find_events": (
        "from edge.recording import reader; from edge.tracking.events import find_events",
        "it = reader.open_recording(Path('recording'))\n"
        "list(find_events(it.samples(), it.scene_lens, it.lens_known))",
    ),
    "VirtualHeadset.pixels": (
        "from edge.simulator.headset import VirtualHeadset",
        "headset = VirtualHeadset()\nfor n in range({images}): headset.pixels('right', n / 60)",
    ),
}
# A process starts with its parent's peak memory, so the parent has to be a small one.
LAUNCHER = """import os, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: None)
started = time.monotonic()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # of its largest process


def measure(arguments: list[str], folder: Path) -> Cost:
    """Runs Python to its end, or until it serves a page."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *arguments]
    with subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        lines = []
        try:
            for line in process.stdout or ():
                lines.append(line)
                if line.startswith(b"Open http"):
                    os.killpg(process.pid, signal.SIGINT)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGINT)
            raise
    if process.returncode:
        raise click.ClickException(f"{' '.join(arguments)}: {b''.join(lines[-8:-1]).decode()}")
    return Cost(*map(float, lines[-1].split()))


def arguments_of(case: str, **values: int) -> list[str]:
    if case in PYTHON:
        return ["-c", "\n".join(["from pathlib import Path", *PYTHON[case]]).format(**values)]
    return ["-m", "edge", *case.format(**values).split()]


def start_up_s(case: str, folder: Path) -> float:
    """A command's help, or an entry point's imports."""
    name = case.split()[0]
    is_command = name in COMMANDS or name not in PYTHON
    arguments = ["-m", "edge", name, "--help"] if is_command else ["-c", PYTHON[name][0]]
    return measure(arguments, folder).wall_s


def make_inputs(folder: Path, sizes: dict[str, int]) -> None:
    (folder / "rootfs/etc").mkdir(parents=True)
    (folder / "rootfs/etc/nv_tegra_release").write_text("# R36 (release)\n")
    (folder / "parts/wheels").mkdir(parents=True)
    (folder / "parts/wheels/filler.whl").write_bytes(os.urandom(1 << 20) * sizes["megabytes"])
    made_inputs.write_eye_video(folder / "eye.mp4", sizes["frames"])
    made_inputs.write_targets(folder / "targets.csv", sizes["frames"])
    made_inputs.write_pairs(folder / "pairs.csv", sizes["pairs"])
    made_inputs.write_lens(folder / "scene.json")
    made_inputs.write_labelled_folder(folder / "eyes", sizes["images"])
    made_inputs.write_board_video(folder / "board.avi", sizes["boards"])
    write_recording(folder / "recording", sizes["seconds"])
    save_calibration(folder / "ana.json", true_calibration(192))


@contextmanager
def partner(case: str, port: int) -> Iterator[None]:
    """The daemon or the stream that a case talks to, if any."""
    if case.startswith("control"):
        with closing(Daemon("--eye", "sim:eye_hz=5", "--udp", f"127.0.0.1:{port}")) as daemon:
            daemon.ask("status")
            yield
    elif case.startswith(("listen", "GazeReader")):
        sending = threading.Thread(target=_send, args=(port, done := threading.Event()))
        sending.start()
        try:
            yield
        finally:
            done.set()
            sending.join()
    else:
        yield


def _send(port: int, done: threading.Event) -> None:
    with closing(UdpSender([f"127.0.0.1:{port}"])) as sender:
        for sample in scanpath(3600):
            sender.send(wire.encode(sample))
            if not sample.sequence % 50 and done.wait(50 / PACKETS_PER_S):
                return


def track_against_its_parts(folder: Path, count: int) -> str:
    """The whole command, start-up included, on a video that replaces the folder's own."""
    made_inputs.write_eye_video(video := folder / "eye.mp4", count)
    whole_s = measure(arguments_of("track eye.mp4 --out pupils.csv"), folder).wall_s
    started = time.monotonic()
    with open_footage(video) as footage:
        deque(footage, 0)
    decoding_s = time.monotonic() - started
    with open_footage(video) as footage, closing(EyeTracker()) as tracker:
        frames = [it.pixels for it in islice(footage, SMALL["frames"]) if it.pixels is not None]
        started = time.monotonic()
        for pixels in islice(cycle(frames), count):
            tracker.track(pixels)
    tracking_s = time.monotonic() - started
    return (
        f"{count} frames: decoding alone {decoding_s:.2f} s, tracking alone {tracking_s:.2f} s, "
        f"`gazed track` {whole_s:.2f} s: {whole_s / max(decoding_s, tracking_s):.2f}× the slower."
    )


@click.command(help=__doc__)
@click.option("--times", type=click.FloatRange(0, 10), default=10, help="The large input's factor.")
@click.option("--only", multiple=True, metavar="NAME", help="Such as track, or GazeMapper.map.")
def main(times: float, only: tuple[str, ...]) -> None:
    large = {key: max(round(times * usual), small) for key, (small, usual) in SIZES.items()}
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with TemporaryDirectory() as scratch:
        for kind in ("CACHE_HOME", "STATE_HOME", "RUNTIME_DIR"):  # the user's own stay as they are
            os.environ[f"XDG_{kind}"] = scratch
        inputs = {Path(scratch, "small"): SMALL, Path(scratch, "large"): large}
        for folder, sizes in inputs.items():
            make_inputs(folder, sizes)
        click.echo(f"{'':24}start-up" + f"{'input':>16}  time, s  CPU, s  peak MB" * 2)
        for size, case in [*(("", case) for case in WITHOUT_INPUT), *WITH_INPUT]:
            name, *words = case.split()
            if only and name not in only:
                continue
            title = " ".join([name, *words[:1]])
            row = f"{title:24}{start_up_s(case, Path(scratch)):8.2f}"
            for folder, sizes in islice(inputs.items(), 2 if size else 1):
                with partner(case, port):
                    cost = measure(arguments_of(case, port=port, **sizes), folder)
                row += "{:>16}{:9.2f}{:8.2f}{:9.0f}".format(size.format(**sizes), *cost)
            click.echo(row)
        if not only or "track" in only:
            frames = max(round(times / 10 * LONG_VIDEO_FRAMES), SMALL["frames"])
            click.echo(track_against_its_parts(Path(scratch, "small"), frames))


if __name__ == "__main__":
    main()
