"""A real daemon, its wearers and every client, and the ways of asking it for something."""

import math
import random
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgpack

from benchmarks.combinations.listeners import ANSWER_S, Listeners
from benchmarks.combinations.rules import Take
from benchmarks.combinations.world import EYE_HZ, Situation, World
from benchmarks.daemon_rig import Daemon
from edge.calibrating.files import load_calibration
from edge.calibrating.settings import CalibrationSettings
from edge.calibrating.surfaces import SurfaceStore
from edge.calibrating.wearers import MAX_EARLIER
from edge.simulator.headset import VirtualHeadset
from edge.simulator.rehearsal import Rehearsal
from edge.simulator.scene import CAMERA_MATRIX, SCENE_SIZE
from edge.simulator.screen import SCREEN
from firmware_bridge.commands import Action, Command, Outcome
from firmware_bridge.sample import CameraName

NAMES = "ana", "ben"
_FOV_DEG = math.degrees(2 * math.atan(SCENE_SIZE[0] / 2 / CAMERA_MATRIX[0, 0]))
_PUPIL_NOUNS = {"calibrate": "calibration", "validate": "validation", "recentre": "recentring"}


class Session:
    """The first of `NAMES` has calibrated before, and has the headset on. `disk` is for state."""

    def __init__(self, seed: int, folder: Path, disk: Path, stack: ExitStack) -> None:
        self.dice, self.disk = random.Random(seed), disk
        self.story: list[str] = []
        self.faults: list[str] = []
        self.takes: list[Take] = []
        self.owed: list[Command] = []  # serial commands that must be answered a second time
        self.disk_is_full = self.dropped_samples = False
        self._calibrations: set[bytes] = set()
        self._requests = 0

        looks = ",realistic=1,lens=pinhole,intrinsics=1" * (seed % 3 == 1)
        self.people = {name: f"wearer={2 * seed + n}{looks}" for n, name in enumerate(NAMES)}
        cameras: list[CameraName] = ["right", "left", "scene"]
        if seed % 5 == 4:
            cameras.remove("left")
        earlier = VirtualHeadset(f"sim:{self.people[NAMES[0]]},eye_hz={EYE_HZ},scene_hz=10")
        Rehearsal(earlier, CalibrationSettings(folder=disk / "wearers")).perform(
            "calibrate", NAMES[0]
        )
        SurfaceStore(disk / "surfaces.json").add_framed(SCREEN.name, SCREEN.size, SCREEN.unit)

        self.world = stack.enter_context(closing(World(cameras, Situation(self.people[NAMES[0]]))))
        self.listeners = Listeners(folder, stack)
        self._settings = folder / "gazed.toml"
        self._settings.write_text(
            f'surfaces = "{disk}/surfaces.json"\n[recording]\nfolder = "{disk}/recordings"\n'
            f'[calibration]\nfolder = "{disk}/wearers"\nfov_deg = {_FOV_DEG}\nmarker_mm = 200\n'
            + "".join(
                f'[cameras.{n}]\nsource = "{it.url}"\n' for n, it in self.world.cameras.items()
            )
            + self.listeners.settings
        )
        self.start_daemon()
        stack.callback(lambda: self.daemon.close())
        self.listeners.connect()

    def tell(self, event: str) -> None:
        self.story.append(f"{time.monotonic():.2f} {event}")

    def start_daemon(self) -> None:
        self.daemon = Daemon("--config", self._settings)
        self.status()

    def stop_daemon(self) -> None:
        self.status()
        self.daemon.process.terminate()
        if status := self.daemon.process.wait(ANSWER_S):
            self.faults.append(f"the daemon ended with status {status}")
        if "Traceback" in (log := self.daemon.log):
            self.faults.append(f"the daemon's log has a traceback:\n{log}")
        self.daemon.close()

    def status(self) -> dict[str, Any]:
        status = self.daemon.ask("status")
        self.dropped_samples |= bool(status["dropped"].get("side"))
        for take in self.takes:
            take.whole &= not (status["recording"]["error"] and self._is_newest(take, status))
        return status

    def until(self, condition: Callable[[], Any], what: str) -> Any:
        deadline_s = time.monotonic() + ANSWER_S
        while not (result := condition()):
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"waited in vain for {what}")
            time.sleep(0.1)
        return result

    def ask(self, method: str, **arguments: Any) -> Any:
        """By the control socket or the client. Returns the answer, or False for a refusal."""
        by_client = hasattr(self.listeners.client, method) and self.dice.random() < 0.5
        try:
            if by_client:
                answer = getattr(self.listeners.client, method)(**arguments)
            else:
                answer = self.daemon.ask(method, **arguments)
        except ValueError as refusal:
            self.tell(f"  {method} is refused: {refusal}")
            return False
        return answer or True

    def annotate(self, label: str) -> None:
        way = self.dice.choice(["socket", "client", "pupil_api"])
        if way == "socket":
            self.daemon.ask("annotate", time_ns=time.monotonic_ns(), content={"label": label})
        elif way == "client":
            self.listeners.client.annotate(label)
        else:
            self.listeners.ask_pupil_api(b"annotation", msgpack.packb({"label": label}))

    def start_procedure(self, procedure: str) -> None:
        way = self.dice.choice(["socket", "serial", "pupil_api"])
        if way == "socket":
            self.ask("start", procedure=procedure)
        elif way == "serial":
            command = self.send_serial(Action[procedure.upper()])
            self.owed += [command] * (self.replies_to(command)[0].outcome is Outcome.ACCEPTED)
        else:
            subject = f"{_PUPIL_NOUNS[procedure]}.should_start"
            message = f"notify.{subject}".encode(), msgpack.packb({"subject": subject})
            self.listeners.ask_pupil_api(*message)

    def send_serial(self, action: Action) -> Command:
        """Returns once it has been answered."""
        self._requests += 1
        self.listeners.send_serial(command := Command(action, self._requests % 256))
        self.until(lambda: self.replies_to(command), f"a reply to {command}")
        return command

    def replies_to(self, command: Command) -> list[Any]:
        return [it for it in self.listeners.replies if it.request == command.request]

    def check_calibrations(self) -> int:
        """None that was stored may go or spoil. Returns how many are new."""
        paths = [
            *self.disk.glob("wearers/[!.]*.json"),
            *self.disk.glob("wearers/.earlier/*/*.json"),
        ]
        for path in paths:
            load_calibration(path)
        before, self._calibrations = self._calibrations, {path.read_bytes() for path in paths}
        if before - self._calibrations and len(paths) <= MAX_EARLIER:
            self.faults.append("a stored calibration was lost")
        return len(self._calibrations - before)

    @staticmethod
    def _is_newest(take: Take, status: dict[str, Any]) -> bool:
        return str(take.folder) == status["recording"]["path"]
