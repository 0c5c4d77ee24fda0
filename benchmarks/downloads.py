"""The daemon's latency while the console serves a recording: python -m benchmarks.downloads

Two 192×192 eyes at 200 Hz and a 720p scene reach a real `gazed run` that is recording. The cases
take turns, since a machine's latency drifts.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

import click
import numpy as np

from benchmarks import daemon_rig as rig
from benchmarks.daemon_stage import EYE_HZ, Stage
from benchmarks.recording import write_recording
from benchmarks.table import format_table
from calibration.lens import Lens
from edge.calibrating.files import save_calibration
from edge.daemon.process import children_of
from firmware_bridge.sample import EYES

EYE_PX = 192
CASES = "none", "whole", "tables", "report"
# It stands for another machine, on a link of at most 50 MB a second.
_CLIENT = """import os, sys, time, urllib.request as web
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
while True:
    answer = web.build_opener(web.ProxyHandler({})).open(sys.argv[1])
    while answer.read(500_000):
        time.sleep(0.01)
    os.utime(sys.argv[2])  # so that it is made again
"""


def _start(folder: Path, stack: ExitStack) -> tuple[rig.Daemon, Stage]:
    times_s = np.arange(0, 1, 1 / EYE_HZ).tolist()
    jpegs: dict[str, list[bytes]] = {eye: rig.eye_jpegs(eye, times_s, EYE_PX) for eye in EYES}
    stage = Stage(jpegs | {"scene": rig.scene_jpegs([0, 0.1])}, stack)
    lens = Lens.from_fov((1280, 720), rig.WIDE_FOV_DEG)
    save_calibration(folder / "calibration.json", rig.true_calibration(EYE_PX, lens))
    right, left, scene = (camera.url for camera in stage.cameras.values())
    arguments = ["--eye", right, "--eye", left, "--scene", scene, "--console", 0, *stage.to_udp]
    arguments += ["--calibration", folder / "calibration.json", "--record", folder]
    daemon = rig.Daemon(*arguments, env=os.environ | {"XDG_STATE_HOME": str(folder)})
    stack.enter_context(closing(daemon))
    while not all(camera.connections for camera in stage.cameras.values()):
        stage.play(0.1)
        if daemon.process.poll() is not None:
            raise click.ClickException(daemon.log)
    stage.play(1.5)
    return daemon, stage


@click.command(help=__doc__)
@click.option("--seconds", type=click.FloatRange(1), default=3, help="For each turn.")
@click.option("--turns", type=click.IntRange(1), default=3)
def main(seconds: float, turns: int) -> None:
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        write_recording(stored := Path(scratch, "stored"), 60)
        with (stored / "padding.mkv").open("wb") as video:
            video.truncate(2**30)
        daemon, stage = _start(Path(scratch), stack)
        address = f"{daemon.ask('status')['console']}api/recordings/{stored.name}"
        for case in CASES * turns:
            with ExitStack() as turn:
                if case != "none":
                    command = [sys.executable, "-c", _CLIENT, f"{address}/{case}", str(stored)]
                    turn.callback(turn.enter_context(subprocess.Popen(command)).terminate)
                figures = stage.play(seconds) | daemon.usage()
                found[case].append(
                    [figures[it] for it in ("p50_ms", "p99_ms", "dropped_percent", "memory_mb")]
                )
            while children_of(daemon.ask("status")["side_pid"]):  # work outlasts its client
                stage.play(0.2)
        if error := daemon.ask("status")["recording"]["error"]:
            raise click.ClickException(f"the recording stopped: {error}")
    rows: list[list[object]] = [["Download", "p50 ms", "p99 ms", "dropped %", "MB"]]
    rows += [[case, *np.median(each, axis=0).tolist()] for case, each in found.items()]
    click.echo(format_table(rows, decimals=2))


if __name__ == "__main__":
    main()
