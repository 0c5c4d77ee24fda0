"""Speed and memory of gazed process: python -m benchmarks.processing [--peer PYTHON]

Two 192×192 eyes look about and blink at 200 Hz, under a calibration whose fit is checked.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np

from benchmarks.daemon_rig import true_calibration
from benchmarks.recording import START_NS
from edge.calibrating.remembering import remembering, sketch_of
from edge.core.view import View
from edge.recording import layout
from edge.recording.writer import RecordingWriter
from edge.simulator.headset import VirtualHeadset
from edge.sources.pictures import RING_BYTES
from firmware_bridge.sample import EYES, Eye, EyeSample, EyeState

HZ, PERIOD_NS, ROUND_S, PEER_S = 200, 5_000_000, 12, 30
HEADSET = VirtualHeadset("sim:task=explore,blink_s=4")
POLL_S = 0.1


def write_round(folder: Path) -> None:
    """The frames that a recording of any length repeats."""

    def sketches(eye: Eye) -> list:
        times_s = [it for it in np.arange(0, ROUND_S, 0.2) if HEADSET.truth(it).openness > 0.9]
        pupils = (EyeSample(EyeState.OPEN, *HEADSET.pupil(eye, it), 1.0) for it in times_s)
        frames = (HEADSET.pixels(eye, it) for it in times_s)
        return [sketch_of(*each, View()) for each in zip(frames, pupils, strict=True)]

    folder.mkdir(parents=True)
    with closing(RecordingWriter(folder, START_NS, START_NS, {})) as writer:
        calibration = remembering(true_calibration(192), {eye: sketches(eye) for eye in EYES})
        writer.add_calibration(calibration, START_NS)
        for number in range(ROUND_S * HZ):
            for eye in EYES:
                pixels = HEADSET.pixels(eye, number / HZ)
                writer.add_frame(eye, pixels, START_NS + number * PERIOD_NS, number)
        writer.flush()


def set_length(folder: Path, seconds: float) -> None:
    """Its tables of frames point into the same short videos again and again."""
    for eye in EYES:
        with (path := folder / layout.index_name(eye)).open() as file:
            header, *lines = islice(file, 1 + ROUND_S * HZ)
        places = islice(cycle(line.split(",", 2)[2] for line in lines), round(seconds * HZ))
        with path.open("w") as file:
            file.write(header)
            file.writelines(f"{START_NS + n * PERIOD_NS},{n},{it}" for n, it in enumerate(places))


def run_gazed(source: Path, out: Path) -> tuple[float, float, float, str]:
    """Seconds, seconds of CPU, the sum of each process's peak memory in MB, and its last line."""
    command = [sys.executable, "-m", "edge", "process", str(source), "--out", str(out)]
    peaks_mb: dict[str, float] = {}
    started_s, before = time.monotonic(), os.times()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # one has just ended
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                for pid in (str(process.pid), *children.split()):
                    status = Path("/proc", pid, "status").read_text()
                    peaks_mb[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
            time.sleep(POLL_S)
        said = process.communicate()[0]
    if process.returncode:
        raise click.ClickException("gazed process failed")
    peak_mb = sum(peaks_mb.values()) + len(EYES) * RING_BYTES / 2**20  # which no process maps
    cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    return time.monotonic() - started_s, cpu_s, peak_mb, said.splitlines()[-1]


def run_peer(python: Path, source: Path) -> tuple[float, float]:
    """Seconds and seconds of CPU, with a process for each eye, without start-up or output."""
    script = Path(__file__).with_name("pupil_peer.py")
    focal_px = HEADSET.eye_lens("right").camera_matrix[0][0]
    peers = [
        subprocess.Popen(
            [python, "-I", script, source, eye, str(PEER_S * HZ), str(focal_px)],
            stdout=subprocess.PIPE,
        )
        for eye in EYES
    ]
    answers = [peer.communicate()[0] for peer in peers]
    if any(peer.returncode for peer in peers):
        raise click.ClickException(f"{python} needs pupil-detectors, pye3d and OpenCV")
    walls_s, cpus_s = zip(*(map(float, it.split()) for it in answers), strict=True)
    return max(walls_s), sum(cpus_s)


@click.command(help=__doc__)
@click.option("--minutes", type=click.FloatRange(0.5), multiple=True, default=(6, 60))
@click.option("--peer", type=Path, metavar="PYTHON", help="One with pupil-detectors and pye3d.")
@click.option("--frames", type=Path, metavar="DIR", help="Keeps the drawn frames between runs.")
def main(minutes: tuple[float, ...], peer: Path | None, frames: Path | None) -> None:
    for length in minutes:
        with tempfile.TemporaryDirectory() as scratch:
            if not (source := frames or Path(scratch, "recording")).exists():
                write_round(source)
            set_length(source, 60 * length)
            wall_s, cpu_s, peak_mb, said = run_gazed(source, Path(scratch, "processed"))
            click.echo(said.partition(", to ")[0])
            click.echo(
                f"{length:g} min in {wall_s:.1f} s ({cpu_s:.1f} s of CPU): "
                f"{60 * length / wall_s:.1f}× real time, {peak_mb:.0f} MB"
            )
            if peer:
                their_s, their_cpu_s = (it * 60 * length / PEER_S for it in run_peer(peer, source))
                click.echo(
                    f"Detector2D and pye3d, on {PEER_S} s: {60 * length / their_s:.2f}× real time; "
                    f"{their_s / wall_s:.1f}× as long, with {their_cpu_s / cpu_s:.1f}× the CPU"
                )


if __name__ == "__main__":
    main()
