"""Memory, descriptors and threads over a million frames: python -m benchmarks.daemon_soak

Two small eyes stream to a real `gazed run` as fast as it answers, with a scene camera, UDP and
the console on. Every 10,000 pairs one of the cameras is unplugged.

The first ten seconds play at their true pace. The calibration has no memory of the skin, and the
daemon then makes one, once, as it would for a wearer. Sped up, the eyes blink too often for that.
"""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from benchmarks import daemon_rig as rig
from edge.calibrating.files import save_calibration
from firmware_bridge import GazeReader

EYE_PX, STEP_S = 96, 0.02
PACED_PAIRS = 500
READINGS = 10
PAIRS_TO_A_SCENE_FRAME = 100
PAIRS_TO_A_FAULT = 10_000
MAX_GROWTH_MB = 3.0


def soak(frames: int, folder: Path, stack: ExitStack) -> list[dict[str, float]]:
    """Readings at even steps, each taken with every camera connected."""
    times_s = np.arange(0, 5, STEP_S).tolist()
    right, left = (rig.eye_jpegs(eye, times_s, EYE_PX) for eye in ("right", "left"))
    scene = [rig.jpeg_of(rig.HEADSET.pixels("scene", time_s)) for time_s in (0, 1)]
    save_calibration(folder / "calibration.json", rig.true_calibration(EYE_PX))
    cameras = [stack.enter_context(closing(rig.NetworkCamera())) for _ in range(3)]
    reader = stack.enter_context(GazeReader.udp(0, "127.0.0.1"))
    arguments = ["--eye", cameras[0].url, "--eye", cameras[1].url, "--scene", cameras[2].url]
    arguments += ["--calibration", str(folder / "calibration.json"), "--console", "0"]
    daemon = stack.enter_context(
        closing(rig.Daemon(*arguments, "--udp", f"127.0.0.1:{reader.port}"))
    )

    readings: list[dict[str, float]] = []
    progress = stack.enter_context(tqdm(total=frames, unit=" frames", disable=None))
    tracked = pairs = 0
    while len(readings) < READINGS:
        pairs += 1
        if pairs <= PACED_PAIRS:
            time.sleep(STEP_S)
        cameras[0].send(right[pairs % len(right)])
        cameras[1].send(left[pairs % len(left)])
        if pairs % PAIRS_TO_A_SCENE_FRAME == 0:
            cameras[2].send(scene[pairs // PAIRS_TO_A_SCENE_FRAME % 2])
        if pairs % PAIRS_TO_A_FAULT == 0:
            cameras[pairs // PAIRS_TO_A_FAULT % 3].unplug()
        sample = reader.read(0.05)
        while sample:
            eyes = bool(sample.left) + bool(sample.right)
            tracked += eyes
            progress.update(eyes)
            sample = reader.read(0)
        settled = pairs % PAIRS_TO_A_FAULT > PAIRS_TO_A_FAULT // 4
        if settled and tracked >= frames * (len(readings) + 1) / READINGS:
            readings.append({"frames": tracked, **daemon.usage()})
            tqdm.write("  ".join(f"{name} {round(it, 1)}" for name, it in readings[-1].items()))
        if daemon.process.poll() is not None:
            raise click.ClickException(f"the daemon ended: {daemon.log}")
    if daemon.ask("status")["side_restarts"]:
        raise click.ClickException(f"the side process was restarted: {daemon.log}")
    return readings


@click.command(help=__doc__)
@click.option("--frames", type=click.IntRange(10_000), default=1_000_000)
def main(frames: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        os.environ["XDG_STATE_HOME"] = scratch
        readings = soak(frames, Path(scratch), stack)
    # `memory_mb` also has library pages that are first read late, and up to 2 MB of shared frames.
    growth = {name: readings[-1][name] - first for name, first in readings[0].items()}
    if growth["heap_mb"] > MAX_GROWTH_MB or growth["descriptors"] > 0 or growth["threads"] > 0:
        raise click.ClickException(f"the daemon grew: {growth}")


if __name__ == "__main__":
    main()
