"""A real `gazed run`, with network cameras on loopback that play frames made beforehand."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from calibration.fit import calibrate
from calibration.lens import Lens, resized_px
from calibration.model import Calibration, MountedCamera
from calibration.pairs import Pairs
from edge.daemon.control_socket import ask
from edge.files.folders import runtime_folder
from edge.simulator.headset import VirtualHeadset
from edge.simulator.scene import SCENE_INTRINSICS
from firmware_bridge.sample import EYES

HEADSET = VirtualHeadset("sim:blink_s=3")
SCENE_LENS = Lens.model_validate(SCENE_INTRINSICS)
WIDE_FOV_DEG = 90.9  # of `scene_jpegs`
_DRAWN_SIZE = HEADSET.pixels("right", 0).shape[::-1]
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n"


def jpeg_of(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def eye_jpegs(
    eye: Any, times_s: Sequence[float], side_px: int, headset: VirtualHeadset = HEADSET
) -> list[bytes]:
    noise = np.random.default_rng(0).integers(0, 6, (7, side_px, side_px), np.uint8)
    drawn = (cv2.resize(headset.pixels(eye, time_s), (side_px, side_px)) for time_s in times_s)
    return [jpeg_of(cv2.add(pixels, noise[n % len(noise)])) for n, pixels in enumerate(drawn)]


def scene_jpegs(times_s: Sequence[float], headset: VirtualHeadset = HEADSET) -> list[bytes]:
    """1280×720."""
    drawn = (cv2.resize(headset.pixels("scene", time_s), (960, 720)) for time_s in times_s)
    return [jpeg_of(cv2.copyMakeBorder(p, 0, 0, 160, 160, cv2.BORDER_REPLICATE)) for p in drawn]


def true_calibration(side_px: int, lens: Lens = SCENE_LENS) -> Calibration:
    """Fitted to the virtual headset's exact pupils and gaze."""
    times_s, size = np.arange(0, 10, 0.05), (side_px, side_px)
    gaze_px = np.array([HEADSET.truth(time_s).gaze_px for time_s in times_s])
    gaze_px = lens.pixels(SCENE_LENS.rays(gaze_px))
    pairs = {}
    for eye in EYES:
        drawn_px = np.array([HEADSET.pupil(eye, time_s)[:2] for time_s in times_s])
        pupil_px = resized_px(drawn_px, _DRAWN_SIZE, size)
        pairs[eye] = Pairs(times_s, pupil_px, np.ones_like(times_s), gaze_px)
    views = dict.fromkeys(EYES, MountedCamera(size=size))
    return calibrate(pairs, lens, views)


class NetworkCamera:
    """Serves MJPEG to its newest client, one frame for each call of `send`."""

    def __init__(self) -> None:
        self.connections = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._client: socket.socket | None = None
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"

    def send(self, jpeg: bytes, stamp_s: float | None = None) -> None:
        self.write(self.prepare(jpeg, stamp_s))

    def prepare(self, jpeg: bytes, stamp_s: float | None = None) -> bytes:
        """All of `send` that comes before its first byte."""
        try:
            self._accept()
        except OSError:
            self.unplug()
        stamp = "" if stamp_s is None else f"X-Timestamp: {stamp_s:.6f}\r\n"
        return f"\r\n--f\r\nContent-Length: {len(jpeg)}\r\n{stamp}\r\n".encode() + jpeg

    def write(self, part: bytes) -> None:
        try:
            if self._client:
                self._client.sendall(part)
        except OSError:
            self.unplug()

    def unplug(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def close(self) -> None:
        self.unplug()
        self._listener.close()

    def _accept(self) -> None:
        with suppress(BlockingIOError):
            client = self._listener.accept()[0]
            self.unplug()
            self._client = client
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.settimeout(1)
            client.recv(4096)
            client.sendall(_RESPONSE)
            self.connections += 1


class Daemon:
    def __init__(self, *arguments: object, **process: Any) -> None:
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        command = [sys.executable, "-m", "edge", "run", *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=self._log, **process)
        self.socket = runtime_folder() / f"{self.process.pid}.sock"

    @property
    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def ask(self, method: str, **arguments: Any) -> Any:
        while not self.socket.exists():
            if self.process.poll() is not None:
                raise RuntimeError(f"the daemon ended: {self.log}")
            time.sleep(0.02)
        return ask(self.socket, method, **arguments)

    def usage(self) -> dict[str, float]:
        """Of both processes. `memory_mb` counts the files that both map once, `rss_mb` twice."""
        folders = [
            Path(f"/proc/{pid}") for pid in (self.process.pid, self.ask("status")["side_pid"])
        ]
        (fast_own, fast_files), (side_own, side_files) = map(_resident_kb, folders)
        own = fast_own + side_own
        return {
            "memory_mb": (own + (fast_files | side_files).total()) / 1024,
            "heap_mb": own / 1024,
            "rss_mb": (own + (fast_files + side_files).total()) / 1024,
            "descriptors": sum(len(os.listdir(folder / "fd")) for folder in folders),
            "threads": sum(len(os.listdir(folder / "task")) for folder in folders),
        }

    def close(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self._log.close()


def _resident_kb(process: Path) -> tuple[int, Counter[str]]:
    """Its own memory, and its part of each file. PSS would fall when other programs map them."""
    own, files = 0, Counter[str]()
    mappings = r"^\w+-\w+ \S+ \w+ (\S+ \d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)"
    for inode, resident, anonymous in re.findall(
        mappings, (process / "smaps").read_text(), re.M | re.S
    ):
        own += int(anonymous)
        files[inode] += int(resident) - int(anonymous)
    return own, files
