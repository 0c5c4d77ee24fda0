"""Start-up, time and peak memory of every interface: python -m benchmarks.interfaces

Each runs in a process of its own, on a small input and on one ten times the usual size. To keep
the whole short, `train` takes 3 steps, `demo`, `run` and `bench` stream for a second or less, and a
filler stands for the wheels that `bundle` would download. `listen` is sent 5,000 samples a second.
`--face` needs real faces and their detector, and so is measured only with --data.
"""

import os
import re
import shutil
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

from benchmarks import made_inputs, processing
from benchmarks.daemon_rig import Daemon, true_calibration
from benchmarks.interface_cases import PYTHON, SIZES, WITH_FACES, WITH_INPUT, WITHOUT_INPUT
from benchmarks.options import with_real_data
from benchmarks.recording import scanpath, write_recording
from edge import EyeTracker
from edge.calibrating.files import save_calibration
from edge.cli import COMMANDS
from edge.labels.faces import read_face_labels
from edge.models.manifest import FACE_MODELS
from edge.sources.footage import open_footage
from firmware_bridge import wire
from firmware_bridge.udp import UdpSender

SMALL = {key: small for key, (small, _) in SIZES.items()}
PACKETS_PER_S = 5000
TITLE_WIDTH = 38
LONG_VIDEO_FRAMES = 120_000  # ten minutes at 200 Hz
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


def make_face_inputs(folder: Path, sizes: dict[str, int], data: Path) -> None:
    labels = read_face_labels(data / "faces/london")
    made_inputs.write_face_video(folder / "face.mp4", labels[0], sizes["face_frames"])
    made_inputs.write_face_folder(folder / "faces", labels, sizes["faces"])
    shutil.copy(next(data.glob("faces/detector/*.onnx")), folder / "yunet.onnx")
    shutil.copytree(FACE_MODELS, folder / "face-models")


def make_eye_recordings(inputs: dict[Path, dict[str, int]]) -> None:
    first, *others = (folder / "two-eyes" for folder in inputs)
    processing.write_round(first)
    for other in others:
        shutil.copytree(first, other)
    for folder, sizes in inputs.items():
        processing.set_length(folder / "two-eyes", sizes["eye_seconds"])


def title_of(case: str) -> str:
    """Its words, without those that only say where things are or for how long to run."""
    plain = r" --(out|port|udp|seconds|count|face-detector|images|targets|intrinsics|bundle) \S+"
    return re.sub(plain, "", case).replace("--backend onnxruntime:", "")[:TITLE_WIDTH]


@contextmanager
def partner(case: str, port: int) -> Iterator[None]:
    """The daemon or the stream that a case talks to, if any."""
    if case.startswith(("control", "GazeClient")):
        with closing(Daemon("--eye", "sim:eye_hz=20", "--console", port)) as daemon:
            while not daemon.ask("status")["healthy"]:
                time.sleep(0.05)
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
@click.option("--only", multiple=True, metavar="WORD", help="Such as track, int8 or GazeMapper.")
@with_real_data
def main(times: float, only: tuple[str, ...], data: Path | None) -> None:
    cases = [*(("", case) for case in WITHOUT_INPUT), *WITH_INPUT, *(WITH_FACES if data else ())]
    cases = [it for it in cases if not only or any(word in it[1] for word in only)]
    failed = []
    large = {key: max(round(times * usual), small) for key, (small, usual) in SIZES.items()}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with TemporaryDirectory() as scratch:
        for kind in ("CACHE_HOME", "STATE_HOME", "RUNTIME_DIR"):  # the user's own stay as they are
            os.environ[f"XDG_{kind}"] = scratch
        inputs = {Path(scratch, "small"): SMALL, Path(scratch, "large"): large}
        for folder, sizes in inputs.items():
            make_inputs(folder, sizes)
            if data and set(cases) & set(WITH_FACES):
                make_face_inputs(folder, sizes, data)
        if any("eye_seconds" in size for size, _ in cases):
            make_eye_recordings(inputs)
        click.echo(f"{'':{TITLE_WIDTH}}start-up" + f"{'input':>16}  time, s  CPU, s  peak MB" * 2)
        for size, case in cases:
            row = f"{title_of(case):{TITLE_WIDTH}}{start_up_s(case, Path(scratch)):8.2f}"
            try:
                for folder, sizes in islice(inputs.items(), 2 if size else 1):
                    with partner(case, port):
                        cost = measure(arguments_of(case, port=port, **sizes), folder)
                    row += "{:>16}{:9.2f}{:8.2f}{:9.0f}".format(size.format(**sizes), *cost)
            except click.ClickException as error:  # the other rows are still worth having
                error.show()
                failed.append(title_of(case))
            click.echo(row)
        if not only or "track" in only:
            frames = max(round(times / 10 * LONG_VIDEO_FRAMES), SMALL["frames"])
            click.echo(track_against_its_parts(Path(scratch, "small"), frames))
    if failed:
        raise click.ClickException(f"these failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
