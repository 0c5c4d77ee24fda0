"""Time and memory of convert and report by length of recording: python -m benchmarks.recording"""

import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import cv2
import numpy as np

from calibration.eyeball import EyeMap
from calibration.lens import Lens
from calibration.model import Calibration
from edge.recording.writer import RecordingWriter
from firmware_bridge.sample import EyeSample, EyeState, GazeSample, NoGaze

START_NS = 1000 * 10**9
SCENE_SIZE = 320, 180
FIXATION_MS, SACCADE_MS, BLINK_MS = 360, 40, 120
TARGETS_PX = (60, 40), (250, 50), (160, 90), (70, 140), (260, 130)
_EYE_MAP = EyeMap(
    centre_px=(96, 96),
    to_ball=((0.01, 0), (0, 0.01)),
    perspective=0,
    to_scene=((1, 0, 0), (0, 1, 0), (0, 0, 1)),
)
CALIBRATION = Calibration(eyes={"right": _EYE_MAP}, lens=Lens.from_fov(SCENE_SIZE, 60))


def scanpath(seconds: float, rate_hz: float = 200, noise_px: float = 0.25) -> Iterator[GazeSample]:
    """Round the targets every 2 s, with a blink from 120 ms into the fixation on the third."""
    noise = random.Random(0)
    for sequence in range(round(seconds * rate_hz)):
        since_ns = round(sequence * 1e9 / rate_hz)
        turn, within_ms = divmod(since_ns / 1e6, FIXATION_MS + SACCADE_MS)
        here, there = (TARGETS_PX[int(turn + step) % len(TARGETS_PX)] for step in (0, 1))
        if here == TARGETS_PX[2] and 120 <= within_ms < 120 + BLINK_MS:
            eye = EyeSample(EyeState.CLOSED)
            yield GazeSample(sequence, START_NS + since_ns, reason=NoGaze.CLOSED, right=eye)
            continue
        share = max(within_ms - FIXATION_MS, 0) / SACCADE_MS
        x, y = (
            noise.gauss(a + (b - a) * share, noise_px) for a, b in zip(here, there, strict=True)
        )
        eye = EyeSample(EyeState.OPEN, x / 2, y / 2, noise.gauss(30, 0.1), 25.0, 10.0, 0.9)
        yield GazeSample(sequence, START_NS + since_ns, 0, None, x, y, 0.9, right=eye)


def write_recording(folder: Path, seconds: float) -> None:
    """Samples at 200 Hz, and at 25 Hz a grey scene whose top-left corner tells the frame."""
    scene = np.full((*SCENE_SIZE[::-1], 3), 128, np.uint8)
    jpegs = []
    for frame in range(25):
        scene[:16, :16] = 10 * frame
        jpegs.append(cv2.imencode(".jpg", scene)[1].tobytes())
    folder.mkdir()
    with closing(RecordingWriter(folder, START_NS, 1_800_000_000 * 10**9, {})) as writer:
        writer.add_calibration(CALIBRATION, START_NS)
        for sample in scanpath(seconds):
            writer.add_sample(sample)
            frame, between = divmod(sample.sequence, 8)
            if not between:
                writer.add_frame("scene", jpegs[frame % 25], sample.capture_ns, frame)
        writer.flush()


def _measure(*arguments: object) -> str:
    command = [sys.executable, "-m", "edge", *map(str, arguments)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.monotonic()
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if status:
        raise click.ClickException(f"gazed {arguments[0]} failed")
    wall_s, cpu_s = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return f"{wall_s:7.1f} s {cpu_s:7.1f} s of CPU {usage.ru_maxrss / 1024:6.0f} MB"


@click.command(help=__doc__)
@click.option("--minutes", type=float, multiple=True, default=(1, 10), show_default=True)
def main(minutes: tuple[float, ...]) -> None:
    for length in minutes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "recording")
            write_recording(folder, 60 * length)
            for command, out in (("convert", "tables"), ("report", "report.html")):
                figures = _measure(command, folder, "--out", Path(scratch, out))
                click.echo(f"{command:8}{length:4g} min {figures}")


if __name__ == "__main__":
    main()
