"""The things that happen in a session. Each returns when it has happened."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.combinations.rules import Take
from benchmarks.combinations.session import NAMES, Session
from benchmarks.combinations.world import STARE
from edge.simulator.eyeball import EYE_SIZE_PX
from edge.simulator.scene import SCENE_SIZE
from firmware_bridge.commands import Action

Step = Callable[[Session], None]
PROCEDURE_S = 13.0  # after which one that makes no progress is asked to finish
TRIES = 4


def slip(session: Session) -> None:
    dice = session.dice
    slide = f"slip_mm={dice.uniform(0.3, 5):.1f},slip_deg={dice.randrange(360)}"
    seats = ["seat=0", f"seat={dice.randrange(1, 99)}", slide, f"{slide},slip_part=right"]
    session.tell(f"  to {(seat := dice.choice(seats))}")
    session.world.change(seat=seat)


def hand_over(session: Session) -> None:
    """Nobody need tell the daemon."""
    name = session.dice.choice(NAMES)
    session.tell(f"  to {name}")
    session.world.change(worn=False)
    session.world.wait(0.5)
    session.world.change(worn=True, person=session.people[name])
    if session.dice.random() < 0.6:
        session.tell("  who is selected")
        session.ask("select_wearer", wearer=name)


def select_anyone(session: Session) -> None:
    session.tell(f"  {(name := session.dice.choice(NAMES))}")
    session.ask("select_wearer", wearer=name)


def restore(session: Session) -> None:
    session.ask("restore")


def change_light(session: Session) -> None:
    session.world.change(light=session.dice.uniform(0.5, 1.2))


def read_the_screen(session: Session) -> None:
    session.world.change(task="read")
    session.world.wait(2)


def lose_a_camera(session: Session) -> None:
    """Or get the lost one back."""
    lost = () if session.world.now.unplugged else [session.dice.choice([*session.world.cameras])]
    session.tell(f"  {lost}")
    session.world.change(unplugged=frozenset(lost))


def resize_the_eyes(session: Session) -> None:
    session.world.change(eye_px=256 if session.world.now.eye_px == EYE_SIZE_PX else EYE_SIZE_PX)


def resize_the_scene(session: Session) -> None:
    """Gaze is in the old pixels until the daemon has seen the new ones."""
    world, old = session.world, session.world.now.scene_sizes[0]
    new = (800, 600) if old == SCENE_SIZE else SCENE_SIZE
    world.change(scene_sizes=(new, old), unplugged=world.now.unplugged - {"scene"})
    session.until(lambda: session.status()["cameras"]["scene"]["size"] == [*new], "the new size")
    world.wait(1)
    world.change(scene_sizes=(new,))


def record(session: Session) -> None:
    """Or stop."""
    if session.status()["recording"]["active"]:
        session.ask("stop_recording")
    elif path := session.ask("start_recording", name="trial"):
        session.takes.append(Take(Path(path), whole=not session.disk_is_full))
        annotate(session)


def annotate(session: Session) -> None:
    recording = session.status()["recording"]
    session.annotate(label := f"mark {len(session.story)}")
    for take in session.takes:
        take.labels += [label] * (recording["active"] and str(take.folder) == recording["path"])


def ask_over_serial(session: Session) -> None:
    session.send_serial(Action.STATUS)


def kill_the_side_process(session: Session) -> None:
    status = session.status()
    _spoil_the_last_take(session)
    os.kill(status["side_pid"], signal.SIGKILL)
    session.until(lambda: not Path(f"/proc/{status['side_pid']}").exists(), "its end")
    session.dice.choice([ask_over_serial, annotate])(session)  # while it is away
    after = session.status()["calibration"]
    if after["wearer"] != status["calibration"]["wearer"]:
        session.faults.append("the wearer changed with the side process")


def restart(session: Session) -> None:
    session.stop_daemon()
    session.world.change(unplugged=session.world.now.unplugged - {"right"})  # or it would not start
    session.start_daemon()


def fill_the_disk(session: Session) -> None:
    """Or make room again. Only a file system of the session's own is ever filled."""
    filler = session.disk / "filler"
    session.disk_is_full = not session.disk_is_full and session.disk.is_mount()
    if not session.disk_is_full:
        filler.unlink(missing_ok=True)
        return
    _spoil_the_last_take(session)
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


def perform(procedure: str, session: Session, disturbed: bool = True) -> bool:
    """The wearer may not play along, and anything may happen meanwhile."""
    dice, world = session.dice, session.world
    task = STARE if procedure == "recentre" else "sweep"
    world.change(task="explore" if disturbed and dice.random() < 0.1 else task)
    session.check_calibrations()
    before = session.status()["calibration"]["result"]
    session.start_procedure(procedure)
    started, restarted = session.status()["calibration"]["procedure"], False
    if started and disturbed and dice.random() < 0.6:
        world.wait(dice.uniform(0.2, 2.2 if procedure == "recentre" else 9.5))
        take_step(session, step := dice.choice([slip, slip, *MISHAPS, finish_early, cancel]))
        restarted = step in (restart, kill_the_side_process)
    for _ in range(round(PROCEDURE_S / 0.25)):
        if not session.status()["calibration"]["procedure"]:
            break
        world.wait(0.25)
    else:
        finish_early(session)
    session.until(lambda: not session.status()["calibration"]["procedure"], f"the {procedure}")
    world.change(task="explore")
    if (result := session.status()["calibration"]["result"]) in (None, before):
        if started and not restarted:
            session.faults.append(f"a {procedure} began, and has no result")
        return False
    session.tell(f"  {result['message']}")
    stored = result["ok"] and procedure != "validate" and "survive" not in result["message"]
    if stored and not session.check_calibrations():
        session.faults.append(f"a {procedure} succeeded, and was not stored")
    return result["ok"]


def finish_early(session: Session) -> None:
    session.ask("finish")


def cancel(session: Session) -> None:
    session.ask("cancel")


def put_right(session: Session) -> None:
    """Whatever has happened, a user who follows the manual gets gaze from every output again."""
    world, heard = session.world, session.listeners.heard
    if session.disk_is_full:
        fill_the_disk(session)
    if world.now.scene_sizes != (SCENE_SIZE,):
        resize_the_scene(session)
    world.change(person=session.people[NAMES[0]], seat="seat=0", task="explore")
    world.change(light=1.0, unplugged=frozenset())
    session.ask("select_wearer", wearer=NAMES[0])

    def gives_gaze(output: str) -> bool:
        since = (it for time_us, it in heard[output].copy().items() if time_us > since_us)
        return sum(bool(getattr(it, "valid", it)) for it in since) >= 10

    since_us = world.shown[-1][0]
    for _ in range(TRIES):
        for _ in range(10):
            if not gives_gaze("udp"):
                world.wait(0.5)
        if not gives_gaze("udp"):
            session.tell("calibrate anew")
            perform("calibrate", session, disturbed=False)
    for output in ("udp", "serial", "client", "client's frames", "pupil_api", "lsl"):
        session.until(partial(gives_gaze, output), f"gaze from {output}")
    session.until(lambda: session.listeners.osc_looks_deg, "gaze from OSC")


def calibrate(session: Session) -> None:
    perform("calibrate", session)


def validate(session: Session) -> None:
    perform("validate", session)


def recentre(session: Session) -> None:
    perform("recentre", session)


def take_step(session: Session, step: Step) -> None:
    session.tell(step.__name__.replace("_", " "))
    step(session)


def _spoil_the_last_take(session: Session) -> None:
    """Even one that was stopped may still be on its way to the disk."""
    for take in session.takes[-1:]:
        take.whole = False


MISHAPS: list[Step] = [
    slip,
    hand_over,
    select_anyone,
    restore,
    change_light,
    lose_a_camera,
    resize_the_eyes,
    resize_the_scene,
    record,
    annotate,
    ask_over_serial,
    kill_the_side_process,
    restart,
    fill_the_disk,
]
STEPS = [*MISHAPS, read_the_screen, calibrate, validate, recentre]
