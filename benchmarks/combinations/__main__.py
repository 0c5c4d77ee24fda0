"""Features in combination: python -m benchmarks.combinations --seeds 0 20

Each seed drives a real daemon through its own sequence of events, and fails if valid gaze was
wrong, outputs disagreed, something stored was lost or a request went unanswered.
"""

import os
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.combinations import rules, steps
from benchmarks.combinations.listeners import ANSWER_S, LSL_ON_LOOPBACK
from benchmarks.combinations.session import Session
from edge.daemon import control_socket
from firmware_bridge import connection
from firmware_bridge.commands import Command

DISK_MB = 100
OWN_MOUNTS = "GAZED_HAS_OWN_MOUNTS"
# What undoes a mishap, or brings gaze back, comes up more often than the rest.
FREQUENT = [steps.slip, steps.slip, steps.record, steps.recentre, steps.calibrate, steps.put_right]


def _has_ended(session: Session, command: Command) -> bool:
    return len(session.replies_to(command)) > 1


def run(seed: int, chosen: list[steps.Step], pause_s: float, folder: Path) -> Session:
    (disk := folder / "disk").mkdir(parents=True)
    with ExitStack() as stack:
        if os.environ.get(OWN_MOUNTS):
            subprocess.run(["mount", "-t", "tmpfs", f"-osize={DISK_MB}m", "none", disk], check=True)
            stack.callback(subprocess.call, ["umount", "-l", str(disk)])
        session = Session(seed, folder, disk, stack)
        try:
            for step in (steps.put_right, *chosen, steps.put_right):
                steps.take_step(session, step)
                session.world.wait(pause_s)
                session.check_calibrations()
            for command in session.owed:
                session.until(partial(_has_ended, session, command), f"the end of {command}")
            session.stop_daemon()
        except (OSError, ValueError, RuntimeError, subprocess.TimeoutExpired) as error:
            session.faults.append(f"{error!r}")
            session.story += [session.daemon.log] if session.daemon.process.poll() is None else []
        session.listeners.stop()
        _judge(session)
    return session


def _judge(session: Session) -> None:
    listeners, shown = session.listeners, session.world.shown.copy()
    looks_deg = listeners.osc_looks_deg.copy()
    heard = {output: given.copy() for output, given in listeners.heard.copy().items()}
    valid, recordings = rules.judged(shown, heard["udp"]), session.disk / "recordings"
    session.faults += [
        *listeners.errors,
        *rules.gaze_is_right(valid),
        *rules.outputs_agree(heard, shown),
        *rules.osc_agrees(looks_deg, heard["udp"], shown),
        *rules.recordings_hold(recordings, session.takes, heard["udp"], session.dropped_samples),
    ]
    errors_deg = [it.error_deg for it in valid] or [np.nan]
    session.tell(
        f"{len(valid)} valid samples of {len(heard['udp'])}, off by {np.mean(errors_deg):.2f}° "
        f"and at most {np.max(errors_deg):.1f}°"
    )


def _in_own_mounts() -> None:
    """Starts again where a small disk can be mounted, if this user may. If not, none is filled."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    probe = f"{' '.join(unshare)} mount -t tmpfs none {tempfile.gettempdir()}"
    if OWN_MOUNTS not in os.environ and not subprocess.getstatusoutput(probe)[0]:
        command = [*unshare, sys.executable, "-m", __package__, *sys.argv[1:]]
        os.execvpe(command[0], command, os.environ | {OWN_MOUNTS: "1"})


@click.command(help=__doc__)
@click.option("--seeds", type=(int, int), default=(0, 20), help="The first and the last.")
@click.option("--steps", "count", type=click.IntRange(0), default=20, help="For each seed.")
@click.option("--each", metavar="STEP,STEP", help="Take these, in an order that the seed gives.")
@click.option("--pause", "pause_s", type=click.FloatRange(0), default=1.2, help="After a step.")
def main(seeds: tuple[int, int], count: int, each: str | None, pause_s: float) -> None:
    _in_own_mounts()
    cv2.setNumThreads(0)
    control_socket.ANSWER_TIMEOUT_S = connection.ANSWER_S = ANSWER_S  # the machine may be busy
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_RUNTIME_DIR"] = scratch
        os.environ["LSLAPICFG"] = f"{scratch}/lsl.cfg"
        Path(scratch, "lsl.cfg").write_text(LSL_ON_LOOPBACK)
        for seed in range(seeds[0], seeds[1] + 1):
            dice = random.Random(f"steps {seed}")
            chosen = dice.choices(steps.STEPS + FREQUENT, k=count)
            if each:
                chosen = [getattr(steps, name) for name in each.split(",")]
                dice.shuffle(chosen)
            session = run(seed, chosen, pause_s, Path(scratch, str(seed)))
            click.echo(f"Seed {seed}: {session.story[-1].partition(' ')[2]}")
            if session.faults:
                failed.append(seed)
                click.echo("\n".join([*session.story, *(f"FAULT: {it}" for it in session.faults)]))
    if failed:
        raise click.ClickException(f"there were faults with the seeds {failed}")


if __name__ == "__main__":
    main()
